//! Moves bytes between a layout and its packed form.
//!
//! [`transfer`] walks down the tree until it meets a shape that one loop can handle. `PACK` gives
//! the direction: from memory to the packed bytes, or back. No kernel stores to a byte outside the
//! range that it was given, and none can fault on one.

mod moves;
mod transpose;
#[cfg(target_arch = "x86_64")]
pub(crate) mod windows;

use crate::Runs;
use crate::layout::{Node, Piece, Shape};
use moves::{Axis, Grid, Indexed, RunList};

/// An item of at most this many runs is moved a run at a time, for many items in one loop.
const INTERCHANGED_RUNS: usize = 32;
/// The items in such a loop, few enough to stay cached from one run to the next.
const INTERCHANGED_ITEMS: usize = 64;

/// A place in memory and the matching place among the packed bytes.
#[derive(Clone, Copy)]
pub(crate) struct Sides {
    pub memory: *mut u8,
    pub packed: *mut u8,
}

impl Sides {
    #[inline(always)]
    fn advance(self, memory: isize, packed: usize) -> Self {
        Self {
            memory: self.memory.wrapping_offset(memory),
            packed: self.packed.wrapping_add(packed),
        }
    }

    /// The destination and the source.
    #[inline(always)]
    fn directed<const PACK: bool>(self) -> (*mut u8, *const u8) {
        if PACK {
            (self.packed, self.memory)
        } else {
            (self.memory, self.packed)
        }
    }
}

/// Moves the packed bytes `offset..offset + len` of `piece`, whose first byte is at `at.memory`,
/// to or from `at.packed`.
///
/// # Safety
/// The range lies within the piece. Its bytes in memory and `len` bytes at `at.packed` are
/// readable, writable on the side that is written, and disjoint.
pub(crate) unsafe fn transfer<const PACK: bool>(
    piece: Piece<&Node>,
    at: Sides,
    offset: usize,
    len: usize,
) {
    let node = match piece {
        _ if len == 0 => return,
        Piece::Node(node) => node,
        Piece::Run(_) => {
            let (to, from) = at.advance(offset as isize, 0).directed::<PACK>();
            // SAFETY: passed on from the caller.
            return unsafe { to.copy_from_nonoverlapping(from, len) };
        }
    };
    #[cfg(target_arch = "x86_64")]
    if let Some(windows) = node.windows() {
        // SAFETY: passed on from the caller; a node has windows only at the AVX-512 level.
        return unsafe { windows.transfer::<PACK>(at, offset, len) };
    }
    // SAFETY: passed on from the caller.
    unsafe {
        if offset == 0 && len == node.size {
            whole_children::<PACK>(node, at, 0, node.children());
        } else {
            cut_children::<PACK>(node, at, offset, len);
        }
    }
}

/// Splits a range into the end of one child, some whole children and the start of another.
///
/// # Safety
/// As for [`transfer`], and `len` is not 0.
unsafe fn cut_children<const PACK: bool>(node: &Node, mut at: Sides, offset: usize, len: usize) {
    let end = offset + len;
    let mut first = node.find(offset);
    let head = node.child(first);
    let mut position = offset;
    // SAFETY: the three parts make up the caller's range.
    unsafe {
        if offset > head.start {
            let part = len.min(head.start + head.piece.size() - offset);
            transfer::<PACK>(
                head.piece,
                at.advance(head.offset, 0),
                offset - head.start,
                part,
            );
            (at, first, position) = (at.advance(0, part), first + 1, offset + part);
        }
        if position == end {
            return;
        }
        if end == node.size {
            return whole_children::<PACK>(node, at, first, node.children() - first);
        }
        let last = node.find(end);
        whole_children::<PACK>(node, at, first, last - first);
        let tail = node.child(last);
        if end > tail.start {
            transfer::<PACK>(
                tail.piece,
                at.advance(tail.offset, tail.start - position),
                0,
                end - tail.start,
            );
        }
    }
}

/// Moves `count` children from `first` on. `at` has the start of the node in memory, and the start
/// of child `first` among the packed bytes.
///
/// # Safety
/// As for [`transfer`], with those children as the range.
unsafe fn whole_children<const PACK: bool>(node: &Node, at: Sides, first: usize, count: usize) {
    let chosen = first..first + count;
    // SAFETY: each arm covers exactly the chosen children.
    unsafe {
        match &node.shape {
            _ if count == 0 => {}
            Shape::Repeat { stride, item, .. } => {
                repeated::<PACK>(
                    item.borrow(),
                    at.advance(stride * first as isize, 0),
                    count,
                    *stride,
                );
            }
            Shape::Scatter { offsets, item } => {
                scattered::<PACK>(item.borrow(), at, &offsets[chosen])
            }
            Shape::Runs { offsets, ends } => {
                let start = node.child(first).start as u32;
                RunList::<PACK> {
                    at,
                    start,
                    offsets: &offsets[chosen.clone()],
                    ends: &ends[chosen],
                }
                .copy();
            }
            Shape::Sequence { parts, .. } => {
                let places = parts[chosen]
                    .iter()
                    .map(|part| (part.offset, part.piece.borrow()));
                one_by_one::<PACK>(at, places);
            }
        }
    }
}

/// # Safety
/// As for [`transfer`], with `count` whole items, `stride` apart, as the range.
unsafe fn repeated<const PACK: bool>(item: Piece<&Node>, at: Sides, count: usize, stride: isize) {
    let size = item.size();
    let items = |count| Axis::new::<PACK>(count, stride, size);
    // SAFETY: each arm covers exactly the items.
    unsafe {
        let Piece::Node(node) = item else {
            return Grid::new::<PACK>(at, size, items(count), Axis::ONCE).copy();
        };
        match node.shape {
            Shape::Repeat {
                count: blocks,
                stride: step,
                item: Piece::Run(width),
            } => {
                let grid = Grid::new::<PACK>(
                    at,
                    width,
                    Axis::new::<PACK>(blocks, step, width),
                    items(count),
                );
                if stride.unsigned_abs() < step.unsigned_abs() {
                    transpose::copy(grid)
                } else {
                    grid.copy()
                }
            }
            _ if is_interchanged(node, count) => {
                for first in (0..count).step_by(INTERCHANGED_ITEMS) {
                    let items = items(INTERCHANGED_ITEMS.min(count - first));
                    let at = at.advance(stride * first as isize, size * first);
                    for_each_run(node, at, |at, width| {
                        Grid::new::<PACK>(at, width, items, Axis::ONCE).copy()
                    });
                }
            }
            _ => one_by_one::<PACK>(at, (0..count).map(|i| (stride * i as isize, item))),
        }
    }
}

/// # Safety
/// As for [`transfer`], with whole items at `offsets` as the range.
unsafe fn scattered<const PACK: bool>(item: Piece<&Node>, at: Sides, offsets: &[i32]) {
    let step = item.size();
    // SAFETY: each branch covers exactly the items.
    unsafe {
        let Piece::Node(node) = item else {
            return Indexed::<PACK> {
                at,
                width: step,
                step,
                offsets,
            }
            .copy();
        };
        #[cfg(target_arch = "x86_64")]
        if let Some(windows) = node.windows() {
            return windows.transfer_each::<PACK>(at, step, offsets);
        }
        if !is_interchanged(node, offsets.len()) {
            return one_by_one::<PACK>(at, offsets.iter().map(|&offset| (offset as isize, item)));
        }
        for (i, offsets) in offsets.chunks(INTERCHANGED_ITEMS).enumerate() {
            let at = at.advance(0, i * INTERCHANGED_ITEMS * step);
            for_each_run(node, at, |at, width| {
                Indexed::<PACK> {
                    at,
                    width,
                    step,
                    offsets,
                }
                .copy()
            });
        }
    }
}

fn is_interchanged(item: &Node, count: usize) -> bool {
    item.runs <= INTERCHANGED_RUNS && count > item.runs && item.size / item.runs <= moves::LONG_RUN
}

fn for_each_run(node: &Node, at: Sides, mut visit: impl FnMut(Sides, usize)) {
    let mut start = 0;
    for run in Runs::new(Piece::Node(node), 0, 0..node.size) {
        visit(at.advance(run.address, start), run.len);
        start += run.len;
    }
}

/// # Safety
/// As for [`transfer`], with each whole piece at its offset as the range.
unsafe fn one_by_one<'a, const PACK: bool>(
    mut at: Sides,
    places: impl Iterator<Item = (isize, Piece<&'a Node>)>,
) {
    for (offset, piece) in places {
        // SAFETY: passed on from the caller.
        unsafe { transfer::<PACK>(piece, at.advance(offset, 0), 0, piece.size()) };
        at = at.advance(0, piece.size());
    }
}
