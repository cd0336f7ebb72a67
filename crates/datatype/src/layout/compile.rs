//! From a constructor to the normal form.
//!
//! The type's measures were checked when it was made, so the offset of any byte of data fits.
//! Sums on the way to one may not, and wrap.

use super::list::{ListBuilder, scatter};
use super::{Node, Piece, Placed};
use crate::constructor::{Arrangement, Blocks};
use crate::{Basic, Datatype};

pub(crate) fn of_basic(basic: Basic) -> Placed {
    let Some((value, index)) = basic.members() else {
        return Placed {
            offset: 0,
            piece: Piece::Run(basic.size()),
        };
    };
    let mut list = ListBuilder::with_capacity(2);
    list.push_run(0, value.size());
    list.push_run(Basic::index_offset(value, index) as isize, index.size());
    list.finish()
}

/// The arrangement must hold data.
pub(crate) fn compile(arrangement: &Arrangement) -> Placed {
    match *arrangement {
        Arrangement::Same(old) => old.layout().clone(),
        Arrangement::Loops {
            offset,
            ref loops,
            old,
        } => {
            let Placed {
                offset: first_byte,
                piece,
            } = old.layout().clone();
            let wrap = |item, &(count, stride): &(i64, i64)| {
                Node::repeat(count as usize, stride as isize, item)
            };
            Placed {
                offset: first_byte.wrapping_add(offset as isize),
                piece: loops.iter().fold(piece, wrap),
            }
        }
        Arrangement::Listed {
            blocks,
            displacements,
            unit,
            old,
        } => {
            let first_byte = old.layout().offset;
            let place = move |displacement: i64| {
                first_byte.wrapping_add(displacement.wrapping_mul(unit) as isize)
            };
            match blocks {
                Blocks::Varied(blocks) if blocks.iter().any(|&block| block != blocks[0]) => {
                    varied_blocks(blocks, displacements, place, old)
                }
                Blocks::Varied(blocks) => {
                    scatter(displacements, place, block_of(blocks[0], old).piece)
                }
                Blocks::Equal(block) => scatter(displacements, place, block_of(block, old).piece),
            }
        }
        Arrangement::Fields {
            blocks,
            displacements,
            types,
        } => {
            let mut list = ListBuilder::with_capacity(blocks.len());
            for ((&block, &displacement), field) in blocks.iter().zip(displacements).zip(types) {
                if block > 0 && field.size() > 0 {
                    let Placed { offset, piece } = block_of(block, field);
                    list.push(offset.wrapping_add(displacement as isize), piece);
                }
            }
            list.finish()
        }
    }
}

fn block_of(block: i64, old: &Datatype) -> Placed {
    let Placed { offset, piece } = old.layout().clone();
    Placed {
        offset,
        piece: Node::repeat(block as usize, old.extent(), piece),
    }
}

fn varied_blocks(
    blocks: &[i64],
    displacements: &[i64],
    place: impl Fn(i64) -> isize,
    old: &Datatype,
) -> Placed {
    let mut list = ListBuilder::with_capacity(blocks.len());
    let filled = blocks
        .iter()
        .zip(displacements)
        .filter(|(block, _)| **block > 0);
    match old.layout().piece {
        Piece::Run(len) if len as isize == old.extent() => {
            filled.for_each(|(&block, &at)| list.push_run(place(at), block as usize * len));
        }
        _ => filled.for_each(|(&block, &at)| list.push(place(at), block_of(block, old).piece)),
    }
    list.finish()
}
