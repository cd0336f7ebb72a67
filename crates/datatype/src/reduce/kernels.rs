//! The loops of the predefined reductions.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::number::{Arithmetic, Ordered, Truth};

use crate::simd::vectorized;

/// Sets `out[i] = a[i] op b[i]`, given `(a, b, out, count)`.
///
/// # Safety
/// Each pointer has `count` elements, aligned or not. `out` is `a` or `b`, or overlaps neither.
pub(super) type Kernel = unsafe fn(*const u8, *const u8, *mut u8, usize);

pub(super) trait Operation<T> {
    fn of(a: T, b: T) -> T;
}

macro_rules! operations {
    ($($name:ident<$bound:path>: |$a:ident, $b:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $bound> Operation<T> for $name {
            #[inline(always)]
            fn of($a: T, $b: T) -> T { $result }
        }
    )*};
}

operations! {
    Max<Ordered>: |a, b| if b.less(a) { a } else { b };
    Min<Ordered>: |a, b| if a.less(b) { a } else { b };
    Sum<Arithmetic>: |a, b| a.add(b);
    Prod<Arithmetic>: |a, b| a.mul(b);
    Land<Truth>: |a, b| T::from_bool(a.is_true() & b.is_true());
    Lor<Truth>: |a, b| T::from_bool(a.is_true() | b.is_true());
    Lxor<Truth>: |a, b| T::from_bool(a.is_true() ^ b.is_true());
    Band<std::ops::BitAnd<Output = T>>: |a, b| a & b;
    Bor<std::ops::BitOr<Output = T>>: |a, b| a | b;
    Bxor<std::ops::BitXor<Output = T>>: |a, b| a ^ b;
}

/// A [`Kernel`] that takes one element at a time.
pub(super) unsafe fn scalar<T, O: Operation<T>>(
    a: *const u8,
    b: *const u8,
    out: *mut u8,
    count: usize,
) {
    for i in 0..count {
        // SAFETY: element `i` exists in all three.
        unsafe { element::<T, O>(a.cast(), b.cast(), out.cast(), i) };
    }
}

/// # Safety
/// As for a [`Kernel`] of more than `i` elements.
#[inline(always)]
unsafe fn element<T, O: Operation<T>>(a: *const T, b: *const T, out: *mut T, i: usize) {
    // SAFETY: passed on from the caller.
    unsafe {
        out.add(i)
            .write_unaligned(O::of(a.add(i).read_unaligned(), b.add(i).read_unaligned()))
    }
}

/// A [`Kernel`] built for each SIMD level.
pub(super) unsafe fn vector<T, O: Operation<T>>(
    a: *const u8,
    b: *const u8,
    out: *mut u8,
    count: usize,
) {
    let (a, b, out) = (a.cast(), b.cast(), out.cast());
    // SAFETY: passed on from the caller.
    unsafe {
        match count {
            1 => element::<T, O>(a, b, out, 0),
            _ => vectorized(
                #[inline(always)]
                move || elements::<T, O>(a, b, out, count),
            ),
        }
    }
}

/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
unsafe fn elements<T, O: Operation<T>>(a: *const T, b: *const T, out: *mut T, count: usize) {
    // The compiler guards a vector loop with a test for overlap, which an operand that is also
    // the result would fail. Naming it `out` in a loop of its own removes that test.
    // SAFETY: every index is below `count`.
    unsafe {
        if std::ptr::eq(out, b) {
            (0..count).for_each(|i| element::<T, O>(a, out, out, i));
        } else if std::ptr::eq(out, a) {
            (0..count).for_each(|i| element::<T, O>(out, b, out, i));
        } else {
            (0..count).for_each(|i| element::<T, O>(a, b, out, i));
        }
    }
}

/// A [`Kernel`] for `f16`, which computes in `f32` and converts many elements at a time. `f32` has
/// enough digits that rounding twice gives the result of rounding once.
pub(super) unsafe fn halves<O: Operation<f32>>(
    a: *const u8,
    b: *const u8,
    out: *mut u8,
    count: usize,
) {
    const BATCH: usize = 128;
    let (mut narrow, mut wide) = ([f16::ZERO; BATCH], [[0f32; BATCH]; 2]);
    for first in (0..count).step_by(BATCH) {
        let (len, start) = (BATCH.min(count - first), first * size_of::<f16>());
        let narrow = &mut narrow[..len];
        // SAFETY: the batch exists in all three, and fits the arrays here.
        unsafe {
            for (operand, wide) in [a, b].into_iter().zip(&mut wide) {
                operand
                    .add(start)
                    .copy_to(narrow.as_mut_ptr().cast(), size_of_val(narrow));
                narrow.convert_to_f32_slice(&mut wide[..len]);
            }
            let [left, right] = wide.each_mut().map(|wide| wide.as_mut_ptr().cast());
            vector::<f32, O>(left, right, right, len);
            narrow.convert_from_f32_slice(&wide[1][..len]);
            out.add(start)
                .copy_from(narrow.as_ptr().cast(), size_of_val(narrow));
        }
    }
}

/// A value and an index with no padding between or after them.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Pair<V, I>(V, I);

/// `MPI_MAXLOC` or `MPI_MINLOC`. Of equal values, the lower index wins (MPI 5.0, 6.9.4).
pub(super) struct Loc<const MAX: bool>;

impl<V: Ordered, I: Ordered, const MAX: bool> Operation<Pair<V, I>> for Loc<MAX> {
    #[inline(always)]
    fn of(Pair(a, i): Pair<V, I>, Pair(b, j): Pair<V, I>) -> Pair<V, I> {
        let (better, worse) = if MAX {
            (b.less(a), a.less(b))
        } else {
            (a.less(b), b.less(a))
        };
        let left = better | (!worse & i.less(j));
        Pair(if left { a } else { b }, if left { i } else { j })
    }
}

/// A [`Kernel`] for C structs of a value and an `int` that have padding, which it leaves alone.
pub(super) unsafe fn padded_pairs<V: Ordered, const MAX: bool>(
    a: *const u8,
    b: *const u8,
    out: *mut u8,
    count: usize,
) {
    let index_offset = size_of::<V>().max(size_of::<i32>());
    for start in (0..count).map(|i| i * 2 * index_offset) {
        // SAFETY: the members of an element below `count` exist in all three.
        unsafe {
            let read = |pairs: *const u8| {
                let index = pairs.add(start + index_offset).cast::<i32>();
                Pair(
                    pairs.add(start).cast::<V>().read_unaligned(),
                    index.read_unaligned(),
                )
            };
            let Pair(value, index) = Loc::<MAX>::of(read(a), read(b));
            out.add(start).cast::<V>().write_unaligned(value);
            out.add(start + index_offset)
                .cast::<i32>()
                .write_unaligned(index);
        }
    }
}

/// A [`Kernel`] whose result is the left operand, or else the right one.
pub(super) unsafe fn select<const SIZE: usize, const LEFT: bool>(
    a: *const u8,
    b: *const u8,
    out: *mut u8,
    count: usize,
) {
    let chosen = if LEFT { a } else { b };
    if !std::ptr::eq(out, chosen) {
        // SAFETY: both have `count` elements, and they are distinct so they do not overlap.
        unsafe { out.copy_from_nonoverlapping(chosen, count * SIZE) };
    }
}
