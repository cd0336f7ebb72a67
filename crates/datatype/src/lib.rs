//! Type trees, their normal form, and the pack and reduction kernels (MPI 5.0, chapter 5).
//!
//! A [`Datatype`] remembers its [`Constructor`]. That tree is compiled to a layout, and a
//! [`Buffer`] puts a layout at an address, where any range of its packed bytes can be read,
//! written or listed. An [`Op`] bound to a type is a [`Reducer`]. Nothing here knows of ranks.

mod array;
mod basic;
mod buffer;
mod constructor;
mod datatype;
mod error;
mod external32;
mod kernel;
mod layout;
mod measures;
mod reduce;
mod rescale;
mod signature;
mod simd;
mod wide_float;

pub use array::{Darray, Distribution, Order, Subarray};
pub use basic::Basic;
pub use buffer::{Borrowed, Buffer};
pub use constructor::Constructor;
pub use datatype::{Datatype, MAX_NESTING};
pub use error::{Error, ErrorKind, Result};
pub use layout::{Run, Runs, Succession};
pub use reduce::{Builtin, Op, Reducer};
pub use simd::{SimdLevel, cap_simd_level, simd_level};
