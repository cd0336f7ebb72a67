//! Normalises lists of blocks: joins those that touch, and finds the loops that a list spells out.

use std::sync::Arc;

use super::{Node, Piece, Placed, Runs, Shape, start_of};
use crate::simd::vectorized;

/// A piece of at most this many runs dissolves into the list around it.
const DISSOLVED_RUNS: usize = 16;

/// Copies of `item` at `place(displacement)`. There is at least one.
pub(super) fn scatter(displacements: &[i64], place: impl Fn(i64) -> isize, item: Piece) -> Placed {
    let origin = place(displacements[0]);
    let mut offsets = vec![0; displacements.len()];
    let narrowed = vectorized(
        #[inline(always)]
        || {
            let mut lost_bits = 0;
            for (narrow, &displacement) in offsets.iter_mut().zip(displacements) {
                let offset = place(displacement).wrapping_sub(origin);
                *narrow = offset as i32;
                lost_bits |= offset ^ *narrow as isize;
            }
            lost_bits == 0
        },
    );
    if narrowed {
        return Placed {
            offset: origin,
            piece: equal_items(offsets, item),
        };
    }
    let mut list = ListBuilder::with_capacity(displacements.len());
    displacements
        .iter()
        .for_each(|&at| list.push(place(at), item.clone()));
    list.finish()
}

/// Copies of `item` at `offsets`, of which the first is 0.
fn equal_items(mut offsets: Vec<i32>, item: Piece) -> Piece {
    let count = offsets.len();
    if count == 1 {
        return item;
    }
    let step = |i: usize| i64::from(offsets[i + 1]) - i64::from(offsets[i]);
    if let Some(period) = shortest_period(count, |i, j| j + 1 == count || step(i) == step(j)) {
        let stride = offsets[period] as isize;
        offsets.truncate(period);
        offsets.shrink_to_fit();
        return Node::repeat(count / period, stride, equal_items(offsets, item));
    }
    // Joining a few neighbours would trade fixed-width moves for a list of varied lengths.
    if let Piece::Run(len) = item
        && touching(&offsets, len) > count / 2
    {
        let mut list = ListBuilder::with_capacity(count / 2);
        offsets
            .iter()
            .for_each(|&offset| list.push_run(offset as isize, len));
        return list.finish().piece;
    }
    Shape::Scatter { offsets, item }.into()
}

/// How many runs of `len` bytes at `offsets` start where the one before ends.
fn touching(offsets: &[i32], len: usize) -> usize {
    vectorized(
        #[inline(always)]
        || {
            let mut count = 0;
            for (&offset, &next) in offsets.iter().zip(&offsets[1..]) {
                count += usize::from(next as isize - offset as isize == len as isize);
            }
            count
        },
    )
}

/// Runs at `offsets`, of which the first is 0, with these packed ends.
fn varied_runs(mut offsets: Vec<i32>, mut ends: Vec<u32>) -> Piece {
    let count = offsets.len();
    let len = |i: usize| ends[i] - start_of(&ends, i);
    if (1..count).all(|i| len(i) == ends[0]) {
        return equal_items(offsets, Piece::Run(ends[0] as usize));
    }
    let step = |i: usize| i64::from(offsets[i + 1]) - i64::from(offsets[i]);
    let alike = |i, j| len(i) == len(j) && (j + 1 == count || step(i) == step(j));
    let Some(period) = shortest_period(count, alike) else {
        return Shape::Runs { offsets, ends }.into();
    };
    let stride = offsets[period] as isize;
    (offsets, ends) = (offsets[..period].to_vec(), ends[..period].to_vec());
    Node::repeat(count / period, stride, varied_runs(offsets, ends))
}

/// The least proper divisor `p` of `count` for which `alike(i, i + p)` always holds.
fn shortest_period(count: usize, alike: impl Fn(usize, usize) -> bool) -> Option<usize> {
    let mut period = 1;
    while period <= count / 2 {
        let Some(mismatch) = (0..count - period).position(|i| !alike(i, i + period)) else {
            return count.is_multiple_of(period).then_some(period);
        };
        // By the theorem of Fine and Wilf no period up to `mismatch` can hold either, which keeps
        // the search close to linear.
        period = period.max(mismatch) + 1;
        // Only a divisor will do, and stepping through quotients reaches the large ones quickly.
        period = count.div_ceil((count / period).max(1));
    }
    None
}

/// Collects pieces in packing order.
pub(super) struct ListBuilder {
    parts: Vec<Placed>,
    /// The runs since the last part, with offsets from `origin`.
    origin: isize,
    offsets: Vec<i32>,
    ends: Vec<u32>,
    /// Where the last of those runs ends, in memory and among their packed bytes.
    memory_end: isize,
    packed_end: usize,
}

impl ListBuilder {
    pub fn with_capacity(runs: usize) -> Self {
        let (offsets, ends) = (Vec::with_capacity(runs), Vec::with_capacity(runs));
        Self {
            parts: Vec::new(),
            origin: 0,
            offsets,
            ends,
            memory_end: 0,
            packed_end: 0,
        }
    }

    pub fn push(&mut self, offset: isize, piece: Piece) {
        match piece {
            Piece::Run(len) => self.push_run(offset, len),
            _ if piece.runs() <= DISSOLVED_RUNS => {
                let runs = Runs::new(piece.borrow(), offset, 0..piece.size());
                runs.for_each(|run| self.push_run(run.address, run.len));
            }
            _ => {
                self.close_runs();
                self.push_part(Placed { offset, piece });
            }
        }
    }

    #[inline]
    pub fn push_run(&mut self, offset: isize, len: usize) {
        let relative = i32::try_from(offset.wrapping_sub(self.origin));
        let end = u32::try_from(self.packed_end + len);
        let (Ok(relative), Ok(end), Some(last_end)) = (relative, end, self.ends.last_mut()) else {
            return self.start_runs(offset, len);
        };
        if offset == self.memory_end {
            *last_end = end;
        } else {
            self.offsets.push(relative);
            self.ends.push(end);
        }
        (self.memory_end, self.packed_end) = (offset + len as isize, end as usize);
    }

    /// Pushes a first run, or one that 32 bits cannot reach from the first.
    fn start_runs(&mut self, offset: isize, len: usize) {
        self.close_runs();
        let Ok(end) = u32::try_from(len) else {
            return self.push_part(Placed {
                offset,
                piece: Piece::Run(len),
            });
        };
        self.offsets.push(0);
        self.ends.push(end);
        (self.origin, self.memory_end, self.packed_end) = (offset, offset + len as isize, len);
    }

    fn take_runs(&mut self) -> Placed {
        let (offsets, ends) = (
            std::mem::take(&mut self.offsets),
            std::mem::take(&mut self.ends),
        );
        Placed {
            offset: self.origin,
            piece: varied_runs(offsets, ends),
        }
    }

    fn close_runs(&mut self) {
        if !self.offsets.is_empty() {
            let runs = self.take_runs();
            self.push_part(runs);
        }
    }

    fn push_part(&mut self, part: Placed) {
        if let Piece::Run(len) = part.piece
            && let Some(Placed {
                offset,
                piece: Piece::Run(last),
            }) = self.parts.last_mut()
            && *offset + *last as isize == part.offset
        {
            *last += len;
        } else {
            self.parts.push(part);
        }
    }

    /// At least one piece must have been pushed.
    pub fn finish(mut self) -> Placed {
        if self.parts.is_empty() {
            return self.take_runs();
        }
        self.close_runs();
        let mut parts = self.parts;
        let origin = parts[0].offset;
        parts.iter_mut().for_each(|part| part.offset -= origin);
        Placed {
            offset: origin,
            piece: sequence(parts),
        }
    }
}

/// `parts`, of which the first is at offset 0.
fn sequence(mut parts: Vec<Placed>) -> Piece {
    if parts.iter().all(|part| same(&part.piece, &parts[0].piece)) {
        let offsets = parts.iter().map(|part| i32::try_from(part.offset));
        if let Ok(offsets) = offsets.collect() {
            return equal_items(offsets, parts.swap_remove(0).piece);
        }
    }
    let mut end = 0;
    let advance = |part: &Placed| {
        end += part.piece.size();
        end
    };
    let ends = parts.iter().map(advance).collect();
    Shape::Sequence { parts, ends }.into()
}

/// Whether two pieces are one and the same, or the same loops around one.
fn same(a: &Piece, b: &Piece) -> bool {
    match (a, b) {
        (Piece::Run(a), Piece::Run(b)) => a == b,
        (Piece::Node(a), Piece::Node(b)) if Arc::ptr_eq(a, b) => true,
        (Piece::Node(a), Piece::Node(b)) => match (&a.shape, &b.shape) {
            (
                Shape::Repeat {
                    count,
                    stride,
                    item,
                },
                Shape::Repeat {
                    count: n,
                    stride: step,
                    item: other,
                },
            ) => count == n && stride == step && same(item, other),
            _ => false,
        },
        _ => false,
    }
}
