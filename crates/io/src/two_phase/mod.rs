//! Two-phase access: a few ranks, the aggregators, move long aligned windows of the file, and all
//! ranks exchange their bytes with those windows.
//!
//! It goes in rounds of one window for each aggregator, so memory does not grow with the data. The
//! ranks agree after each phase. That spreads errors, and orders their use of a shared window.

mod aggregators;
mod exchange;

use std::ops::Range;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_core::Result;
use weft_core::coll::Turn;
use weft_datatype::{Buffer, Constructor, Datatype};

pub use aggregators::Aggregators;

use crate::access::Thread;
use crate::agreement::agree;
use crate::piece::Piece;
use crate::view::MAX_ADDRESS;
use crate::{Direction, File};

/// Where a rank's piece starts and ends in the file, and how many bytes it has.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Reach {
    start: usize,
    end: usize,
    pub len: usize,
}

impl Reach {
    pub fn of(piece: &Piece) -> Self {
        let (Range { start, end }, len) = (piece.span(0..piece.len()), piece.len());
        Self { start, end, len }
    }

    pub fn hull<'a>(reaches: impl IntoIterator<Item = &'a Self>) -> Self {
        let join = |a: Self, b: Self| Self {
            start: a.start.min(b.start),
            end: a.end.max(b.end),
            len: a.len.saturating_add(b.len),
        };
        let filled = reaches.into_iter().copied().filter(|reach| reach.len > 0);
        filled.reduce(join).unwrap_or(Self::zeroed())
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }

    fn meets(&self, addresses: &Range<usize>) -> bool {
        self.start < addresses.end && addresses.start < self.end
    }
}

/// A stretch of the file that one aggregator holds for a round.
struct Window {
    addresses: Range<usize>,
    aggregator: u32,
    /// Where its first byte is, if this rank can reach that memory. The mask follows the image.
    image: Option<*mut u8>,
}

struct Round<'a> {
    file: &'a File,
    piece: &'a Piece,
    reaches: &'a [Reach],
    aggregators: &'a Aggregators,
    /// The numbers of its windows.
    numbers: Range<usize>,
}

/// Moves every rank's piece, and returns the bytes of this one's. All pieces ascend.
pub async fn transfer(
    file: &File,
    turn: &Turn<'_>,
    piece: &Piece,
    reaches: &[Reach],
    thread: Thread,
) -> Result<usize> {
    let chosen = file.aggregators.borrow().clone();
    let aggregators = match chosen {
        Some(chosen) => chosen,
        None => Rc::new(Aggregators::new(&file.comm, turn, file.hints.get()).await?),
    };
    file.aggregators.replace(Some(aggregators.clone()));

    let mut len = piece.len();
    let mut next = Reach::hull(reaches).start;
    while next < MAX_ADDRESS {
        let first = next / aggregators.window_len;
        let round = Round {
            file,
            piece,
            reaches,
            aggregators: &aggregators,
            numbers: first..first + aggregators.list.len(),
        };
        if piece.direction == Direction::Read {
            let end_of_file = least(turn, round.read_window(thread).await).await?;
            len = len.min(piece.position(end_of_file));
        }
        let exchanged = round.exchange(len).await;
        // The next round starts at the next byte that any rank has, however far off.
        let done = piece.position(round.numbers.end * aggregators.window_len);
        let own_next = if done < len {
            piece.address(done)
        } else {
            MAX_ADDRESS
        };
        next = least(turn, exchanged.map(|()| own_next)).await?;
        if piece.direction == Direction::Write {
            agree(turn, round.write_window(thread).await, &mut []).await?;
        }
    }
    Ok(len)
}

/// The least of the ranks' addresses.
async fn least(turn: &Turn<'_>, own: Result<usize>) -> Result<usize> {
    let mut inverted = [!*own.as_ref().unwrap_or(&0) as u64];
    agree(turn, own.map(drop), &mut inverted).await?;
    Ok(!inverted[0] as usize)
}

impl Round<'_> {
    fn windows(&self) -> impl Iterator<Item = Window> {
        let (list, len) = (&self.aggregators.list, self.aggregators.window_len);
        self.numbers.clone().map(move |number| {
            let aggregator = &list[number % list.len()];
            Window {
                addresses: number * len..(number + 1) * len,
                aggregator: aggregator.rank,
                image: aggregator.image(),
            }
        })
    }

    /// This rank's window and its image, if it aggregates.
    fn own_window(&self) -> Option<(Range<usize>, *mut u8)> {
        let me = self.file.comm.rank();
        let own = self.windows().find(|window| window.aggregator == me)?;
        Some((own.addresses, own.image?))
    }

    /// The part of this rank's window that some piece reaches, and its image.
    fn own_part(&self) -> Option<(Range<usize>, *mut u8)> {
        let (window, image) = self.own_window()?;
        let all = Reach::hull(self.reaches.iter().filter(|reach| reach.meets(&window)));
        let part = all.start.max(window.start)..all.end.min(window.end);
        let image = image.wrapping_add(part.start - window.start);
        (!part.is_empty()).then_some((part, image))
    }

    /// Returns where the file ends, if that is in the window or before it.
    async fn read_window(&self, thread: Thread) -> Result<usize> {
        let Some((part, image)) = self.own_part() else {
            return Ok(MAX_ADDRESS);
        };
        let memory = Buffer::bytes(image, part.len());
        let piece = Piece::contiguous(Direction::Read, memory, part.start);
        let end = part.start + self.file.move_piece(&piece, thread).await?;
        Ok(if end < part.end { end } else { MAX_ADDRESS })
    }

    /// Writes the marked bytes and no others, so holes need neither a read nor a lock.
    async fn write_window(&self, thread: Thread) -> Result<()> {
        let Some((part, image)) = self.own_part() else {
            return Ok(());
        };
        let mask = image.wrapping_add(self.aggregators.window_len);
        // SAFETY: the mask is as long as the window, and no other rank uses it in this phase.
        let marked = take_marks(unsafe { std::slice::from_raw_parts_mut(mask, part.len()) })?;
        let piece = Piece {
            direction: Direction::Write,
            memory: Buffer::new(image, 1, &marked)?,
            file: Buffer::new(part.start as *const u8, 1, &marked)?,
            start: 0,
            ascending: true,
        };
        self.file.move_piece(&piece, thread).await.map(drop)
    }
}

/// Clears a mask, and returns the type of the bytes that were marked.
fn take_marks(mask: &mut [u8]) -> Result<Datatype> {
    let (mut blocks, mut displacements, mut end) = (Vec::new(), Vec::new(), 0);
    while let Some(gap) = memchr::memchr(exchange::MARK, &mask[end..]) {
        let start = end + gap;
        end = memchr::memchr(0, &mask[start..]).map_or(mask.len(), |len| start + len);
        mask[start..end].fill(0);
        displacements.push(start as i64);
        blocks.push((end - start) as i64);
    }
    let marked = Datatype::new(Constructor::Hindexed {
        blocks,
        displacements,
        old: Datatype::BYTE,
    })?;
    marked.commit();
    Ok(marked)
}
