//! A message that arrived before its receive, in 16 bytes plus any longer payload.

use std::ptr::NonNull;
use std::rc::Rc;

use weft_datatype::Buffer;

use super::parts::Assembly;
use super::wire::{self, Offer};

/// Enough for a bare offer.
const INLINE: usize = 13;

pub enum Stored {
    Inline {
        kind: u8,
        len: u8,
        bytes: [u8; INLINE],
    },
    /// Owns a `Box<[u8]>`, which as it is would make this a word longer.
    Boxed {
        kind: u8,
        len: u32,
        bytes: NonNull<u8>,
    },
    InParts(Rc<Assembly>),
}

const _: () = assert!(size_of::<Option<Stored>>() == 16 && Offer::SIZE <= INLINE);

impl Stored {
    /// `payload` is well formed for its kind.
    #[inline(always)]
    pub fn new(kind: u8, payload: &[u8]) -> Self {
        let mut bytes = [0; INLINE];
        if payload.len() <= INLINE {
            // SAFETY: it fits. A buffer copies a few bytes without a call.
            unsafe {
                Buffer::bytes(payload.as_ptr(), payload.len()).pack(
                    0,
                    bytes.as_mut_ptr(),
                    payload.len(),
                )
            };
            let len = payload.len() as u8;
            return Self::Inline { kind, len, bytes };
        }
        Self::Boxed {
            kind,
            len: payload.len() as u32,
            bytes: NonNull::from(Box::leak(Box::<[u8]>::from(payload))).cast(),
        }
    }

    #[inline(always)]
    pub fn kind(&self) -> u8 {
        match *self {
            Self::Inline { kind, .. } | Self::Boxed { kind, .. } => kind,
            Self::InParts(_) => wire::IN_PARTS,
        }
    }

    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes, .. } => &bytes[..usize::from(*len)],
            // SAFETY: these are the parts of a box that `self` owns.
            Self::Boxed { len, bytes, .. } => unsafe {
                std::slice::from_raw_parts(bytes.as_ptr(), *len as usize)
            },
            Self::InParts(_) => &[],
        }
    }

    /// Copies out a message that came whole and fits, and gives its length.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline(always)]
    pub unsafe fn unpack_whole(&self, buffer: &Buffer) -> Option<usize> {
        let payload = self.payload();
        (self.kind() == wire::EAGER && payload.len() <= buffer.len()).then(|| {
            // SAFETY: the caller's promise; the message fits.
            unsafe { buffer.unpack(0, payload.as_ptr(), payload.len()) };
            payload.len()
        })
    }

    pub fn offer(&self) -> Option<Offer> {
        if let Self::InParts(assembly) = self {
            let len = assembly.len as u64;
            return assembly.request.map(|request| Offer { len, request });
        }
        let (offer, _) = Offer::split(self.payload()).filter(|_| self.kind() != wire::EAGER)?;
        Some(offer)
    }

    pub fn message_len(&self) -> usize {
        let offered = self.offer().map(|offer| offer.len as usize);
        offered.unwrap_or(self.held_len())
    }

    #[inline(always)]
    fn held_len(&self) -> usize {
        match self {
            Self::InParts(assembly) => assembly.len,
            _ => self.payload().len(),
        }
    }

    /// What it counts against the limit on unexpected messages.
    #[inline(always)]
    pub fn cost(&self) -> usize {
        super::flow::cost(self.kind(), self.held_len())
    }
}

impl Drop for Stored {
    #[inline(always)]
    fn drop(&mut self) {
        if let Self::Boxed { len, bytes, .. } = *self {
            let bytes = NonNull::slice_from_raw_parts(bytes, len as usize);
            // SAFETY: these are the parts of the box that `new` leaked.
            drop(unsafe { Box::from_raw(bytes.as_ptr()) });
        }
    }
}
