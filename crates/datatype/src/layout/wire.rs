//! A layout as bytes, for the target of a one-sided operation.
//!
//! Numbers are little-endian. A piece is a tag and its fields, with children in place. A node that
//! appears again is written as its number, so shared subtrees stay shared.

use std::collections::HashMap;

use super::{Node, Piece, Placed, Shape};
use crate::error::{ensure, error};
use crate::{MAX_NESTING, Result};

const RUN: u8 = 0;
const SEEN: u8 = 1;
const REPEAT: u8 = 2;
const SCATTER: u8 = 3;
const RUNS: u8 = 4;
const SEQUENCE: u8 = 5;

/// A constructor adds at most two levels, apart from the loops found in its list of blocks, each
/// of which at least doubles the size.
const MAX_DEPTH: usize = 2 * MAX_NESTING + 64;

pub(crate) struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    numbers: HashMap<*const Node, usize>,
}

impl<'a> Encoder<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self {
            out,
            numbers: HashMap::new(),
        }
    }

    pub fn word(&mut self, word: usize) {
        self.out.extend((word as u64).to_le_bytes());
    }

    fn header(&mut self, tag: u8, word: usize) {
        self.out.push(tag);
        self.word(word);
    }

    /// Writes `piece`, less any repetitions past the first `len` packed bytes.
    pub fn prefix(&mut self, piece: Piece<&Node>, len: usize) {
        let node = match piece {
            Piece::Run(len) => return self.header(RUN, len),
            Piece::Node(node) => node,
        };
        if let Some(&number) = self.numbers.get(&std::ptr::from_ref(node)) {
            return self.header(SEEN, number);
        }
        match &node.shape {
            Shape::Repeat { stride, item, .. } => {
                self.header(REPEAT, len.div_ceil(item.size()));
                self.word(*stride as usize);
                self.whole(item);
            }
            Shape::Scatter { offsets, item } => {
                self.header(SCATTER, offsets.len());
                self.out
                    .extend(offsets.iter().flat_map(|offset| offset.to_le_bytes()));
                self.whole(item);
            }
            Shape::Runs { offsets, ends } => {
                self.header(RUNS, offsets.len());
                self.out
                    .extend(offsets.iter().flat_map(|offset| offset.to_le_bytes()));
                self.out
                    .extend(ends.iter().flat_map(|end| end.to_le_bytes()));
            }
            Shape::Sequence { parts, .. } => {
                self.header(SEQUENCE, parts.len());
                for part in parts {
                    self.word(part.offset as usize);
                    self.whole(&part.piece);
                }
            }
        }
        self.numbers.insert(node, self.numbers.len());
    }

    fn whole(&mut self, piece: &Piece) {
        self.prefix(piece.borrow(), piece.size());
    }
}

/// Checks everything that the kernels rely on, so that a layout stays inside its span.
pub(crate) struct Decoder<'a> {
    bytes: &'a [u8],
    nodes: Vec<Piece>,
}

fn require(condition: bool, what: &str) -> Result<()> {
    ensure!(
        condition,
        Type,
        "a received datatype layout is malformed: {what}"
    );
    Ok(())
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            nodes: Vec::new(),
        }
    }

    fn take<const N: usize>(&mut self, count: usize) -> Result<&'a [[u8; N]]> {
        let taken = self.bytes.split_off(..count.saturating_mul(N));
        let taken = taken.ok_or_else(|| error!(Type, "a received datatype layout is cut short"))?;
        Ok(taken.as_chunks().0)
    }

    pub fn word(&mut self) -> Result<usize> {
        Ok(u64::from_le_bytes(self.take(1)?[0]) as usize)
    }

    fn offsets(&mut self, count: usize) -> Result<Vec<i32>> {
        Ok(self
            .take(count)?
            .iter()
            .copied()
            .map(i32::from_le_bytes)
            .collect())
    }

    /// Reads the piece that the rest of the bytes hold, which must cover `len` packed bytes.
    pub fn finish(mut self, len: usize) -> Result<Piece> {
        let piece = if len == 0 {
            Piece::Run(0)
        } else {
            self.piece(0)?
        };
        require(self.bytes.is_empty(), "bytes follow it")?;
        require(len <= piece.size(), "it is shorter than its data")?;
        Ok(piece)
    }

    fn piece(&mut self, depth: usize) -> Result<Piece> {
        require(depth <= MAX_DEPTH, "it is too deep")?;
        let [tag] = self.take(1)?[0];
        let number = self.word()?;
        if tag == SEEN {
            require(number < self.nodes.len(), "it refers to a missing node")?;
            return Ok(self.nodes[number].clone());
        }
        require(number as isize > 0, "a count is out of range")?;
        if tag == RUN {
            return Ok(Piece::Run(number));
        }
        let piece = Piece::from(self.shape(tag, number, depth)?);
        let span = piece.span();
        let bounded = span.start > isize::MIN
            && span.end < isize::MAX
            && span.end.checked_sub(span.start).is_some();
        require(
            bounded && piece.size() as isize > 0,
            "its size or span overflows",
        )?;
        require(piece.depth() <= MAX_DEPTH, "it is too deep")?;
        self.nodes.push(piece.clone());
        Ok(piece)
    }

    fn shape(&mut self, tag: u8, count: usize, depth: usize) -> Result<Shape> {
        Ok(match tag {
            REPEAT => Shape::Repeat {
                count,
                stride: self.word()? as isize,
                item: self.piece(depth + 1)?,
            },
            SCATTER => Shape::Scatter {
                offsets: self.offsets(count)?,
                item: self.piece(depth + 1)?,
            },
            RUNS => {
                let offsets = self.offsets(count)?;
                let ends: Vec<u32> = self
                    .take(count)?
                    .iter()
                    .copied()
                    .map(u32::from_le_bytes)
                    .collect();
                require(
                    ends[0] > 0 && ends.is_sorted_by(|a, b| a < b),
                    "a run is empty",
                )?;
                Shape::Runs { offsets, ends }
            }
            _ => {
                require(tag == SEQUENCE, "a tag is unknown")?;
                let (mut parts, mut ends, mut end) = (Vec::new(), Vec::new(), 0usize);
                for _ in 0..count {
                    let part = Placed {
                        offset: self.word()? as isize,
                        piece: self.piece(depth + 1)?,
                    };
                    end = end.saturating_add(part.piece.size());
                    parts.push(part);
                    ends.push(end);
                }
                Shape::Sequence { parts, ends }
            }
        })
    }
}
