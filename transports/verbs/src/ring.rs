//! A ring of cells that a busy peer writes its short messages to. They then need no receive
//! request and no completion.
//!
//! A device may place the bytes of one write in any order, so a last byte proves nothing. A cell
//! counts as whole once it matches its seal: a hash of its words and of its number.

use std::io;

use weft_transport::Remote;

use crate::frame::Head;
use crate::objects::{Buffer, Domain};
use crate::sys;

pub const CELLS: u8 = 63;
const CELL: usize = 256;
const WORD: usize = size_of::<u64>();
/// After the cells: a byte by which the *peer* says whether it is watching its own ring.
const SIGN: usize = CELLS as usize * CELL;

pub type Cell = [u64; CELL / WORD];
pub const MAX_PAYLOAD: usize = CELL - Head::SIZE - WORD;

/// The words of a frame, without its seal.
#[inline]
pub fn words_for(len: usize) -> usize {
    (Head::SIZE + len).div_ceil(WORD)
}

#[inline]
fn seal_of(number: u64, words: &[u64]) -> u64 {
    // Each step is one-to-one in the word and in the hash so far, so one wrong word always shows.
    let mix = |hash: u64, word: u64| {
        (hash ^ word)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
    };
    words.iter().copied().fold(mix(!0, number), mix)
}

/// Copies a cell if it holds all of the ring's frame `number`, and that is the link's `sequence`.
///
/// # Safety
/// `cell` is readable. A device may be writing to it.
#[inline]
unsafe fn read(cell: *const u64, number: u64, sequence: u32, copy: &mut Cell) -> Option<Head> {
    // SAFETY: the caller's promise, and every index is one of `copy`. Volatile reads need no order
    // among themselves, since the seal is checked on the copy.
    let word = |index| unsafe { cell.add(index).read_volatile() };
    let first = word(0);
    if bytemuck::cast::<u64, [u32; 2]>(first)[0] != sequence {
        return None;
    }
    let head_words = [first, word(1), word(2)];
    let head: Head = bytemuck::cast(head_words);
    let words = words_for((head.len as usize).min(MAX_PAYLOAD));
    copy[..head_words.len()].copy_from_slice(&head_words);
    (head_words.len()..words).for_each(|index| copy[index] = word(index));
    (head.len as usize <= MAX_PAYLOAD && word(words) == seal_of(number, &copy[..words]))
        .then_some(head)
}

/// The receiver's end.
pub struct Ring {
    memory: Buffer,
    taken: u64,
    pub is_offered: bool,
    /// The peer has been told that it is watched.
    pub is_watched: bool,
}

impl Ring {
    /// Each is a registration of its own, so that no peer is given the key to another's.
    pub fn new(domain: &Domain) -> io::Result<Self> {
        Ok(Self {
            memory: Buffer::new(domain, SIGN + 1, sys::IBV_ACCESS_REMOTE_WRITE)?,
            taken: 0,
            is_offered: false,
            is_watched: false,
        })
    }

    pub fn place(&self) -> Remote {
        Remote {
            address: self.memory.at(0) as u64,
            key: self.memory.region.remote_key.into(),
        }
    }

    #[inline]
    pub fn peer_is_watching(&self) -> bool {
        // SAFETY: the byte is in the buffer. It is only a hint, and guards no other memory.
        unsafe { self.memory.at(SIGN).read_volatile() != 0 }
    }

    #[inline]
    pub fn take(&mut self, sequence: u32, copy: &mut Cell) -> Option<Head> {
        let cell = self.memory.at(offset_of(self.taken)).cast();
        // SAFETY: the cell is in the buffer.
        let head = unsafe { read(cell, self.taken, sequence, copy) }?;
        self.taken += 1;
        Some(head)
    }
}

#[inline]
fn offset_of(number: u64) -> usize {
    (number % u64::from(CELLS)) as usize * CELL
}

/// The sender's end.
pub struct Outlet {
    ring: Remote,
    written: u64,
}

impl Outlet {
    /// None if no ring can be there.
    pub fn new(ring: Remote) -> Option<Self> {
        ring.address.checked_add(SIGN as u64)?;
        Some(Self { ring, written: 0 })
    }

    pub fn sign(&self) -> Remote {
        self.at(SIGN)
    }

    fn at(&self, offset: usize) -> Remote {
        let address = self.ring.address + offset as u64;
        Remote {
            address,
            ..self.ring
        }
    }

    /// Seals a frame in its last word, and gives the place to write it to.
    #[inline]
    pub fn seal(&mut self, frame: &mut [u64]) -> Remote {
        let (seal, words) = frame.split_last_mut().expect("room for the seal");
        *seal = seal_of(self.written, words);
        self.written += 1;
        self.at(offset_of(self.written - 1))
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    /// Soft-RoCE always writes in order.
    #[test]
    fn a_cell_counts_only_once_all_its_bytes_have_come_in_whatever_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut outlet, mut cell) = (Outlet::new(Remote::zeroed()).unwrap(), Cell::default());
        for number in 0..2000 {
            let len = random.usize(..=MAX_PAYLOAD);
            let mut head = Head::zeroed();
            (head.sequence, head.len) = (number, len as u32);
            let mut frame = bytemuck::cast::<_, [u64; 3]>(head).to_vec();
            frame.resize_with(words_for(len) + 1, || random.u64(..2) << 63);
            outlet.seal(&mut frame);
            let mut order = Vec::from_iter(0..frame.len() * WORD);
            random.shuffle(&mut order);
            for index in order {
                bytemuck::bytes_of_mut(&mut cell)[index] = bytemuck::cast_slice(&frame)[index];
                // SAFETY: it is a whole cell.
                let read =
                    unsafe { read(cell.as_ptr(), number.into(), number, &mut Cell::default()) };
                assert_eq!(read.is_some(), cell.starts_with(&frame));
            }
        }
    }

    /// Damage before the seal is a peer's fault, and damage after it is a write that has not ended.
    #[test]
    fn fuzz_cells() {
        weft_fuzz::run(|random| {
            let (mut cell, mut copy) = (Cell::default(), Cell::default());
            let mut head = Head::zeroed();
            (head.sequence, head.len) = (7, random.u32(..=MAX_PAYLOAD as u32));
            let mut damage = |bytes: &mut [u8]| {
                let mut damaged = bytes.to_vec();
                if random.bool() {
                    weft_fuzz::damage_bytes(random, &mut damaged);
                }
                damaged.resize(bytes.len(), 0);
                bytes.copy_from_slice(&damaged);
            };
            damage(bytemuck::bytes_of_mut(&mut head));
            let words = words_for(MAX_PAYLOAD.min(head.len as usize));
            cell.fill_with(|| u64::from(head.len) + 1);
            cell[..3].copy_from_slice(&bytemuck::cast::<_, [u64; 3]>(head));
            Outlet::new(Remote::zeroed())
                .unwrap()
                .seal(&mut cell[..=words]);
            let sealed = cell;
            damage(bytemuck::cast_slice_mut(&mut cell[..=words]));
            // SAFETY: it is a whole cell.
            let is_taken = unsafe { read(cell.as_ptr(), 0, 7, &mut copy) }.is_some();
            let is_valid = head.sequence == 7 && head.len as usize <= MAX_PAYLOAD;
            assert_eq!(is_taken, is_valid && cell == sealed);
            assert!(!is_taken || copy[..words] == sealed[..words]);
            is_taken
        });
    }
}
