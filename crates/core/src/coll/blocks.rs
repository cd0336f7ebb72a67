//! How a buffer is divided among ranks.

use std::ops::Range;

use smallvec::SmallVec;
use weft_datatype::Buffer;

use super::scratch::{Pool, Scratch};
use super::span::Span;
use crate::Result;

/// One typed buffer for each rank, or for each neighbour.
pub enum Blocks {
    /// Block `i` is `first` moved by `i * stride` bytes.
    Even {
        first: Buffer,
        stride: isize,
    },
    Listed(Vec<Buffer>),
    Counted(Counted),
}

/// Contiguous blocks that the program's own arrays describe, so that nothing is listed.
pub struct Counted {
    start: *const u8,
    element: usize,
    counts: *const [i32],
    displacements: *const i32,
}

impl Counted {
    /// Block `i` is `counts[i]` elements of `element` bytes, `displacements[i]` elements from
    /// `start`. None if a count is negative, or a length might overflow.
    ///
    /// # Safety
    /// Both arrays outlive the result, unchanged.
    #[inline(always)]
    pub unsafe fn new(
        start: *const u8,
        element: usize,
        counts: &[i32],
        displacements: &[i32],
    ) -> Option<Self> {
        let is_valid = element <= usize::from(u16::MAX)
            && counts.len() == displacements.len()
            && counts.iter().all(|&count| count >= 0);
        is_valid.then_some(Self {
            start,
            element,
            counts,
            displacements: displacements.as_ptr(),
        })
    }

    #[inline(always)]
    fn counts(&self) -> &[i32] {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.counts }
    }

    #[inline(always)]
    fn lens(&self) -> impl ExactSizeIterator<Item = usize> {
        self.counts()
            .iter()
            .map(|&count| count as usize * self.element)
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Buffer {
        let len = self.counts()[index] as usize * self.element;
        // SAFETY: the promise made to `new`; there are as many displacements as counts.
        let displacement = unsafe { *self.displacements.add(index) } as isize;
        Buffer::bytes(
            self.start
                .wrapping_offset(displacement * self.element as isize),
            len,
        )
    }
}

impl Blocks {
    /// The same buffer for everyone.
    #[inline(always)]
    pub fn repeat(buffer: &Buffer) -> Self {
        Self::Even {
            first: buffer.clone(),
            stride: 0,
        }
    }

    /// Blocks of `len` bytes, back to back from `start`.
    pub fn bytes(start: *const u8, len: usize) -> Self {
        Self::Even {
            first: Buffer::bytes(start, len),
            stride: len as isize,
        }
    }

    /// The first `count` parts of `span`.
    pub(super) fn parts(span: Span, partition: &Partition, count: u32) -> Self {
        let part = |index| span.slice(partition.part(index)).buffer();
        Self::Listed((0..count).map(part).collect())
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Buffer {
        match self {
            Self::Even { first, stride } => {
                first.clone().shifted(stride.wrapping_mul(index as isize))
            }
            Self::Listed(blocks) => blocks[index as usize].clone(),
            Self::Counted(blocks) => blocks.get(index as usize),
        }
    }

    #[inline(always)]
    pub(super) fn len_of(&self, index: u32) -> usize {
        match self {
            Self::Even { first, .. } => first.len(),
            Self::Listed(blocks) => blocks[index as usize].len(),
            Self::Counted(blocks) => blocks.get(index as usize).len(),
        }
    }

    #[inline(always)]
    pub(super) fn longest(&self) -> usize {
        match self {
            Self::Even { first, .. } => first.len(),
            Self::Listed(blocks) => blocks.iter().map(Buffer::len).max().unwrap_or(0),
            Self::Counted(blocks) => blocks.lens().max().unwrap_or(0),
        }
    }

    #[inline(always)]
    pub(super) fn mean_len(&self) -> usize {
        match self {
            Self::Even { first, .. } => first.len(),
            Self::Listed(blocks) => blocks.iter().map(Buffer::len).sum::<usize>() / blocks.len(),
            Self::Counted(blocks) => blocks.lens().sum::<usize>() / blocks.lens().len(),
        }
    }

    /// Where the blocks lie once they are packed back to back.
    pub(super) fn partition(&self) -> Partition {
        match self {
            Self::Even { first, .. } => Partition::equal(first.len()),
            Self::Listed(blocks) => Partition::listed(blocks.iter().map(Buffer::len)),
            Self::Counted(blocks) => Partition::listed(blocks.lens()),
        }
    }

    /// Room for `count` blocks packed back to back: their own memory if they lie like that.
    pub(super) fn room<'a>(&self, count: u32, pool: &'a Pool) -> Result<Scratch<'a>> {
        let partition = self.partition();
        let total = partition.offset(count);
        let in_place = self.get(0).contiguous().filter(|start| match self {
            Self::Even { first, stride } => first.len() as isize == *stride,
            _ => (0..count).all(|index| {
                self.get(index).contiguous() == Some(start.wrapping_add(partition.offset(index)))
            }),
        });
        match in_place {
            Some(start) => Ok(Scratch::borrowed(Span::new(start, total))),
            None => pool.take(total),
        }
    }

    /// [`Self::room`], with the blocks in it.
    pub(super) fn packed<'a>(&self, count: u32, pool: &'a Pool) -> Result<Scratch<'a>> {
        let room = self.room(count, pool)?;
        if room.is_temporary() {
            let partition = self.partition();
            (0..count).for_each(|index| {
                room.span
                    .slice(partition.part(index))
                    .pack(&self.get(index), 0)
            });
        }
        Ok(room)
    }

    /// Brings what was written in [`Self::room`] to the blocks.
    pub(super) fn write_back(&self, count: u32, room: &Scratch) {
        if room.is_temporary() {
            let partition = self.partition();
            for index in 0..count {
                room.span
                    .slice(partition.part(index))
                    .unpack(&self.get(index), 0);
            }
        }
    }
}

/// Packed bytes cut into consecutive parts.
pub struct Partition(Cuts);

enum Cuts {
    /// The first `longer` parts have `unit` bytes more than `each`.
    Balanced {
        each: usize,
        longer: usize,
        unit: usize,
    },
    /// Where each part starts, and where the last one ends.
    Listed(SmallVec<[usize; 9]>),
}

impl Partition {
    #[inline(always)]
    pub fn equal(each: usize) -> Self {
        Self(Cuts::Balanced {
            each,
            longer: 0,
            unit: 0,
        })
    }

    pub fn listed(lens: impl IntoIterator<Item = usize>) -> Self {
        let ends = lens.into_iter().scan(0, |end: &mut usize, len| {
            *end = end.saturating_add(len);
            Some(*end)
        });
        Self(Cuts::Listed(std::iter::once(0).chain(ends).collect()))
    }

    /// Shares out `total` bytes as evenly as elements of `unit` bytes allow.
    pub(super) fn balanced(total: usize, unit: usize, parts: u32) -> Self {
        let (elements, parts) = (total / unit, parts as usize);
        Self(Cuts::Balanced {
            each: elements / parts * unit,
            longer: elements % parts,
            unit,
        })
    }

    #[inline(always)]
    pub fn offset(&self, index: u32) -> usize {
        let index = index as usize;
        match &self.0 {
            Cuts::Balanced { each, longer, unit } => index * each + index.min(*longer) * unit,
            Cuts::Listed(offsets) => offsets[index],
        }
    }

    #[inline(always)]
    pub(super) fn part(&self, index: u32) -> Range<usize> {
        self.parts(index..index + 1)
    }

    #[inline(always)]
    pub(super) fn parts(&self, indices: Range<u32>) -> Range<usize> {
        self.offset(indices.start)..self.offset(indices.end)
    }

    #[inline(always)]
    pub(super) fn longest(&self) -> usize {
        match &self.0 {
            Cuts::Balanced { .. } => self.offset(1),
            Cuts::Listed(offsets) => offsets
                .windows(2)
                .map(|ends| ends[1] - ends[0])
                .max()
                .unwrap_or(0),
        }
    }
}
