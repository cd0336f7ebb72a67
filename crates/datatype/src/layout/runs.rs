//! A cursor that lists the contiguous runs of a layout from any packed byte on.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Node, Piece};

/// Contiguous bytes. For a buffer made at address 0, `address` is a displacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub address: isize,
    pub len: usize,
}

/// The longest possible runs of a range of packed bytes, in packing order.
#[derive(Clone)]
pub struct Runs<'a> {
    /// The nodes from the root to `leaf`.
    path: SmallVec<[Frame<'a>; 4]>,
    /// What has not been listed of the current leaf.
    leaf: Run,
    left: usize,
}

#[derive(Clone)]
struct Frame<'a> {
    node: &'a Node,
    address: isize,
    next_child: usize,
}

impl<'a> Runs<'a> {
    /// Seeks at a cost that follows the depth of `piece`, whose first byte is at `address`.
    pub(crate) fn new(piece: Piece<&'a Node>, address: isize, range: Range<usize>) -> Self {
        let mut runs = Self {
            path: SmallVec::new(),
            leaf: Run { address, len: 0 },
            left: range.len(),
        };
        if runs.left > 0 {
            runs.descend(piece, address, range.start);
        }
        runs
    }

    fn descend(&mut self, mut piece: Piece<&'a Node>, mut address: isize, mut position: usize) {
        while let Piece::Node(node) = piece {
            let (index, within) = node.find(position);
            let (offset, child) = node.child(index);
            self.path.push(Frame {
                node,
                address,
                next_child: index + 1,
            });
            (piece, address, position) = (child, address.wrapping_add(offset), within);
        }
        self.leaf = Run {
            address: address.wrapping_add_unsigned(position),
            len: piece.size() - position,
        };
    }

    /// Moves to the next leaf, which exists while bytes are left.
    fn advance(&mut self) {
        while let Some(frame) = self.path.last_mut() {
            if frame.next_child < frame.node.children() {
                let (offset, child) = frame.node.child(frame.next_child);
                frame.next_child += 1;
                let address = frame.address.wrapping_add(offset);
                return self.descend(child, address, 0);
            }
            self.path.pop();
        }
        unreachable!("the range lies inside the layout");
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        let mut run = Run {
            address: self.leaf.address,
            len: 0,
        };
        while self.left > 0 && self.leaf.address == run.address.wrapping_add_unsigned(run.len) {
            let len = self.leaf.len.min(self.left);
            run.len += len;
            self.left -= len;
            if self.left > 0 {
                self.advance();
            }
        }
        (run.len > 0).then_some(run)
    }
}
