//! Arithmetic as reductions define it: integers wrap, and every result has one bit pattern.

use half::{bf16, f16};

use crate::wide_float::{self as wide, LongDouble, Quad};

pub(super) trait Arithmetic: Copy {
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
}

pub(super) trait Ordered: Copy {
    /// False if either is a NaN.
    fn less(self, other: Self) -> bool;
}

pub(super) trait Real: Arithmetic {
    fn sub(self, other: Self) -> Self;
}

pub(super) trait Truth: Copy {
    fn is_true(self) -> bool;
    fn from_bool(value: bool) -> Self;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Arithmetic for $integer {
            #[inline(always)]
            fn add(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn mul(self, other: Self) -> Self { self.wrapping_mul(other) }
        }
        impl Truth for $integer {
            #[inline(always)]
            fn is_true(self) -> bool { self != 0 }
            #[inline(always)]
            fn from_bool(value: bool) -> Self { value.into() }
        }
    )*};
}
integers!(u8, u16, u32, u64, u128);

macro_rules! ordered {
    ($($number:ty),*) => {$(
        impl Ordered for $number {
            #[inline(always)]
            fn less(self, other: Self) -> bool { self < other }
        }
    )*};
}
ordered!(
    i8, i16, i32, i64, i128, u8, u16, u32, u64, f16, bf16, f32, f64
);

/// Given two NaNs the processor keeps its first operand, and the compiler may swap operands in one
/// kernel and not in another. Choosing the left one here makes all kernels agree.
macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Arithmetic for $float {
            #[inline(always)]
            fn add(self, other: Self) -> Self { if self.is_nan() { self } else { self + other } }
            #[inline(always)]
            fn mul(self, other: Self) -> Self { if self.is_nan() { self } else { self * other } }
        }
        impl Real for $float {
            #[inline(always)]
            fn sub(self, other: Self) -> Self { if self.is_nan() { self } else { self - other } }
        }
    )*};
}
floats!(f16, bf16, f32, f64);

macro_rules! wide_float {
    ($float:ty: $add:ident, $sub:ident, $mul:ident, $less:ident) => {
        impl Arithmetic for $float {
            fn add(self, other: Self) -> Self {
                wide::$add(self, other)
            }
            fn mul(self, other: Self) -> Self {
                wide::$mul(self, other)
            }
        }
        impl Real for $float {
            fn sub(self, other: Self) -> Self {
                wide::$sub(self, other)
            }
        }
        impl Ordered for $float {
            fn less(self, other: Self) -> bool {
                wide::$less(self, other)
            }
        }
    };
}
wide_float!(LongDouble: weft_long_double_add, weft_long_double_sub, weft_long_double_mul, weft_long_double_less);
wide_float!(Quad: weft_quad_add, weft_quad_sub, weft_quad_mul, weft_quad_less);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    re: T,
    im: T,
}

impl<T: Real> Arithmetic for Complex<T> {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            re: self.re.add(other.re),
            im: self.im.add(other.im),
        }
    }

    /// Each product is rounded before it is summed, with or without fused multiply-add hardware.
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.mul(other.re).sub(self.im.mul(other.im)),
            im: self.re.mul(other.im).add(self.im.mul(other.re)),
        }
    }
}
