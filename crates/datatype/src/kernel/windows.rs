//! The AVX-512 kernel for short runs that lie close together: structs, small strides, dense lists.
//!
//! Memory is covered by windows of 64 bytes, each with a mask of the bytes that are data. Packing
//! a window is a masked load and a compress, however many runs it holds, and unpacking is the
//! reverse. Masked-off bytes are never written and cannot fault.

use std::arch::x86_64::*;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use smallvec::SmallVec;

use super::Sides;
use crate::layout::{Node, Piece, Shape, start_of};
use crate::simd::prefetch;
use crate::{Run, Runs, SimdLevel, simd_level};

const WIDTH: usize = 64;
/// A window costs about as much as this many plain moves of a fixed width.
const MOVES_PER_WINDOW: usize = 3;
/// Planning one period costs less than this many.
const PLANNING_MOVES: u128 = 768;
/// A node that never moves so much at once is planned after this many uses.
const UNPLANNED_USES: u8 = 4;
/// Runs that are longer than this on average are better copied one by one.
const LONGEST_MEAN_RUN: usize = 256;
/// The most runs in one period of a repeat.
const PERIOD_RUNS: usize = 64;
/// A range of at least `COLD_BYTES` prefetches this far ahead among its packed bytes.
const LOOKAHEAD: usize = 1024;
const COLD_BYTES: usize = 8192;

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
    /// The distance in memory that matches `LOOKAHEAD`, or 0 if no single one does.
    lookahead: isize,
}

/// A node's windows. They are planned late, because most nodes are only ever moved as a part of
/// their parent, and many types are used only once.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    windows: OnceLock<Option<Windows>>,
    /// Only a hint of when to plan, so accesses need no order.
    uses: AtomicU8,
}

impl Node {
    /// The node's windows, if they are the best way to move `len` bytes of it.
    #[inline]
    pub(super) fn windows(&self, len: usize) -> Option<&Windows> {
        if simd_level() != SimdLevel::Avx512 {
            return None;
        }
        match self.plan.windows.get() {
            Some(windows) => windows.as_ref(),
            None => self.plan_windows(len),
        }
    }

    #[inline(never)]
    fn plan_windows(&self, len: usize) -> Option<&Windows> {
        // Planning costs a few passes over one period, which for a list is the whole node.
        let many_periods = matches!(self.shape, Shape::Repeat { .. }) || len > self.size;
        let many_runs = len as u128 * self.runs as u128 >= PLANNING_MOVES * self.size as u128;
        let uses = self.plan.uses.load(Relaxed);
        if !(many_periods && many_runs) && uses < UNPLANNED_USES {
            self.plan.uses.store(uses + 1, Relaxed);
            return None;
        }
        self.plan
            .windows
            .get_or_init(|| Windows::plan(self))
            .as_ref()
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
                // A window for each run would fetch more cache lines than plain moves do.
                let most = offsets.len() * 3 / 4;
                let run = |i| (offsets[i] as isize, (ends[i] - start_of(ends, i)) as usize);
                Self::cover((0..offsets.len()).map(run), 0, most)
            }
            _ => None,
        }
    }

    fn of_repeat(count: usize, stride: isize, item: &Piece) -> Option<Self> {
        // The step of the loop that would otherwise move the runs, if they are evenly spaced.
        let step = match item.borrow() {
            Piece::Run(_) => Some(stride),
            Piece::Node(&Node {
                shape:
                    Shape::Repeat {
                        stride,
                        item: Piece::Run(_),
                        ..
                    },
                ..
            }) => Some(stride),
            Piece::Node(_) => None,
        };
        if step.is_some_and(|step| step.unsigned_abs() > WIDTH / 2) {
            return None;
        }
        // A period is as many items as share one window, or else one item.
        let span = item.span();
        let items = match WIDTH.checked_sub(span.len()) {
            Some(room) if span.start == 0 && stride >= span.end => {
                count.min(1 + room / stride as usize)
            }
            _ => 1,
        };
        let moves_per_run = if (item.size() / item.runs()).is_power_of_two() {
            1
        } else {
            2
        };
        let moves = items * item.runs() * moves_per_run;
        let most = step.map_or(usize::MAX, |_| moves / MOVES_PER_WINDOW);
        let own_runs: SmallVec<[Run; 8]> = Runs::new(item.borrow(), 0, 0..item.size()).collect();
        let runs = (0..items as isize).flat_map(|i| {
            own_runs
                .iter()
                .map(move |run| (run.address + i * stride, run.len))
        });
        Self::cover(runs, stride * items as isize, most)
    }

    /// Covers runs, given as offset and length, unless that takes more than `most` windows.
    fn cover(
        mut runs: impl Iterator<Item = (isize, usize)>,
        stride: isize,
        most: usize,
    ) -> Option<Self> {
        let mut list = Vec::with_capacity(runs.size_hint().0.min(most));
        let mut open = Window {
            mask: 0,
            offset: 0,
            start: 0,
        };
        let (mut size, mut last_end) = (0, 0);
        runs.try_for_each(|(mut offset, mut len)| {
            while len > 0 {
                let mut lane = offset.abs_diff(open.offset as isize);
                // Compression keeps the order of bytes, so a step back needs a new window.
                if offset < last_end || lane >= WIDTH {
                    list.push(open);
                    if list.len() >= most {
                        return None;
                    }
                    open = Window {
                        mask: 0,
                        offset: offset.try_into().ok()?,
                        start: size.try_into().ok()?,
                    };
                    lane = 0;
                }
                let taken = len.min(WIDTH - lane);
                open.mask |= u64::MAX >> (WIDTH - taken) << lane;
                (offset, len, size) = (offset + taken as isize, len - taken, size + taken);
                last_end = offset;
            }
            Some(())
        })?;
        list.push(open);
        let is_dense = (open.offset.unsigned_abs() as usize) < 2 * WIDTH * list.len();
        let lookahead = match stride {
            0 if is_dense => open.offset as isize * LOOKAHEAD as isize / size as isize,
            _ => stride.saturating_mul(LOOKAHEAD.div_ceil(size) as isize),
        };
        (list.len() <= most).then_some(Self {
            list,
            size,
            stride,
            lookahead,
        })
    }

    /// # Safety
    /// As for [`super::transfer`] on the node that these windows are of, at the AVX-512 level.
    #[target_feature(enable = "avx512bw,avx512vbmi2,bmi2,popcnt")]
    pub(super) unsafe fn transfer<const PACK: bool>(&self, at: Sides, offset: usize, len: usize) {
        let end = at.packed.wrapping_add(len);
        // Where the current period starts on each side, and the next window in it.
        let (mut period, mut index) = (at, 0);
        // SAFETY: the masks select bytes of the range, and no access passes `end`.
        unsafe {
            if offset > 0 {
                let position = offset % self.size;
                period.memory = at
                    .memory
                    .wrapping_offset((offset / self.size) as isize * self.stride);
                period.packed = at.packed.wrapping_sub(position);
                index = self
                    .list
                    .partition_point(|window| window.start as usize <= position);
                let Window {
                    mask,
                    offset,
                    start,
                } = self.list[index - 1];
                let rest = _pdep_u64(u64::MAX << (position - start as usize), mask);
                let memory = period.memory.wrapping_offset(offset as isize);
                move_some::<PACK>(Sides { memory, ..at }, rest, len);
                if index == self.list.len() {
                    (period, index) = (period.advance(self.stride, self.size), 0);
                }
            }
            if len >= COLD_BYTES {
                self.sweep(&mut period, &mut index, end.sub(LOOKAHEAD), |at, mask| {
                    prefetch(at.memory.wrapping_offset(self.lookahead));
                    prefetch(at.packed.add(LOOKAHEAD));
                    move_all::<PACK>(at, mask);
                });
            }
            self.sweep(
                &mut period,
                &mut index,
                end.wrapping_sub(WIDTH),
                |at, mask| move_all::<PACK>(at, mask),
            );
            self.sweep(&mut period, &mut index, end, |at, mask| {
                move_some::<PACK>(at, mask, end.offset_from_unsigned(at.packed));
            });
        }
    }

    /// Visits windows from `index` in `period` on, while their packed bytes start below `limit`.
    #[inline(always)]
    fn sweep(
        &self,
        period: &mut Sides,
        index: &mut usize,
        limit: *mut u8,
        visit: impl Fn(Sides, u64),
    ) {
        if let ([only], 0) = (&self.list[..], *index) {
            let (mask, stride, size) = (only.mask, self.stride, self.size);
            while period.packed < limit {
                visit(*period, mask);
                *period = period.advance(stride, size);
            }
            return;
        }
        loop {
            while let Some(window) = self.list.get(*index) {
                let at = period.advance(window.offset as isize, window.start as usize);
                if at.packed >= limit {
                    return;
                }
                visit(at, window.mask);
                *index += 1;
            }
            (*period, *index) = (period.advance(self.stride, self.size), 0);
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
        let (offsets, last_offsets) = offsets.split_at(roomy);
        let mut at = at;
        // SAFETY: passed on from the caller, with `WIDTH` bytes to spare before the last loop.
        unsafe {
            if let [only] = self.list[..] {
                for &offset in offsets {
                    prefetch(at.packed.wrapping_add(LOOKAHEAD / 2));
                    move_all::<PACK>(at.advance(offset as isize, 0), only.mask);
                    at = at.advance(0, size);
                }
            } else {
                for &offset in offsets {
                    for window in &self.list {
                        move_all::<PACK>(
                            at.advance(
                                offset as isize + window.offset as isize,
                                window.start as usize,
                            ),
                            window.mask,
                        );
                    }
                    at = at.advance(0, size);
                }
            }
            for &offset in last_offsets {
                self.transfer::<PACK>(at.advance(offset as isize, 0), 0, size);
                at = at.advance(0, size);
            }
        }
    }
}

/// Moves the bytes of `mask`.
///
/// # Safety
/// Those bytes of memory are valid, and so are `WIDTH` packed bytes, which packing overwrites.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2")]
unsafe fn move_all<const PACK: bool>(Sides { memory, packed }: Sides, mask: u64) {
    // SAFETY: passed on from the caller.
    unsafe {
        if PACK {
            let bytes = _mm512_maskz_loadu_epi8(mask, memory.cast());
            _mm512_storeu_si512(packed.cast(), _mm512_maskz_compress_epi8(mask, bytes));
        } else {
            let bytes = _mm512_maskz_expand_epi8(mask, _mm512_loadu_si512(packed.cast()));
            _mm512_mask_storeu_epi8(memory.cast(), mask, bytes);
        }
    }
}

/// As [`move_all`], but for at most `limit` bytes, and touching no other packed bytes.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,bmi2,popcnt")]
unsafe fn move_some<const PACK: bool>(Sides { memory, packed }: Sides, mask: u64, limit: usize) {
    let dense = _bzhi_u64(u64::MAX, limit.min(mask.count_ones() as usize) as u32);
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
    }
}
