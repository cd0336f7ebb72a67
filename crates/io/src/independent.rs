//! Moves one piece, without other ranks and without changing any byte in its gaps.

use std::ops::Range;

use weft_core::Result;

use crate::Direction;
use crate::mapping::MAPPING_LEN;
use crate::piece::Piece;
use crate::storage::Storage;

/// A piece with gaps moves in chunks of the file, aligned to this size.
const CHUNK: usize = 1 << 20;
const _: () = assert!(MAPPING_LEN.is_multiple_of(CHUNK));
/// Memory with small gaps is packed into this much at a time, which stays in the cache.
const STAGING: usize = 256 << 10;
/// A run of this length is worth a system call, or an entry in a vectored one.
const LONG_RUN: usize = 4096;
/// The kernel reads a run of this length faster than a mapping does, as it walks no page tables.
const UNMAPPED_READ: usize = 128 << 10;
/// Reading a gap of this length costs about as much as a call to a local, or a remote, file system.
const LOCAL_GAP: usize = 4096;
const REMOTE_GAP: usize = 64 << 10;

/// The methods that may be used.
#[derive(Clone, Copy)]
pub struct Policy {
    pub maps: bool,
    pub sieves: bool,
    /// A write that sieves is safe only while all writers lock.
    pub locks: bool,
    /// This rank and the size of its group.
    pub place: (u32, u32),
}

/// Returns the bytes moved, which are fewer than the piece's only if a read meets the file's end.
#[inline]
pub fn transfer(storage: &Storage, policy: Policy, piece: &Piece) -> Result<usize> {
    if let (Some(memory), Some(file)) = (piece.memory.contiguous(), piece.file.contiguous())
        && !policy.locks
    {
        let address = file as usize + piece.start;
        // SAFETY: the crate's promise about the memory of a piece.
        return unsafe { storage.transfer(piece.direction, memory, piece.len(), address) };
    }
    Mover {
        storage,
        policy,
        piece,
        mappable: 0,
        scratch: Vec::new(),
    }
    .run()
}

struct Mover<'a> {
    storage: &'a Storage,
    policy: Policy,
    piece: &'a Piece,
    /// The addresses below this may be reached through a mapping.
    mappable: usize,
    scratch: Vec<u8>,
}

impl Mover<'_> {
    fn run(mut self) -> Result<usize> {
        let piece = self.piece;
        if piece.len() == 0 {
            return Ok(0);
        }
        let span = match piece.ascending {
            true => piece.span(0..piece.len()),
            false => 0..0,
        };
        let lock = (self.policy.locks).then(|| self.storage.lock(piece.direction, span.clone()));
        let lock = lock.transpose()?;
        let moved = match span.len() > piece.len() && (self.policy.maps || self.policy.sieves) {
            true => self.in_chunks(span),
            false => self.run_by_run(0..piece.len()),
        };
        let released = lock.map_or(Ok(()), |lock| lock.release());
        moved.and_then(|moved| released.map(|()| moved))
    }

    fn in_chunks(&mut self, span: Range<usize>) -> Result<usize> {
        let (piece, len) = (self.piece, self.piece.len());
        if !self.policy.maps || piece.direction == Direction::Read && piece.grain() >= UNMAPPED_READ
        {
            return self.chunk_by_chunk(0..len);
        }
        // A mapping does not show where the file ends inside its last page, nor move that end.
        self.mappable = self.storage.size()?;
        if piece.direction == Direction::Read {
            return self.chunk_by_chunk(0..piece.position(self.mappable));
        }
        if span.end > self.mappable && piece.grain() < LONG_RUN {
            // Unlike a truncation, this cannot undo another rank's write.
            self.run_by_run(len - 1..len)?;
            self.mappable = span.end;
        }
        // Ranks whose blocks share cache lines and pages start at different places.
        let (rank, ranks) = self.policy.place;
        let first = match piece.grain() < LONG_RUN {
            true => len / ranks as usize * rank as usize,
            false => 0,
        };
        Ok(self.chunk_by_chunk(first..len)? + self.chunk_by_chunk(0..first)?)
    }

    fn chunk_by_chunk(&mut self, part: Range<usize>) -> Result<usize> {
        let mut position = part.start;
        while position < part.end {
            let boundary = (self.piece.address(position) + 1).next_multiple_of(CHUNK);
            let end = self.piece.position(boundary).min(part.end);
            position += self.chunk(position..end)?;
            if position < end {
                break;
            }
        }
        Ok(position - part.start)
    }

    fn chunk(&mut self, part: Range<usize>) -> Result<usize> {
        let span = self.piece.span(part.clone());
        let mean_gap = (span.len() - part.len()) / part.len().div_ceil(self.piece.grain());
        if span.end <= self.mappable && self.mapped(part.clone(), span.clone(), mean_gap).is_some()
        {
            return Ok(part.len());
        }
        let widest_gap = match self.storage.is_local() {
            true => LOCAL_GAP,
            false => REMOTE_GAP,
        };
        let is_dense = mean_gap < widest_gap && self.piece.grain() < widest_gap;
        match self.policy.sieves && is_dense && span.len() > part.len() {
            true => self.sieved(part, span),
            false => self.run_by_run(part),
        }
    }

    /// `None` if the mapping does not serve, and nothing was moved.
    fn mapped(&self, part: Range<usize>, span: Range<usize>, mean_gap: usize) -> Option<()> {
        let (piece, direction) = (self.piece, self.piece.direction);
        let mapping = self.storage.mapping(span.start)?;
        let pays = match piece.grain() < LONG_RUN {
            true => mean_gap <= LOCAL_GAP,
            // A fault reads or zeroes a page, even if all of it is about to be replaced.
            // The first page may be cached only because another rank's block ends in it.
            false => {
                mapping.is_cached(piece.address(part.start + piece.grain().min(part.len()) / 2))
            }
        };
        // A page that is prepared for writing gets room on the disk, and is written back.
        let is_ready = pays
            && if mean_gap <= LOCAL_GAP || direction == Direction::Read && mean_gap < REMOTE_GAP {
                mapping.prepare(direction, span.clone())
            } else {
                let mut runs = piece.runs(part.clone());
                runs.all(|(address, len)| mapping.prepare(direction, address..address + len))
            };
        let overlay = piece.overlay(mapping.at(span.start), span.start);
        // SAFETY: the pages are ready, and the part lies below the end of the file.
        is_ready.then(|| unsafe { piece.copy(&overlay, part) })
    }

    /// Reads the chunk with its gaps. A write then puts it all back.
    fn sieved(&mut self, part: Range<usize>, span: Range<usize>) -> Result<usize> {
        let (storage, piece) = (self.storage, self.piece);
        let image = self.scratch(span.len());
        let overlay = piece.overlay(image, span.start);
        // SAFETY: `image` has room for the span, in which the part lies.
        unsafe {
            let found = storage.transfer(Direction::Read, image, span.len(), span.start)?;
            if piece.direction == Direction::Read {
                let part = part.start..piece.position(span.start + found).min(part.end);
                piece.copy(&overlay, part.clone());
                return Ok(part.len());
            }
            image.add(found).write_bytes(0, span.len() - found);
            piece.copy(&overlay, part.clone());
            storage.transfer(Direction::Write, image, span.len(), span.start)?;
        }
        Ok(part.len())
    }

    fn run_by_run(&mut self, part: Range<usize>) -> Result<usize> {
        let mut position = part.start;
        for (address, len) in self.piece.runs(part.clone()) {
            let moved = self.one_run(position, len, address)?;
            position += moved;
            if moved < len {
                break;
            }
        }
        Ok(position - part.start)
    }

    /// Moves `len` bytes from `position` on, which are contiguous in the file.
    fn one_run(&mut self, position: usize, len: usize, address: usize) -> Result<usize> {
        let (storage, memory, direction) = (self.storage, &self.piece.memory, self.piece.direction);
        if let Some(start) = memory.contiguous() {
            // SAFETY: the crate's promise about the memory of a piece.
            return unsafe { storage.transfer(direction, start.add(position), len, address) };
        }
        if memory.mean_run() >= LONG_RUN {
            let vector = |run: weft_datatype::Run| libc::iovec {
                iov_base: run.address as *mut _,
                iov_len: run.len,
            };
            let runs = |done| memory.runs(position + done, len - done).map(vector);
            // SAFETY: as above.
            return unsafe { storage.transfer_vectored(direction, runs, len, address) };
        }
        let step = if storage.is_local() { STAGING } else { CHUNK };
        let staging = self.scratch(len.min(step));
        for done in (0..len).step_by(step) {
            let wanted = step.min(len - done);
            // SAFETY: as above, and `staging` has room for `wanted` bytes.
            let moved = unsafe {
                if direction == Direction::Write {
                    memory.pack(position + done, staging, wanted);
                }
                let moved = storage.transfer(direction, staging, wanted, address + done)?;
                if direction == Direction::Read {
                    memory.unpack(position + done, staging, moved);
                }
                moved
            };
            if moved < wanted {
                return Ok(done + moved);
            }
        }
        Ok(len)
    }

    /// Room for `len` bytes, not initialised.
    fn scratch(&mut self, len: usize) -> *mut u8 {
        self.scratch.reserve(len);
        self.scratch.as_mut_ptr()
    }
}
