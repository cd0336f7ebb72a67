//! The AVX-512 kernel for short runs that lie close together: structs, small strides, dense lists.
//!
//! Memory is covered by windows of 64 bytes, each with a mask of the bytes that are data. Packing
//! a window is a masked load and a compress, however many runs it holds, and unpacking is the
//! reverse. Masked-off bytes are never written and cannot fault.

use std::arch::x86_64::*;

use super::Sides;
use crate::layout::{Node, Piece, Shape};
use crate::{Runs, SimdLevel, simd_level};

const WIDTH: usize = 64;
/// A window costs about as much as this many plain moves of a fixed width.
const MOVES_PER_WINDOW: usize = 3;
/// Runs that are longer than this on average are better copied one by one.
const LONGEST_MEAN_RUN: usize = 256;
/// A repeat is unrolled to a period of at most this many runs, and about this many bytes.
const PERIOD_RUNS: usize = 64;
const PERIOD_BYTES: usize = 512;

#[derive(Clone, Copy, Debug)]
struct Window {
    mask: u64,
    offset: i32,
    /// Where its bytes start among the packed bytes of the period.
    start: u32,
}

/// The windows of a node, or of one period of a repeat.
#[derive(Debug)]
pub(crate) struct Windows {
    list: Vec<Window>,
    /// The packed bytes of the period, and the distance to the next one in memory.
    size: usize,
    stride: isize,
}

impl Node {
    /// The node's windows, if they are the best way to move it. They are found on first use,
    /// because most nodes are only ever moved as part of their parent.
    #[inline]
    pub(super) fn windows(&self) -> Option<&Windows> {
        if simd_level() != SimdLevel::Avx512 {
            return None;
        }
        self.windows.get_or_init(|| Windows::plan(self)).as_ref()
    }
}

impl Windows {
    fn plan(node: &Node) -> Option<Self> {
        if node.size / node.runs > LONGEST_MEAN_RUN {
            return None;
        }
        match &node.shape {
            Shape::Repeat {
                count,
                stride,
                item,
            } if item.runs() <= PERIOD_RUNS => Self::of_repeat(*count, *stride, item),
            &Shape::Scatter {
                ref offsets,
                item: Piece::Run(len),
            } => {
                let most = offsets.len() / MOVES_PER_WINDOW;
                let runs = offsets.iter().map(|&offset| (offset as isize, len));
                (node.span.len() / WIDTH <= 2 * most).then(|| Self::cover(runs, 0, most))?
            }
            Shape::Runs { offsets, ends } => {
                let starts = std::iter::once(&0).chain(ends);
                let lens = ends
                    .iter()
                    .zip(starts)
                    .map(|(end, start)| (end - start) as usize);
                Self::cover(
                    offsets.iter().map(|&offset| offset as isize).zip(lens),
                    0,
                    usize::MAX,
                )
            }
            _ => None,
        }
    }

    fn of_repeat(count: usize, stride: isize, item: &Piece) -> Option<Self> {
        let distance = stride.unsigned_abs().max(1);
        // A period that is a whole number of windows wastes none at its end.
        let aligned = WIDTH >> distance.trailing_zeros().min(WIDTH.ilog2());
        let items = aligned
            .min(PERIOD_BYTES / distance)
            .min(PERIOD_RUNS / item.runs())
            .clamp(1, count);
        let has_own_loop = match item {
            Piece::Run(_) if distance > WIDTH / 2 => return None,
            Piece::Run(_) => true,
            Piece::Node(node) => matches!(
                node.shape,
                Shape::Repeat {
                    item: Piece::Run(_),
                    ..
                }
            ),
        };
        let moves = items
            * item.runs()
            * if (item.size() / item.runs()).is_power_of_two() {
                1
            } else {
                2
            };
        let most = if has_own_loop {
            moves / MOVES_PER_WINDOW
        } else {
            usize::MAX
        };
        let runs =
            (0..items as isize).flat_map(|i| Runs::new(item.borrow(), i * stride, 0..item.size()));
        Self::cover(
            runs.map(|run| (run.address, run.len)),
            stride * items as isize,
            most,
        )
    }

    /// Covers runs, given as offset and length, unless that takes more than `most` windows.
    fn cover(
        runs: impl Iterator<Item = (isize, usize)>,
        stride: isize,
        most: usize,
    ) -> Option<Self> {
        let mut list: Vec<Window> = Vec::with_capacity(runs.size_hint().0.min(most));
        let (mut size, mut last_end) = (0, isize::MAX);
        for (mut offset, mut len) in runs {
            while len > 0 {
                // Compression keeps the order of bytes, so a run that steps back needs a new window.
                let open = list.last().filter(|_| offset >= last_end);
                let lane = open.map_or(WIDTH, |window| offset.abs_diff(window.offset as isize));
                // A run is not split if it can have a window to itself.
                let fits = lane < WIDTH && (lane + len <= WIDTH || stride != 0);
                if !fits {
                    if list.len() == most {
                        return None;
                    }
                    list.push(Window {
                        mask: 0,
                        offset: offset.try_into().ok()?,
                        start: size.try_into().ok()?,
                    });
                }
                let lane = if fits { lane } else { 0 };
                let taken = len.min(WIDTH - lane);
                list.last_mut()?.mask |= u64::MAX >> (WIDTH - taken) << lane;
                (offset, len, size) = (offset + taken as isize, len - taken, size + taken);
                last_end = offset;
            }
        }
        Some(Self { list, size, stride })
    }

    /// # Safety
    /// As for [`super::transfer`] on the node that these windows are of, at the AVX-512 level.
    #[target_feature(enable = "avx512bw,avx512vbmi2,bmi2,popcnt")]
    pub(super) unsafe fn transfer<const PACK: bool>(&self, at: Sides, offset: usize, len: usize) {
        let Sides {
            mut memory,
            mut packed,
        } = at;
        let end = packed.wrapping_add(len);
        let (mut index, mut skip) = (0, 0);
        if offset > 0 {
            let position = offset % self.size;
            memory = memory.wrapping_offset((offset / self.size) as isize * self.stride);
            index = self
                .list
                .partition_point(|window| window.start as usize <= position)
                - 1;
            skip = position - self.list[index].start as usize;
        }
        let mut windows = self.list[index..].iter();
        let mut next = || loop {
            match windows.next() {
                Some(window) => {
                    return (memory.wrapping_offset(window.offset as isize), window.mask);
                }
                None => (windows, memory) = (self.list.iter(), memory.wrapping_offset(self.stride)),
            }
        };
        // SAFETY: the masks select bytes of the range, and `packed` stays below `end`.
        unsafe {
            if skip > 0 {
                let (memory, mask) = next();
                packed = move_some::<PACK>(memory, _pdep_u64(u64::MAX << skip, mask), packed, len);
            }
            while packed.wrapping_add(WIDTH) <= end {
                let (memory, mask) = next();
                packed = move_all::<PACK>(memory, mask, packed);
            }
            while packed < end {
                let (memory, mask) = next();
                packed = move_some::<PACK>(memory, mask, packed, end.offset_from_unsigned(packed));
            }
        }
    }

    /// Moves the whole node, of `size` packed bytes, from each of `offsets`.
    ///
    /// # Safety
    /// As for [`Self::transfer`], for each copy.
    #[target_feature(enable = "avx512bw,avx512vbmi2,bmi2,popcnt")]
    pub(super) unsafe fn transfer_each<const PACK: bool>(
        &self,
        at: Sides,
        size: usize,
        offsets: &[i32],
    ) {
        // A repeat may end inside a period, and the last copies have no room for whole registers.
        let roomy = if self.size == size {
            offsets.len().saturating_sub(WIDTH.div_ceil(size))
        } else {
            0
        };
        let mut packed = at.packed;
        // SAFETY: passed on from the caller, with `WIDTH` bytes to spare in the first loop.
        unsafe {
            for &offset in &offsets[..roomy] {
                for window in &self.list {
                    let memory = at
                        .memory
                        .wrapping_offset(offset as isize + window.offset as isize);
                    packed = move_all::<PACK>(memory, window.mask, packed);
                }
            }
            for &offset in &offsets[roomy..] {
                self.transfer::<PACK>(
                    Sides {
                        memory: at.memory.wrapping_offset(offset as isize),
                        packed,
                    },
                    0,
                    size,
                );
                packed = packed.add(size);
            }
        }
    }
}

/// Moves the bytes of `mask` and returns the end of their packed form.
///
/// # Safety
/// Those bytes of `memory` are valid, and so are `WIDTH` at `packed`, which packing overwrites.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
unsafe fn move_all<const PACK: bool>(memory: *mut u8, mask: u64, packed: *mut u8) -> *mut u8 {
    // SAFETY: passed on from the caller.
    unsafe {
        if PACK {
            let bytes = _mm512_maskz_loadu_epi8(mask, memory.cast());
            _mm512_storeu_si512(packed.cast(), _mm512_maskz_compress_epi8(mask, bytes));
        } else {
            let bytes = _mm512_maskz_expand_epi8(mask, _mm512_loadu_si512(packed.cast()));
            _mm512_mask_storeu_epi8(memory.cast(), mask, bytes);
        }
        packed.add(mask.count_ones() as usize)
    }
}

/// As [`move_all`], but for at most `limit` bytes, and touching no others at `packed`.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,bmi2,popcnt")]
unsafe fn move_some<const PACK: bool>(
    memory: *mut u8,
    mask: u64,
    packed: *mut u8,
    limit: usize,
) -> *mut u8 {
    let count = limit.min(mask.count_ones() as usize);
    let dense = _bzhi_u64(u64::MAX, count as u32);
    let mask = _pdep_u64(dense, mask);
    // SAFETY: passed on from the caller.
    unsafe {
        if PACK {
            let bytes = _mm512_maskz_loadu_epi8(mask, memory.cast());
            _mm512_mask_storeu_epi8(
                packed.cast(),
                dense,
                _mm512_maskz_compress_epi8(mask, bytes),
            );
        } else {
            let bytes =
                _mm512_maskz_expand_epi8(mask, _mm512_maskz_loadu_epi8(dense, packed.cast()));
            _mm512_mask_storeu_epi8(memory.cast(), mask, bytes);
        }
        packed.add(count)
    }
}
