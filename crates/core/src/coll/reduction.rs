//! An operation applied to packed elements, so that no algorithm has to know a type's layout.

use weft_datatype::{Basic, Buffer, Builtin, Datatype, Reducer};

use super::scratch::Memory;
use super::span::{Pieces, Span};
use crate::Result;

/// Elements with gaps are laid out in batches of about this many bytes, which fit the L1 cache.
const BATCH_BYTES: usize = 16 << 10;

/// An operation bound to the datatype of a reduction.
pub struct Reduction {
    reducer: Reducer,
    /// The packed size of an element.
    unit: usize,
    /// `None` where packed elements already lie as the operation expects them.
    bench: Option<Box<Bench>>,
}

impl Reduction {
    #[inline(always)]
    pub fn new(reducer: Reducer) -> Result<Self> {
        let datatype = reducer.datatype();
        let unit = datatype.size();
        let dense =
            datatype.is_contiguous() && (datatype.as_basic().is_some() || datatype.true_lb() == 0);
        let bench = if dense || unit == 0 {
            None
        } else {
            Some(Bench::new(datatype)?)
        };
        Ok(Self {
            reducer,
            unit,
            bench,
        })
    }

    /// The maximum of unsigned 64-bit integers, with which ranks agree on things.
    pub(super) fn largest_u64() -> Self {
        let reducer = Builtin::Max
            .bind_packed(Basic::Uint64)
            .expect("integers have a maximum");
        Self {
            reducer,
            unit: size_of::<u64>(),
            bench: None,
        }
    }

    #[inline]
    pub(super) fn commutes(&self) -> bool {
        self.reducer.commutes()
    }

    #[inline]
    pub(super) fn unit(&self) -> usize {
        self.unit
    }

    /// The most bytes up to `limit` that are whole elements, and at least one element.
    #[inline]
    pub(super) fn whole_elements(&self, limit: usize) -> usize {
        match self.unit {
            unit if unit.is_power_of_two() => (limit & !(unit - 1)).max(unit),
            unit => (limit / unit).max(1) * unit,
        }
    }

    /// `out = left op right`, where `left` comes from the lower ranks and `out` may be either.
    #[inline]
    pub(super) fn combine(&self, left: Span, right: Span, out: Span) {
        assert!(left.len == out.len && right.len == out.len);
        match &self.bench {
            // SAFETY: the three spans are valid, equally long and laid out as the type says.
            None => unsafe {
                self.reducer
                    .combine(left.start, right.start, out.start, out.len / self.unit)
            },
            Some(bench) => self.combine_laid_out(bench, left, right, out),
        }
    }

    fn combine_laid_out(&self, bench: &Bench, left: Span, right: Span, out: Span) {
        let [(left_base, left_batch), (right_base, right_batch)] = &bench.operands;
        for piece in Pieces::new(0..out.len, left_batch.len()) {
            left.slice(piece.clone()).unpack(left_batch, 0);
            right.slice(piece.clone()).unpack(right_batch, 0);
            // SAFETY: both operands were just laid out with that many elements.
            unsafe {
                self.reducer
                    .apply(*left_base, *right_base, piece.len() / self.unit)
            };
            out.slice(piece).pack(right_batch, 0);
        }
    }
}

/// Room to lay out a batch of each operand as the datatype describes.
struct Bench {
    operands: [(*mut u8, Buffer); 2],
    _memory: Memory,
}

impl Bench {
    const ALIGNMENT: usize = 64;

    fn new(datatype: &Datatype) -> Result<Box<Self>> {
        let (extent, true_extent) = (datatype.extent(), datatype.true_extent().unsigned_abs());
        // Elements that may overlap are taken one at a time.
        let count = match usize::try_from(extent) {
            Ok(extent) if extent >= true_extent => (BATCH_BYTES / extent).max(1),
            _ => 1,
        };
        // An operation written in C may copy whole structs, with their padding.
        let lowest = datatype.true_lb().min(datatype.lb());
        let highest = (datatype.true_lb() + true_extent as isize).max(datatype.lb() + extent);
        let lowest = lowest & !(Self::ALIGNMENT as isize - 1);
        let len = highest.abs_diff(lowest) + (count - 1) * extent.unsigned_abs();
        let len = len.next_multiple_of(Self::ALIGNMENT);

        let mut memory = Memory::new(len.saturating_mul(2))?;
        let first = memory.span().start.wrapping_offset(-lowest);
        let second = first.wrapping_add(len);
        let operands = [
            (first, Buffer::new(first, count, datatype)?),
            (second, Buffer::new(second, count, datatype)?),
        ];
        Ok(Box::new(Self {
            operands,
            _memory: memory,
        }))
    }
}
