//! Moves bytes between a layout and its packed form.
//!
//! [`transfer`] walks down the tree until it meets a shape that one loop can handle. `PACK` gives
//! the direction: from memory to the packed bytes, or back. No kernel stores to a byte outside the
//! range that it was given, and none can fault on one.

mod loops;
mod movers;
mod thinning;
mod transpose;
#[cfg(target_arch = "x86_64")]
pub(crate) mod windows;

use crate::layout::{Node, Piece, Shape, start_of};
use crate::simd::outgrows;
use loops::{Axis, Grid, Indexed, RunList};

/// An item of at most this many runs of this mean width is moved a run at a time, for many items
/// in one loop.
const INTERCHANGED_RUNS: usize = 32;
const INTERCHANGED_WIDTH: usize = 256;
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

/// # Safety
/// As for [`transfer`].
pub(crate) unsafe fn pack(node: &Node, at: Sides, offset: usize, len: usize) {
    // SAFETY: passed on from the caller.
    unsafe { transfer::<true>(Piece::Node(node), at, offset, len) }
}

/// # Safety
/// As for [`transfer`].
pub(crate) unsafe fn unpack(node: &Node, at: Sides, offset: usize, len: usize) {
    // SAFETY: passed on from the caller.
    unsafe { transfer::<false>(Piece::Node(node), at, offset, len) }
}

/// Moves the packed bytes `offset..offset + len` of `piece`, whose first byte is at `at.memory`,
/// to or from `at.packed`.
///
/// # Safety
/// The range lies within the piece. Its bytes in memory and `len` bytes at `at.packed` are
/// readable, writable on the side that is written, and disjoint.
#[inline(always)]
unsafe fn transfer<const PACK: bool>(piece: Piece<&Node>, at: Sides, offset: usize, len: usize) {
    let node = match piece {
        _ if len == 0 => return,
        Piece::Node(node) => node,
        Piece::Run(_) => {
            let (to, from) = at.advance(offset as isize, 0).directed::<PACK>();
            // SAFETY: passed on from the caller.
            return unsafe { weft_copy::copy(from, to, len) };
        }
    };
    #[cfg(target_arch = "x86_64")]
    if let Some(windows) = node.windows(len) {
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
#[inline(never)]
unsafe fn cut_children<const PACK: bool>(node: &Node, mut at: Sides, offset: usize, len: usize) {
    let (end, packed_end) = (offset + len, at.packed.wrapping_add(len));
    let (mut first, skipped) = node.find(offset);
    // SAFETY: the three parts make up the caller's range.
    unsafe {
        if skipped > 0 {
            let moved = part_of_child::<PACK>(node, first, at, skipped, len);
            if moved == len {
                return;
            }
            (at.packed, first) = (at.packed.add(moved), first + 1);
        }
        let (last, rest) = if end < node.size {
            node.find(end)
        } else {
            (node.children(), 0)
        };
        whole_children::<PACK>(node, at, first, last - first);
        if rest > 0 {
            part_of_child::<PACK>(
                node,
                last,
                Sides {
                    packed: packed_end.sub(rest),
                    ..at
                },
                0,
                rest,
            );
        }
    }
}

/// Moves at most `len` bytes of a child, from its byte `offset` on, and returns how many.
///
/// # Safety
/// As for [`transfer`], with those bytes as the range and `at.memory` at the start of `node`.
#[inline(never)]
unsafe fn part_of_child<const PACK: bool>(
    node: &Node,
    index: usize,
    at: Sides,
    offset: usize,
    len: usize,
) -> usize {
    let (place, piece) = node.child(index);
    let len = len.min(piece.size() - offset);
    // SAFETY: passed on from the caller.
    unsafe { transfer::<PACK>(piece, at.advance(place, 0), offset, len) };
    len
}

/// Moves `count` children from `first` on. `at` has the start of the node in memory, and the start
/// of child `first` among the packed bytes.
///
/// # Safety
/// As for [`transfer`], with those children as the range.
#[inline(always)]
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
            Shape::Scatter { offsets, item } => scattered::<PACK>(
                item.borrow(),
                at,
                &offsets[chosen],
                outgrows(node.span.len(), loops::CACHED_BYTES),
            ),
            Shape::Runs { offsets, ends } => {
                let start = start_of(ends, first);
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
#[inline(always)]
unsafe fn repeated<const PACK: bool>(item: Piece<&Node>, at: Sides, count: usize, stride: isize) {
    let items = Axis::new::<PACK>(count, stride, item.size());
    // SAFETY: each arm covers exactly the items.
    unsafe {
        match item {
            Piece::Run(width) if PACK && thinning::pack(at, width, stride, count) => {}
            Piece::Run(width) => Grid::new::<PACK>(at, width, items, Axis::ONCE).copy(),
            Piece::Node(&Node {
                shape:
                    Shape::Repeat {
                        count,
                        stride: step,
                        item: Piece::Run(width),
                    },
                ..
            }) => {
                let grid =
                    Grid::new::<PACK>(at, width, Axis::new::<PACK>(count, step, width), items);
                if stride.unsigned_abs() < step.unsigned_abs() {
                    transpose::copy(&grid)
                } else {
                    grid.copy()
                }
            }
            Piece::Node(node) => repeated_nodes::<PACK>(node, at, count, stride),
        }
    }
}

/// # Safety
/// As for [`repeated`].
#[inline(never)]
unsafe fn repeated_nodes<const PACK: bool>(item: &Node, at: Sides, count: usize, stride: isize) {
    // SAFETY: each branch covers exactly the items.
    unsafe {
        if !is_interchanged(item, count) {
            return one_by_one::<PACK>(
                at,
                (0..count).map(|i| (stride * i as isize, Piece::Node(item))),
            );
        }
        for first in (0..count).step_by(INTERCHANGED_ITEMS) {
            let items = Axis::new::<PACK>(INTERCHANGED_ITEMS.min(count - first), stride, item.size);
            let at = at.advance(stride * first as isize, item.size * first);
            for_each_run(item, at, &|at, width| {
                Grid::new::<PACK>(at, width, items, Axis::ONCE).copy()
            });
        }
    }
}

/// # Safety
/// As for [`transfer`], with whole items at `offsets` as the range.
unsafe fn scattered<const PACK: bool>(
    item: Piece<&Node>,
    at: Sides,
    offsets: &[i32],
    is_cold: bool,
) {
    let step = item.size();
    // SAFETY: each branch covers exactly the items.
    unsafe {
        let Piece::Node(node) = item else {
            return Indexed::<PACK> {
                at,
                width: step,
                step,
                offsets,
                is_cold,
            }
            .copy();
        };
        #[cfg(target_arch = "x86_64")]
        if let Some(windows) = node.windows(step * offsets.len()) {
            return windows.transfer_each::<PACK>(at, step, offsets);
        }
        if !is_interchanged(node, offsets.len()) {
            return one_by_one::<PACK>(at, offsets.iter().map(|&offset| (offset as isize, item)));
        }
        for (i, offsets) in offsets.chunks(INTERCHANGED_ITEMS).enumerate() {
            let at = at.advance(0, i * INTERCHANGED_ITEMS * step);
            for_each_run(node, at, &|at, width| {
                Indexed::<PACK> {
                    at,
                    width,
                    step,
                    offsets,
                    is_cold,
                }
                .copy()
            });
        }
    }
}

fn is_interchanged(item: &Node, count: usize) -> bool {
    item.runs <= INTERCHANGED_RUNS
        && count > item.runs
        && item.size <= item.runs * INTERCHANGED_WIDTH
}

/// Visits the leaves of a node, with the width of each.
fn for_each_run(node: &Node, mut at: Sides, visit: &impl Fn(Sides, usize)) {
    for (offset, child) in (0..node.children()).map(|i| node.child(i)) {
        match child {
            Piece::Run(width) => visit(at.advance(offset, 0), width),
            Piece::Node(node) => for_each_run(node, at.advance(offset, 0), visit),
        }
        at = at.advance(0, child.size());
    }
}

/// # Safety
/// As for [`transfer`], with each whole piece at its offset as the range.
#[inline(never)]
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
