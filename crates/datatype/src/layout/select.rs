//! Parts of a layout, chosen by packed range or by address. File views are built on these.

use std::ops::Range;

use super::list::ListBuilder;
use super::{Node, Piece, Placed, Shape, start_of};

/// How the addresses of a layout's runs follow each other, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Succession {
    /// Each run starts at or after the end of the one before.
    Ascending,
    /// Each starts at or after the start of the one before.
    Overlapping,
    Backward,
}

/// The succession of a piece, and the offset of its last run.
pub(crate) fn succession(piece: Piece<&Node>) -> (Succession, isize) {
    let Piece::Node(node) = piece else {
        return (Succession::Ascending, 0);
    };
    let (compared, all_alike) = match node.shape {
        Shape::Repeat { count, .. } => (count.min(2), true),
        Shape::Scatter { .. } => (node.children(), true),
        Shape::Runs { .. } | Shape::Sequence { .. } => (node.children(), false),
    };
    let (mut previous_offset, mut previous) = node.child(0);
    let (mut worst, mut last_run) = succession(previous);
    for (offset, child) in (1..compared).map(|i| node.child(i)) {
        let step = offset - previous_offset;
        if step < last_run {
            worst = Succession::Backward;
        } else if step < previous.span().end {
            worst = worst.max(Succession::Overlapping);
        }
        if !all_alike {
            let inner;
            (inner, last_run) = succession(child);
            worst = worst.max(inner);
        }
        (previous_offset, previous) = (offset, child);
    }
    let (last_offset, _) = node.child(node.children() - 1);
    (worst, last_offset + last_run)
}

/// The offset of a packed byte.
pub(crate) fn offset_of(mut piece: Piece<&Node>, mut position: usize) -> isize {
    let mut offset = 0isize;
    while let Piece::Node(node) = piece {
        let (index, within) = node.find(position);
        let (step, child) = node.child(index);
        (piece, position, offset) = (child, within, offset.wrapping_add(step));
    }
    offset.wrapping_add_unsigned(position)
}

/// How many packed bytes of an ascending piece lie below `offset`.
pub(crate) fn bytes_below(piece: Piece<&Node>, offset: isize) -> usize {
    let node = match piece {
        _ if offset <= 0 => return 0,
        Piece::Run(len) => return len.min(offset as usize),
        Piece::Node(node) => node,
    };
    let children_begun = match &node.shape {
        Shape::Repeat { count, stride, .. } => {
            (offset as usize).div_ceil(*stride as usize).min(*count)
        }
        Shape::Scatter { offsets, .. } | Shape::Runs { offsets, .. } => {
            offsets.partition_point(|&start| (start as isize) < offset)
        }
        Shape::Sequence { parts, .. } => parts.partition_point(|part| part.offset < offset),
    };
    let index = children_begun - 1;
    let before = match &node.shape {
        Shape::Repeat { item, .. } | Shape::Scatter { item, .. } => index * item.size(),
        Shape::Runs { ends, .. } => start_of(ends, index) as usize,
        Shape::Sequence { ends, .. } => start_of(ends, index),
    };
    let (start, child) = node.child(index);
    before + bytes_below(child, offset - start)
}

/// The layout of a range of packed bytes, which is not empty.
pub(crate) fn slice(piece: &Piece, range: Range<usize>) -> Placed {
    let mut list = ListBuilder::with_capacity(4);
    cut(piece, 0, range, &mut list);
    list.finish()
}

fn cut(piece: &Piece, offset: isize, range: Range<usize>, list: &mut ListBuilder) {
    let node = match piece {
        Piece::Run(_) => return list.push_run(offset + range.start as isize, range.len()),
        Piece::Node(node) if range.len() == node.size => return list.push(offset, piece.clone()),
        Piece::Node(node) => node,
    };
    let (mut index, mut within) = node.find(range.start);
    let mut left = range.len();
    while left > 0 {
        let (step, child) = node.child(index);
        let (offset, size) = (offset + step, child.size());
        let item = match &node.shape {
            Shape::Repeat { item, .. } | Shape::Scatter { item, .. } => item,
            Shape::Sequence { parts, .. } => &parts[index].piece,
            Shape::Runs { .. } => &Piece::Run(size),
        };
        if let Shape::Repeat { stride, .. } = node.shape
            && within == 0
            && left >= size
        {
            list.push(offset, Node::repeat(left / size, stride, item.clone()));
            (index, left) = (index + left / size, left % size);
        } else {
            let len = left.min(size - within);
            cut(item, offset, within..within + len, list);
            (index, within, left) = (index + 1, 0, left - len);
        }
    }
}
