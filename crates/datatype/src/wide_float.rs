//! C's `long double` and IEEE binary128, as opaque bytes that `wide_float.c` computes with.

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct LongDouble(pub [u8; 16]);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Quad(pub [u8; 16]);

// SAFETY: these are the signatures in `wide_float.c`, whose functions accept any bytes by value.
unsafe extern "C" {
    pub(crate) safe fn weft_long_double_add(a: LongDouble, b: LongDouble) -> LongDouble;
    pub(crate) safe fn weft_long_double_sub(a: LongDouble, b: LongDouble) -> LongDouble;
    pub(crate) safe fn weft_long_double_mul(a: LongDouble, b: LongDouble) -> LongDouble;
    pub(crate) safe fn weft_long_double_less(a: LongDouble, b: LongDouble) -> bool;
    pub(crate) safe fn weft_quad_add(a: Quad, b: Quad) -> Quad;
    pub(crate) safe fn weft_quad_sub(a: Quad, b: Quad) -> Quad;
    pub(crate) safe fn weft_quad_mul(a: Quad, b: Quad) -> Quad;
    pub(crate) safe fn weft_quad_less(a: Quad, b: Quad) -> bool;
    pub(crate) safe fn weft_long_double_to_quad(value: LongDouble) -> Quad;
    pub(crate) safe fn weft_quad_to_long_double(value: Quad) -> LongDouble;
}
