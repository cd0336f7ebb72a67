//! The complex numbers of `num-complex`, as data and as operands.

use num_complex::Complex;
use weft_datatype::{Basic, Datatype};

use super::{Binds, Operation, Predefined, Product, Sum};
use crate::data::Field;
use crate::{Data, Result};

macro_rules! complex {
    ($($real:ty: $basic:ident,)*) => {$(
        // SAFETY: it is `repr(C)`, and two numbers.
        unsafe impl Field for Complex<$real> {
            const PACKED_SIZE: usize = size_of::<Self>();
            const DENSE: bool = true;

            fn describe() -> Datatype {
                Basic::$basic.into()
            }
        }

        // SAFETY: as above.
        unsafe impl Data for Complex<$real> {}

        complex!($real, $basic, Sum Product);
    )*};
    ($real:ty, $basic:ident, $($op:ident)*) => {$(
        impl Binds<Complex<$real>> for $op {
            #[inline(always)]
            fn bind(self) -> Result<super::Reduction> {
                super::builtin(Self::BUILTIN, Basic::$basic)
            }
        }

        impl Operation<Complex<$real>> for $op {}
    )*};
}

complex! {
    f32: CFloatComplex,
    f64: CDoubleComplex,
}
