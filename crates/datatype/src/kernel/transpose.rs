//! Grids whose outer loop takes the shorter steps in memory, such as the columns of a matrix.
//!
//! In packing order each cache line would be fetched once for every column in it. These kernels
//! work in tiles instead, and transpose whole tiles in registers where the blocks are adjacent.

use super::moves::{Axis, Grid};

/// Bytes along each side of a panel: the part of the matrix that is finished before the next.
const PANEL_BYTES: usize = 256;

/// # Safety
/// As for [`Grid::copy`].
pub(super) unsafe fn copy(mut grid: Grid) {
    // Make the inner loop the one along which the destination is dense.
    if grid.inner.to.unsigned_abs() > grid.outer.to.unsigned_abs() {
        (grid.inner, grid.outer) = (grid.outer, grid.inner);
    }
    // SAFETY: passed on from the caller.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if registers::copy(&grid) {
            return;
        }
        copy_panels(&grid);
    }
}

impl Grid {
    /// The blocks with these ranges of inner and outer indices.
    #[inline(always)]
    fn part(&self, inner: std::ops::Range<usize>, outer: std::ops::Range<usize>) -> Self {
        let (i, o) = (inner.start as isize, outer.start as isize);
        Self {
            to: self
                .to
                .wrapping_offset(i * self.inner.to + o * self.outer.to),
            from: self
                .from
                .wrapping_offset(i * self.inner.from + o * self.outer.from),
            width: self.width,
            inner: Axis {
                count: inner.len(),
                ..self.inner
            },
            outer: Axis {
                count: outer.len(),
                ..self.outer
            },
        }
    }
}

/// # Safety
/// As for [`Grid::copy`].
unsafe fn copy_panels(grid: &Grid) {
    let (inner, outer) = (grid.inner.count, grid.outer.count);
    let side = (PANEL_BYTES / grid.width).clamp(8, 32);
    // A thin matrix gets long panels, to keep their number down.
    let length = (side * side / inner.clamp(1, side)).max(side);
    let height = (side * side / outer.clamp(1, side)).max(side);
    for o in (0..outer).step_by(length) {
        for i in (0..inner).step_by(height) {
            let mut panel = grid.part(i..inner.min(i + height), o..outer.min(o + length));
            if panel.inner.count < panel.outer.count / 4 {
                (panel.inner, panel.outer) = (panel.outer, panel.inner);
            }
            // SAFETY: the panel is a part of the grid.
            unsafe { panel.copy() };
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::x86_64::*;

    use super::{Grid, PANEL_BYTES, copy_panels};
    use crate::{SimdLevel, simd_level};

    /// Copies the grid and returns true if it is a true transposition that a kernel here fits.
    ///
    /// # Safety
    /// As for [`Grid::copy`].
    pub(super) unsafe fn copy(grid: &Grid) -> bool {
        let width = grid.width as isize;
        if grid.inner.to != width || grid.outer.from != width {
            return false;
        }
        let side_bytes = grid.inner.count.min(grid.outer.count) * grid.width;
        // SAFETY: passed on from the caller, and the processor supports the level.
        unsafe {
            match (simd_level(), width, side_bytes) {
                (SimdLevel::Avx512, 4, 64..) => avx512::<16>(grid),
                (SimdLevel::Avx512, 8, 64..) => avx512::<8>(grid),
                (SimdLevel::Avx512, 16, 64..) => avx512::<4>(grid),
                (SimdLevel::Portable, ..) => return false,
                (_, 4, 32..) => avx2::<8>(grid),
                (_, 8, 32..) => avx2::<4>(grid),
                (_, 16, 32..) => avx2::<2>(grid),
                _ => return false,
            }
        }
        true
    }

    #[target_feature(enable = "avx512f")]
    unsafe fn avx512<const N: usize>(grid: &Grid) {
        // SAFETY: passed on from the caller.
        unsafe { copy_tiles::<__m512i, N>(grid) }
    }

    #[target_feature(enable = "avx2")]
    unsafe fn avx2<const N: usize>(grid: &Grid) {
        // SAFETY: passed on from the caller.
        unsafe { copy_tiles::<__m256i, N>(grid) }
    }

    trait Register: Copy {
        /// Interleaves the `N` blocks of `a` with those of `b`: the first half, then the second.
        ///
        /// # Safety
        /// The processor has such registers.
        unsafe fn zip<const N: usize>(a: Self, b: Self) -> [Self; 2];
    }

    impl Register for __m512i {
        #[inline(always)]
        unsafe fn zip<const N: usize>(a: Self, b: Self) -> [Self; 2] {
            let words = 16 / N;
            let source = |i: usize| (i / words / 2 * words + i % words + i / words % 2 * 16) as u32;
            // SAFETY: sixteen words are one register, which the caller says exists.
            unsafe {
                let low: Self = std::mem::transmute(std::array::from_fn::<u32, 16, _>(source));
                let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
                [
                    _mm512_permutex2var_epi32(a, low, b),
                    _mm512_permutex2var_epi32(a, high, b),
                ]
            }
        }
    }

    impl Register for __m256i {
        #[inline(always)]
        unsafe fn zip<const N: usize>(a: Self, b: Self) -> [Self; 2] {
            // SAFETY: the caller says that the processor has AVX2.
            unsafe {
                let (low, high) = match N {
                    8 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                    4 => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
                    _ => (a, b),
                };
                [
                    _mm256_permute2x128_si256::<0x20>(low, high),
                    _mm256_permute2x128_si256::<0x31>(low, high),
                ]
            }
        }
    }

    /// # Safety
    /// As for [`copy`]. `N` blocks fill a register, and neither loop is shorter than `N`.
    #[inline(always)]
    unsafe fn copy_tiles<R: Register, const N: usize>(grid: &Grid) {
        let (inner, outer) = (grid.inner.count / N * N, grid.outer.count / N * N);
        let side = PANEL_BYTES / size_of::<R>() * N;
        // SAFETY: the tiles and the two edges make up the grid.
        unsafe {
            for panel in (0..outer).step_by(side) {
                for i in (0..inner).step_by(N) {
                    for o in (panel..outer.min(panel + side)).step_by(N) {
                        copy_tile::<R, N>(&grid.part(i..i + N, o..o + N));
                    }
                }
            }
            copy_panels(&grid.part(inner..grid.inner.count, 0..outer));
            copy_panels(&grid.part(0..grid.inner.count, outer..grid.outer.count));
        }
    }

    /// A perfect shuffle, done log2(N) times, transposes N by N blocks.
    #[inline(always)]
    unsafe fn copy_tile<R: Register, const N: usize>(tile: &Grid) {
        // SAFETY: the tile is `N` whole registers on each side.
        unsafe {
            let mut rows = [tile.from.cast::<R>().read_unaligned(); N];
            for (i, row) in rows.iter_mut().enumerate() {
                *row = tile
                    .from
                    .offset(i as isize * tile.inner.from)
                    .cast::<R>()
                    .read_unaligned();
            }
            for _ in 0..N.ilog2() {
                let before = rows;
                for i in 0..N / 2 {
                    [rows[2 * i], rows[2 * i + 1]] = R::zip::<N>(before[i], before[i + N / 2]);
                }
            }
            for (i, row) in rows.into_iter().enumerate() {
                tile.to
                    .offset(i as isize * tile.outer.to)
                    .cast::<R>()
                    .write_unaligned(row);
            }
        }
    }
}
