//! Grids whose outer loop takes the shorter steps in memory, such as the columns of a matrix.
//!
//! In packing order each cache line would be fetched once for every column in it. These kernels
//! work in tiles instead, and transpose whole tiles in registers where the blocks are adjacent.

use super::loops::Grid;

/// Bytes along each side of a panel: the part of the matrix that is finished before the next.
const PANEL_BYTES: usize = 256;

/// So few blocks stay cached in any order.
const FEW_BLOCKS: usize = 64;

/// # Safety
/// As for [`Grid::copy`].
pub(super) unsafe fn copy(grid: &Grid) {
    if grid.inner.count * grid.outer.count <= FEW_BLOCKS {
        // SAFETY: passed on from the caller.
        return unsafe { grid.copy() };
    }
    let mut grid = *grid;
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

    use super::Grid;
    use crate::simd::{outgrows, prefetch};
    use crate::{SimdLevel, simd_level};

    /// A matrix of this size fits the first cache with its copy.
    const UNPREFETCHED_BYTES: usize = 16 << 10;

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
        let grid = *grid;
        let Grid { inner, outer, .. } = grid;
        let is_cold = outgrows(inner.count * outer.count * grid.width, UNPREFETCHED_BYTES);
        // The last tile of a row or column steps back to fit, and copies some blocks again.
        let starts =
            |count: usize| (0..count.div_ceil(N)).map(move |tile| (tile * N).min(count - N));
        for o in starts(outer.count) {
            for i in starts(inner.count) {
                if is_cold {
                    // Rows are seldom aligned, and their first line came with the tile before.
                    let last_byte = size_of::<R>() - 1;
                    for row in 0..N {
                        prefetch(grid.block(i + 2 * N + row, o).1.wrapping_add(last_byte));
                        prefetch(grid.block(i + 2 * N, o + row).0.wrapping_add(last_byte));
                    }
                }
                // SAFETY: the tile is a part of the grid.
                unsafe { copy_tile::<R, N>(&grid, i, o) };
            }
        }
    }

    /// A perfect shuffle, done log2(N) times, transposes N by N blocks.
    #[inline(always)]
    unsafe fn copy_tile<R: Register, const N: usize>(grid: &Grid, inner: usize, outer: usize) {
        let source = |row| grid.block(inner + row, outer).1.cast::<R>();
        let destination = |row| grid.block(inner, outer + row).0.cast::<R>();
        // SAFETY: the tile is `N` whole registers on each side.
        unsafe {
            let mut rows = [source(0).read_unaligned(); N];
            for (i, row) in rows.iter_mut().enumerate() {
                *row = source(i).read_unaligned();
            }
            for _ in 0..N.ilog2() {
                let before = rows;
                for i in 0..N / 2 {
                    [rows[2 * i], rows[2 * i + 1]] = R::zip::<N>(before[i], before[i + N / 2]);
                }
            }
            for (i, row) in rows.into_iter().enumerate() {
                destination(i).write_unaligned(row);
            }
        }
    }
}
