//! The normal form of a type map: where its bytes lie, in packing order, with basic types erased.
//!
//! Every piece has its first packed byte at offset 0, so equal layouts are equal trees wherever
//! they start. A tree is never larger than a constant times the description that it came from.

mod compile;
mod list;
mod runs;
pub(crate) mod select;
mod wire;

use std::ops::Range;
use std::sync::Arc;

use crate::simd::extremes;
pub(crate) use compile::{compile, of_basic};
pub use runs::{Run, Runs};
pub use select::Succession;
pub(crate) use wire::{Decoder, Encoder};

/// Bytes in packing order. `Piece<&Node>` is the borrowed form.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Piece<N = Arc<Node>> {
    /// So many contiguous bytes.
    Run(usize),
    Node(N),
}

/// A piece whose first packed byte is at `offset`.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub offset: isize,
    pub piece: Piece,
}

/// Two or more children, none of them empty.
#[derive(Debug)]
pub(crate) struct Node {
    pub shape: Shape,
    /// Packed bytes.
    pub size: usize,
    /// Runs in the leaves. Neighbours under different parents may touch.
    pub runs: usize,
    pub depth: usize,
    /// The offsets that hold data.
    pub span: Range<isize>,
    #[cfg(target_arch = "x86_64")]
    pub plan: crate::kernel::windows::Plan,
}

/// Lists hold 32-bit offsets, because reading them is a large part of packing.
#[derive(Debug)]
#[rustfmt::skip]
pub(crate) enum Shape {
    /// Copies of an item, evenly spaced.
    Repeat { count: usize, stride: isize, item: Piece },
    /// Copies of an item at irregular offsets.
    Scatter { offsets: Vec<i32>, item: Piece },
    /// Runs of several lengths. `ends` are their packed ends.
    Runs { offsets: Vec<i32>, ends: Vec<u32> },
    /// Anything else.
    Sequence { parts: Vec<Placed>, ends: Vec<usize> },
}

impl Placed {
    pub const EMPTY: Self = Self {
        offset: 0,
        piece: Piece::Run(0),
    };
}

impl Piece {
    pub fn borrow(&self) -> Piece<&Node> {
        match self {
            Piece::Run(len) => Piece::Run(*len),
            Piece::Node(node) => Piece::Node(node),
        }
    }
}

impl<N: std::ops::Deref<Target = Node>> Piece<N> {
    pub fn size(&self) -> usize {
        match self {
            Piece::Run(len) => *len,
            Piece::Node(node) => node.size,
        }
    }

    pub fn runs(&self) -> usize {
        match self {
            Piece::Run(_) => 1,
            Piece::Node(node) => node.runs,
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Piece::Run(_) => 0,
            Piece::Node(node) => node.depth,
        }
    }

    pub fn span(&self) -> Range<isize> {
        match self {
            Piece::Run(len) => 0..*len as isize,
            Piece::Node(node) => node.span.clone(),
        }
    }
}

impl Node {
    /// `count` copies of `item`, as few loops deep as they can be.
    pub fn repeat(count: usize, stride: isize, item: Piece) -> Piece {
        match &item {
            _ if count == 1 => return item,
            Piece::Run(len) if *len as isize == stride => return Piece::Run(count * len),
            Piece::Run(_) => {}
            Piece::Node(node) => {
                if let Shape::Repeat {
                    count: inner,
                    stride: step,
                    item,
                } = &node.shape
                    && step.checked_mul(*inner as isize) == Some(stride)
                {
                    return Self::repeat(count * inner, *step, item.clone());
                }
            }
        }
        Shape::Repeat {
            count,
            stride,
            item,
        }
        .into()
    }

    pub fn children(&self) -> usize {
        match &self.shape {
            Shape::Repeat { count, .. } => *count,
            Shape::Scatter { offsets, .. } | Shape::Runs { offsets, .. } => offsets.len(),
            Shape::Sequence { parts, .. } => parts.len(),
        }
    }

    /// The offset of a child, and the child.
    #[inline]
    pub fn child(&self, i: usize) -> (isize, Piece<&Node>) {
        match &self.shape {
            Shape::Repeat { stride, item, .. } => (stride * i as isize, item.borrow()),
            Shape::Scatter { offsets, item } => (offsets[i] as isize, item.borrow()),
            Shape::Runs { offsets, ends } => (
                offsets[i] as isize,
                Piece::Run((ends[i] - start_of(ends, i)) as usize),
            ),
            Shape::Sequence { parts, .. } => (parts[i].offset, parts[i].piece.borrow()),
        }
    }

    /// The index of the child that holds packed byte `position`, and the position within it.
    #[inline(always)]
    pub fn find(&self, position: usize) -> (usize, usize) {
        match &self.shape {
            _ if position == 0 => (0, 0),
            Shape::Repeat { item, .. } | Shape::Scatter { item, .. } => {
                (position / item.size(), position % item.size())
            }
            Shape::Runs { ends, .. } => {
                let i = ends.partition_point(|&end| end as usize <= position);
                (i, position - start_of(ends, i) as usize)
            }
            Shape::Sequence { ends, .. } => {
                let i = ends.partition_point(|&end| end <= position);
                (i, position - start_of(ends, i))
            }
        }
    }

    /// The offsets that hold the first `len` packed bytes. It is exact for whole items of a
    /// repeat and for the whole node, and otherwise wider.
    pub fn span_of_prefix(&self, len: usize) -> Range<isize> {
        match &self.shape {
            Shape::Repeat { stride, item, .. } => {
                repeated_span(len.div_ceil(item.size()), *stride, item)
            }
            _ => self.span.clone(),
        }
    }
}

/// Measures saturate: an endless array has no finite span, and a decoder checks for the limits.
impl From<Shape> for Piece {
    fn from(shape: Shape) -> Self {
        let copies = |count: usize, item: &Piece| {
            (
                count.saturating_mul(item.size()),
                count.saturating_mul(item.runs()),
                item.depth(),
            )
        };
        let ((size, runs, depth), span) = match &shape {
            Shape::Repeat {
                count,
                stride,
                item,
            } => (copies(*count, item), repeated_span(*count, *stride, item)),
            Shape::Scatter { offsets, item } => {
                let (low, high) = extremes(offsets);
                (
                    copies(offsets.len(), item),
                    widened(item.span(), low as isize, high as isize),
                )
            }
            Shape::Runs { offsets, ends } => {
                let (mut span, mut start) = (0..0, 0);
                for (&offset, &end) in offsets.iter().zip(ends) {
                    span = hull(
                        span,
                        offset as isize..offset as isize + (end - start) as isize,
                    );
                    start = end;
                }
                ((start as usize, offsets.len(), 0), span)
            }
            Shape::Sequence { parts, ends } => {
                let (mut runs, mut depth, mut span) = (0usize, 0, 0..0);
                for Placed { offset, piece } in parts {
                    runs = runs.saturating_add(piece.runs());
                    depth = piece.depth().max(depth);
                    span = hull(span, widened(piece.span(), *offset, *offset));
                }
                ((ends[ends.len() - 1], runs, depth), span)
            }
        };
        Piece::Node(Arc::new(Node {
            shape,
            size,
            runs,
            depth: depth + 1,
            span,
            #[cfg(target_arch = "x86_64")]
            plan: Default::default(),
        }))
    }
}

/// Where child `i` starts among the packed bytes, given where each ends.
#[inline]
pub(crate) fn start_of<T: Copy + Default>(ends: &[T], i: usize) -> T {
    i.checked_sub(1)
        .map_or_else(T::default, |previous| ends[previous])
}

fn repeated_span(count: usize, stride: isize, item: &Piece) -> Range<isize> {
    let reach = stride.saturating_mul(count as isize - 1);
    widened(item.span(), reach.min(0), reach.max(0))
}

fn widened(span: Range<isize>, low: isize, high: isize) -> Range<isize> {
    span.start.saturating_add(low)..span.end.saturating_add(high)
}

fn hull(a: Range<isize>, b: Range<isize>) -> Range<isize> {
    a.start.min(b.start)..a.end.max(b.end)
}
