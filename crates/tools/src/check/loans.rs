//! The buffers that the program has lent to operations which are not complete (MPI 5.0, 3.7.2).

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;
use weft_datatype::Buffer;

use super::findings::{Class, Findings, Place};

/// How many of the contiguous runs of a buffer are compared with other buffers.
pub const COMPARED_RUNS: usize = 16;
/// Runs that are read may lie within each other, so a run is compared with this many that start
/// before its end.
const COMPARED_NEIGHBOURS: usize = 16;
/// A buffer is hashed in pieces of this size.
pub const PIECE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

/// Numbers loans in the order of their making.
pub type LoanId = u64;

/// What the start of a buffer held.
struct Seal {
    buffer: Buffer,
    len: usize,
    hash: u64,
}

/// # Safety
/// The first `len` bytes of the buffer are readable.
pub unsafe fn hash(buffer: &Buffer, len: usize) -> u64 {
    let mut hasher = FxHasher::default();
    let mut piece = [const { std::mem::MaybeUninit::<u8>::uninit() }; PIECE];
    for offset in (0..len).step_by(PIECE) {
        let len = PIECE.min(len - offset);
        // SAFETY: the caller's promise. Packing fills the `len` bytes that are then read.
        hasher.write(unsafe {
            let start = match buffer.contiguous() {
                Some(start) => start.add(offset),
                None => {
                    buffer.pack(offset, piece.as_mut_ptr().cast(), len);
                    piece.as_mut_ptr().cast()
                }
            };
            std::slice::from_raw_parts(start, len)
        });
    }
    hasher.finish()
}

struct Loan {
    place: Place,
    usage: Use,
    starts: SmallVec<[isize; 1]>,
    seal: Option<Seal>,
}

#[derive(Default)]
pub struct Loans {
    last_id: LoanId,
    live: FxHashMap<LoanId, Loan>,
    /// For each [`Use`], the end of each run by its start and its loan.
    runs: [BTreeMap<(isize, LoanId), isize>; 2],
}

fn runs_of(buffer: &Buffer) -> impl Iterator<Item = Range<isize>> {
    let runs = buffer.runs(0, buffer.len()).take(COMPARED_RUNS);
    runs.map(|run| run.address..run.address.saturating_add_unsigned(run.len))
}

impl Loans {
    /// Reports it if another operation has a part of the buffer, and either of the two writes.
    pub fn check(&self, place: Place, buffer: &Buffer, usage: Use, findings: &mut Findings) {
        if self.live.is_empty() || buffer.is_empty() {
            return;
        }
        let rivals = &self.runs[usize::from(usage == Use::Read)..];
        let rival_in = |run: Range<isize>| {
            rivals.iter().find_map(|runs| {
                let mut nearest = runs.range(..(run.end, 0)).rev().take(COMPARED_NEIGHBOURS);
                let (&(_, id), _) = nearest.find(|(_, end)| **end > run.start)?;
                Some(self.live[&id].place)
            })
        };
        match runs_of(buffer).find_map(rival_in) {
            Some(other) if other == place => {
                let text = format_args!("buffers of {place} overlap, and it writes to one of them");
                findings.report(Class::Buffer, place, text);
            }
            Some(other) => {
                let text = format_args!("{place} uses memory of {other}, which is not complete");
                findings.report(Class::Buffer, (place, other), text);
            }
            None => {}
        }
    }

    pub fn lend(
        &mut self,
        place: Place,
        buffer: &Buffer,
        usage: Use,
        findings: &mut Findings,
    ) -> LoanId {
        self.check(place, buffer, usage, findings);
        self.last_id += 1;
        let (id, mut starts) = (self.last_id, SmallVec::new());
        for run in runs_of(buffer).filter(|run| !run.is_empty()) {
            self.runs[usage as usize].insert((run.start, id), run.end);
            starts.push(run.start);
        }
        let loan = Loan {
            place,
            usage,
            starts,
            seal: None,
        };
        self.live.insert(id, loan);
        id
    }

    /// Remembers what a loan's buffer holds, which MPI is not about to change.
    ///
    /// # Safety
    /// The buffer stays readable until the loan is ended or unsealed.
    pub unsafe fn seal(&mut self, id: LoanId, buffer: &Buffer) {
        if let Some(loan) = self.live.get_mut(&id) {
            // A receive's buffer is often far longer than any message for it.
            let len = match loan.usage {
                Use::Read => buffer.len(),
                // Only its first page is sure to exist.
                Use::Write => {
                    let to_page_end = |start: *mut u8| PIECE - start.addr() % PIECE;
                    buffer
                        .len()
                        .min(buffer.contiguous().map_or(PIECE, to_page_end))
                }
            };
            // SAFETY: the caller's promise.
            let (hash, buffer) = (unsafe { hash(buffer, len) }, buffer.clone());
            loan.seal = Some(Seal { buffer, len, hash });
        }
    }

    /// Takes a loan's seal off. If the program has broken it, `ending` is named as coming too late.
    pub fn unseal(&mut self, id: LoanId, ending: Place, findings: &mut Findings) {
        if let Some(Loan { place, seal, .. }) = self.live.get_mut(&id)
            && let Some(seal) = seal.take()
            // SAFETY: the promise that was made with the seal.
            && unsafe { hash(&seal.buffer, seal.len) } != seal.hash
        {
            let text = format_args!("the program changed the buffer of {place} before {ending}");
            findings.report(Class::Buffer, *place, text);
        }
    }

    /// For a buffer that MPI may have written.
    pub fn discard_seal(&mut self, id: LoanId) {
        if let Some(loan) = self.live.get_mut(&id) {
            loan.seal = None;
        }
    }

    /// Does nothing to a loan that has ended.
    pub fn end(&mut self, id: LoanId) {
        if let Some(loan) = self.live.remove(&id) {
            for start in loan.starts {
                self.runs[loan.usage as usize].remove(&(start, id));
            }
        }
    }

    pub fn is_live(&self, id: LoanId) -> bool {
        self.live.contains_key(&id)
    }
}
