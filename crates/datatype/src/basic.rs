//! The predefined types (MPI 5.0, 3.2.2 and 6.9.4), as LP64 targets and gfortran store them.

use std::ffi::c_char;

use Category::{Byte, Complex, Integer, Logical, Opaque, Real};
use Scalar::*;
use Storage::{Marker, Pair, Scalars};

/// A machine number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Scalar {
    I8, I16, I32, I64, I128, U8, U16, U32, U64, F16, Bf16, F32, F64, LongDouble, F128,
}

const CHAR: Scalar = if c_char::MIN == 0 { U8 } else { I8 };

impl Scalar {
    /// The size, which is also the alignment.
    pub(crate) const fn size(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | LongDouble | F128 => 16,
        }
    }
}

/// Decides which operations reduce a type (MPI 5.0, 6.9.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Category {
    Integer,
    Real,
    /// Two scalars.
    Complex,
    Logical,
    Byte,
    Opaque,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage {
    Scalars(Category, Scalar),
    /// A C struct of a value and an index.
    Pair(Basic, Basic),
    /// No data, only a bound.
    Marker,
}

macro_rules! basic_types {
    ($($variant:ident $name:literal $storage:expr,)*) => {
        /// A predefined type. There is one variant for each handle, even where storage is alike.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Basic {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Basic {
            /// Every type, so that `ALL[basic as usize] == basic`.
            pub const ALL: &[Basic] = &[$(Basic::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Basic::$variant => $name,)* }
            }

            pub(crate) const fn storage(self) -> Storage {
                match self { $(Basic::$variant => $storage,)* }
            }
        }
    };
}

basic_types! {
    Char "MPI_CHAR" Scalars(Integer, CHAR),
    SignedChar "MPI_SIGNED_CHAR" Scalars(Integer, I8),
    UnsignedChar "MPI_UNSIGNED_CHAR" Scalars(Integer, U8),
    Short "MPI_SHORT" Scalars(Integer, I16),
    UnsignedShort "MPI_UNSIGNED_SHORT" Scalars(Integer, U16),
    Int "MPI_INT" Scalars(Integer, I32),
    Unsigned "MPI_UNSIGNED" Scalars(Integer, U32),
    Long "MPI_LONG" Scalars(Integer, I64),
    UnsignedLong "MPI_UNSIGNED_LONG" Scalars(Integer, U64),
    LongLong "MPI_LONG_LONG_INT" Scalars(Integer, I64),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Scalars(Integer, U64),
    Int8 "MPI_INT8_T" Scalars(Integer, I8),
    Int16 "MPI_INT16_T" Scalars(Integer, I16),
    Int32 "MPI_INT32_T" Scalars(Integer, I32),
    Int64 "MPI_INT64_T" Scalars(Integer, I64),
    Uint8 "MPI_UINT8_T" Scalars(Integer, U8),
    Uint16 "MPI_UINT16_T" Scalars(Integer, U16),
    Uint32 "MPI_UINT32_T" Scalars(Integer, U32),
    Uint64 "MPI_UINT64_T" Scalars(Integer, U64),
    Aint "MPI_AINT" Scalars(Integer, I64),
    Count "MPI_COUNT" Scalars(Integer, I64),
    Offset "MPI_OFFSET" Scalars(Integer, I64),
    Integer "MPI_INTEGER" Scalars(Integer, I32),
    Integer1 "MPI_INTEGER1" Scalars(Integer, I8),
    Integer2 "MPI_INTEGER2" Scalars(Integer, I16),
    Integer4 "MPI_INTEGER4" Scalars(Integer, I32),
    Integer8 "MPI_INTEGER8" Scalars(Integer, I64),
    Integer16 "MPI_INTEGER16" Scalars(Integer, I128),
    Float "MPI_FLOAT" Scalars(Real, F32),
    Double "MPI_DOUBLE" Scalars(Real, F64),
    LongDouble "MPI_LONG_DOUBLE" Scalars(Real, LongDouble),
    Float16 "MPIX_C_FLOAT16" Scalars(Real, F16),
    Bfloat16 "MPIX_BFLOAT16" Scalars(Real, Bf16),
    Real "MPI_REAL" Scalars(Real, F32),
    DoublePrecision "MPI_DOUBLE_PRECISION" Scalars(Real, F64),
    Real2 "MPI_REAL2" Scalars(Real, F16),
    Real4 "MPI_REAL4" Scalars(Real, F32),
    Real8 "MPI_REAL8" Scalars(Real, F64),
    Real16 "MPI_REAL16" Scalars(Real, F128),
    CFloatComplex "MPI_C_COMPLEX" Scalars(Complex, F32),
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Scalars(Complex, F64),
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Scalars(Complex, LongDouble),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Scalars(Complex, F32),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Scalars(Complex, F64),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Scalars(Complex, LongDouble),
    Complex "MPI_COMPLEX" Scalars(Complex, F32),
    DoubleComplex "MPI_DOUBLE_COMPLEX" Scalars(Complex, F64),
    Complex4 "MPI_COMPLEX4" Scalars(Complex, F16),
    Complex8 "MPI_COMPLEX8" Scalars(Complex, F32),
    Complex16 "MPI_COMPLEX16" Scalars(Complex, F64),
    Complex32 "MPI_COMPLEX32" Scalars(Complex, F128),
    CBool "MPI_C_BOOL" Scalars(Logical, U8),
    CxxBool "MPI_CXX_BOOL" Scalars(Logical, U8),
    Logical "MPI_LOGICAL" Scalars(Logical, U32),
    Logical1 "MPI_LOGICAL1" Scalars(Logical, U8),
    Logical2 "MPI_LOGICAL2" Scalars(Logical, U16),
    Logical4 "MPI_LOGICAL4" Scalars(Logical, U32),
    Logical8 "MPI_LOGICAL8" Scalars(Logical, U64),
    Logical16 "MPI_LOGICAL16" Scalars(Logical, I128),
    Byte "MPI_BYTE" Scalars(Byte, U8),
    Packed "MPI_PACKED" Scalars(Opaque, U8),
    Character "MPI_CHARACTER" Scalars(Opaque, U8),
    Wchar "MPI_WCHAR" Scalars(Opaque, U32),
    FloatInt "MPI_FLOAT_INT" Pair(Basic::Float, Basic::Int),
    DoubleInt "MPI_DOUBLE_INT" Pair(Basic::Double, Basic::Int),
    LongInt "MPI_LONG_INT" Pair(Basic::Long, Basic::Int),
    ShortInt "MPI_SHORT_INT" Pair(Basic::Short, Basic::Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Basic::LongDouble, Basic::Int),
    TwoInt "MPI_2INT" Pair(Basic::Int, Basic::Int),
    TwoReal "MPI_2REAL" Pair(Basic::Real, Basic::Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Basic::DoublePrecision, Basic::DoublePrecision),
    TwoInteger "MPI_2INTEGER" Pair(Basic::Integer, Basic::Integer),
    Lb "MPI_LB" Marker,
    Ub "MPI_UB" Marker,
}

/// For each type, its size if an array of it has no gaps, and otherwise 0.
static DENSE_SIZES: [u8; Basic::ALL.len()] = {
    let mut sizes = [0; Basic::ALL.len()];
    let mut i = 0;
    while i < sizes.len() {
        let basic = Basic::ALL[i];
        if basic.size() == basic.extent() {
            sizes[i] = basic.size() as u8;
        }
        i += 1;
    }
    sizes
};

impl Basic {
    /// Bytes of data in one element.
    pub const fn size(self) -> usize {
        match self.storage() {
            Scalars(Complex, scalar) => 2 * scalar.size(),
            Scalars(_, scalar) => scalar.size(),
            Pair(value, index) => value.size() + index.size(),
            Marker => 0,
        }
    }

    pub const fn extent(self) -> usize {
        self.size().next_multiple_of(self.alignment())
    }

    pub const fn alignment(self) -> usize {
        match self.storage() {
            Scalars(_, scalar) => scalar.size(),
            Pair(value, index) if value.size() > index.size() => value.alignment(),
            Pair(_, index) => index.alignment(),
            Marker => 1,
        }
    }

    /// The size if it equals the extent and is not 0: one load, for the small-message path.
    #[inline]
    pub(crate) fn dense_size(self) -> Option<usize> {
        Some(usize::from(DENSE_SIZES[self as usize])).filter(|&size| size != 0)
    }

    /// The value and index types of a pair.
    pub const fn members(self) -> Option<(Basic, Basic)> {
        match self.storage() {
            Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    /// Where the index of a pair lies, behind its value.
    pub(crate) const fn index_offset(value: Basic, index: Basic) -> usize {
        value.size().next_multiple_of(index.alignment())
    }

    /// The pair with these members, if there is one (`MPI_Type_get_value_index`).
    pub fn pair_of(value: Basic, index: Basic) -> Option<Basic> {
        let mut all = Self::ALL.iter().copied();
        all.find(|pair| pair.members() == Some((value, index)))
    }

    /// Whether compare-and-swap accepts the type (MPI 5.0, 12.3.4).
    #[inline]
    pub const fn is_comparable(self) -> bool {
        matches!(self.storage(), Scalars(Integer | Logical | Byte, _))
    }
}
