//! One message in one cache line.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};

use weft_transport::{Header, Message, Process};

/// The longest payload inside a cell.
pub const INLINE: usize = 48;

// The bits of a cell's state. The low byte is the header's kind, and the high half is the mark:
// the low bits of the sender's ring position, counted from one.
const LEN_SHIFT: u32 = 8;
const LEN_MASK: u32 = 0x3f;
/// In place of a length: the payload lies outside, and the cell's body says where.
const OUTSIDE: u32 = LEN_MASK;
/// The same for a payload on a pallet.
pub const ON_PALLET: u32 = OUTSIDE - 1;
/// In the ring: the sender has used the shuttle an odd number of times. In the shuttle: the lower
/// rank wrote it.
pub const PARITY: u32 = 1 << 14;
const MARK_SHIFT: u32 = 16;
pub const MARK: u32 = !0 << MARK_SHIFT;

#[repr(C, align(64))]
pub struct Cell {
    pub state: AtomicU32,
    tag: UnsafeCell<u32>,
    key: UnsafeCell<u64>,
    body: UnsafeCell<[u64; INLINE / 8]>,
}

/// A message that [`Channel::peek`](super::Channel::peek) found.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub header: Header,
    pub payload: *const u8,
    pub len: usize,
}

impl Arrival {
    #[inline(always)]
    pub fn from(self, from: Process) -> Message {
        let Self {
            header,
            payload,
            len,
        } = self;
        Message {
            from,
            header,
            payload,
            len,
        }
    }
}

#[inline(always)]
pub fn mark(position: u32) -> u32 {
    position.wrapping_add(1) << MARK_SHIFT
}

/// Where a payload goes if it does not fit in its cell.
pub struct Outside {
    start: *mut u8,
    /// [`OUTSIDE`] or [`ON_PALLET`].
    form: u32,
    /// Its end position in the ring, or its offset among the pallets.
    place: u32,
}

impl Outside {
    #[inline(always)]
    pub fn at(start: *mut u8, place: u32) -> Self {
        let form = OUTSIDE;
        Self { start, form, place }
    }

    #[inline(always)]
    pub fn on_pallets(first: *mut u8, offset: usize) -> Self {
        let (start, form, place) = (first.wrapping_add(offset), ON_PALLET, offset as u32);
        Self { start, form, place }
    }
}

impl Cell {
    /// # Safety
    /// The receiver is done with this cell, and with `len` bytes at `outside` if they are needed.
    #[inline(always)]
    pub unsafe fn publish(
        &self,
        state: u32,
        header: Header,
        len: usize,
        Outside { start, form, place }: Outside,
        fill: impl FnOnce(*mut u8),
    ) {
        let body = self.body.get();
        fill(if len <= INLINE { body.cast() } else { start });
        // SAFETY: the caller's promise.
        unsafe {
            if len > INLINE {
                (*body)[0] = u64::from(place) << 32 | len as u64;
            }
            *self.tag.get() = header.tag;
            *self.key.get() = header.key;
        }
        let len = if len <= INLINE { len as u32 } else { form };
        let state = state | len << LEN_SHIFT | u32::from(header.kind);
        // Release: the receiver's acquire of the state sees the rest of the message.
        self.state.store(state, Ordering::Release);
    }

    /// `locate` finds an outside payload from its form, place and length.
    ///
    /// # Safety
    /// `state` was acquired from this cell and marks a new message.
    #[inline(always)]
    pub unsafe fn read(
        &self,
        state: u32,
        locate: impl FnOnce(u32, u32, usize) -> *mut u8,
    ) -> Arrival {
        // SAFETY: the sender leaves the cell alone until it is consumed.
        let (tag, key, first) =
            unsafe { (*self.tag.get(), *self.key.get(), (*self.body.get())[0]) };
        let (payload, len) = match state >> LEN_SHIFT & LEN_MASK {
            form @ ON_PALLET.. => {
                let len = first as u32 as usize;
                (locate(form, (first >> 32) as u32, len).cast_const(), len)
            }
            len => (self.body.get().cast_const().cast(), len as usize),
        };
        let kind = state as u8;
        Arrival {
            header: Header { kind, tag, key },
            payload,
            len,
        }
    }
}
