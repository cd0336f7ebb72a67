//! Which kernel serves each operation and type (MPI 5.0, 6.9.2), worked out at compile time.

use half::{bf16, f16};

use super::Builtin;
use super::kernels::*;
use super::number::{Arithmetic, Complex, Ordered, Truth};
use crate::Basic;
use crate::basic::{Category, Scalar, Storage};
use crate::wide_float::{LongDouble, Quad};

type Table = [[Option<Kernel>; Builtin::ALL.len()]; Basic::ALL.len()];

/// The kernel for elements that lie an extent apart.
#[inline]
pub(super) fn in_memory(op: Builtin, basic: Basic) -> Option<Kernel> {
    static TABLE: Table = table(false);
    TABLE[basic as usize][op as usize]
}

/// The kernel for packed elements.
#[inline]
pub(super) fn packed(op: Builtin, basic: Basic) -> Option<Kernel> {
    static TABLE: Table = table(true);
    TABLE[basic as usize][op as usize]
}

const fn table(packed: bool) -> Table {
    let mut table: Table = [[None; _]; _];
    let mut i = 0;
    while i < Basic::ALL.len() * Builtin::ALL.len() {
        let (row, column) = (i / Builtin::ALL.len(), i % Builtin::ALL.len());
        table[row][column] = choose(Builtin::ALL[column], Basic::ALL[row], packed);
        i += 1;
    }
    table
}

const fn choose(op: Builtin, basic: Basic, packed: bool) -> Option<Kernel> {
    use Builtin::*;
    use Category::{Byte, Integer, Logical, Real};
    use Storage::{Pair, Scalars};
    match (op, basic.storage()) {
        (Max | Min, Scalars(Integer | Real, scalar)) => extremum(op, scalar),
        (Sum | Prod, Scalars(Real, scalar)) => real(op, scalar),
        (Sum | Prod, Scalars(Category::Complex, scalar)) => complex(op, scalar),
        (Sum | Prod, Scalars(Integer, scalar))
        | (Land | Lor | Lxor, Scalars(Integer | Logical, scalar))
        | (Band | Bor | Bxor, Scalars(Integer | Byte, scalar)) => integer(op, scalar.size()),
        (Maxloc, Pair(..)) => location::<true>(basic, packed),
        (Minloc, Pair(..)) => location::<false>(basic, packed),
        (Replace, _) if packed => selection::<true>(basic.size()),
        (NoOp, _) if packed => selection::<false>(basic.size()),
        _ => None,
    }
}

const fn extremum(op: Builtin, number: Scalar) -> Option<Kernel> {
    const fn vectors<T: Ordered>(op: Builtin) -> Kernel {
        if matches!(op, Builtin::Max) {
            vector::<T, Max>
        } else {
            vector::<T, Min>
        }
    }
    const fn scalars<T: Ordered>(op: Builtin) -> Kernel {
        if matches!(op, Builtin::Max) {
            scalar::<T, Max>
        } else {
            scalar::<T, Min>
        }
    }
    Some(match number {
        Scalar::I8 => vectors::<i8>(op),
        Scalar::I16 => vectors::<i16>(op),
        Scalar::I32 => vectors::<i32>(op),
        Scalar::I64 => vectors::<i64>(op),
        Scalar::U8 => vectors::<u8>(op),
        Scalar::U16 => vectors::<u16>(op),
        Scalar::U32 => vectors::<u32>(op),
        Scalar::U64 => vectors::<u64>(op),
        Scalar::F16 => vectors::<f16>(op),
        Scalar::Bf16 => vectors::<bf16>(op),
        Scalar::F32 => vectors::<f32>(op),
        Scalar::F64 => vectors::<f64>(op),
        Scalar::I128 => scalars::<i128>(op),
        Scalar::LongDouble => scalars::<LongDouble>(op),
        Scalar::F128 => scalars::<Quad>(op),
    })
}

const fn vector_arithmetic<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    Some(if matches!(op, Builtin::Sum) {
        vector::<T, Sum>
    } else {
        vector::<T, Prod>
    })
}

const fn scalar_arithmetic<T: Arithmetic>(op: Builtin) -> Option<Kernel> {
    Some(if matches!(op, Builtin::Sum) {
        scalar::<T, Sum>
    } else {
        scalar::<T, Prod>
    })
}

const fn real(op: Builtin, number: Scalar) -> Option<Kernel> {
    match number {
        Scalar::F16 if matches!(op, Builtin::Sum) => Some(halves::<Sum>),
        Scalar::F16 => Some(halves::<Prod>),
        Scalar::Bf16 => vector_arithmetic::<bf16>(op),
        Scalar::F32 => vector_arithmetic::<f32>(op),
        Scalar::F64 => vector_arithmetic::<f64>(op),
        Scalar::LongDouble => scalar_arithmetic::<LongDouble>(op),
        Scalar::F128 => scalar_arithmetic::<Quad>(op),
        _ => None,
    }
}

const fn complex(op: Builtin, part: Scalar) -> Option<Kernel> {
    match part {
        Scalar::F16 => scalar_arithmetic::<Complex<f16>>(op),
        Scalar::F32 => vector_arithmetic::<Complex<f32>>(op),
        Scalar::F64 => vector_arithmetic::<Complex<f64>>(op),
        Scalar::LongDouble => scalar_arithmetic::<Complex<LongDouble>>(op),
        Scalar::F128 => scalar_arithmetic::<Complex<Quad>>(op),
        _ => None,
    }
}

/// The operations whose bits do not depend on the sign.
const fn integer(op: Builtin, size: usize) -> Option<Kernel> {
    use std::ops::{BitAnd, BitOr, BitXor};
    const fn of<T>(op: Builtin) -> Option<Kernel>
    where
        T: Arithmetic + Truth + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>,
    {
        Some(match op {
            Builtin::Land => vector::<T, Land>,
            Builtin::Lor => vector::<T, Lor>,
            Builtin::Lxor => vector::<T, Lxor>,
            Builtin::Band => vector::<T, Band>,
            Builtin::Bor => vector::<T, Bor>,
            Builtin::Bxor => vector::<T, Bxor>,
            _ => return vector_arithmetic::<T>(op),
        })
    }
    match size {
        1 => of::<u8>(op),
        2 => of::<u16>(op),
        4 => of::<u32>(op),
        8 => of::<u64>(op),
        _ => of::<u128>(op),
    }
}

const fn location<const MAX: bool>(pair: Basic, packed: bool) -> Option<Kernel> {
    const fn padded<V: Ordered, const MAX: bool>(packed: bool) -> Kernel {
        if packed {
            scalar::<Pair<V, i32>, Loc<MAX>>
        } else {
            padded_pairs::<V, MAX>
        }
    }
    Some(match pair {
        Basic::FloatInt => vector::<Pair<f32, i32>, Loc<MAX>>,
        Basic::TwoInt | Basic::TwoInteger => vector::<Pair<i32, i32>, Loc<MAX>>,
        Basic::TwoReal => vector::<Pair<f32, f32>, Loc<MAX>>,
        Basic::TwoDoublePrecision => vector::<Pair<f64, f64>, Loc<MAX>>,
        Basic::DoubleInt => padded::<f64, MAX>(packed),
        Basic::LongInt => padded::<i64, MAX>(packed),
        Basic::ShortInt => padded::<i16, MAX>(packed),
        Basic::LongDoubleInt => padded::<LongDouble, MAX>(packed),
        _ => return None,
    })
}

const fn selection<const LEFT: bool>(size: usize) -> Option<Kernel> {
    Some(match size {
        1 => select::<1, LEFT>,
        2 => select::<2, LEFT>,
        4 => select::<4, LEFT>,
        6 => select::<6, LEFT>,
        8 => select::<8, LEFT>,
        12 => select::<12, LEFT>,
        16 => select::<16, LEFT>,
        20 => select::<20, LEFT>,
        32 => select::<32, LEFT>,
        _ => return None,
    })
}
