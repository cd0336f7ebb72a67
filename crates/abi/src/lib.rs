//! The front end: everything between a C or Fortran entry point and the engine.
//!
//! An exported function jumps to its generated twin in [`checked`], which opens a `Call`, wraps
//! and checks the `arguments`, and runs one of the `bodies`. All of that is compiled once: the ABI
//! and the width of counts arrive as an [`Entry`].

mod arguments;
mod bodies;
mod call;
mod classes;
mod constants;
pub mod express;
pub mod fortran;
pub mod hooks;
mod objects;
mod raise;
pub mod sentinels;
mod table;

/// One function for each procedure.
///
/// # Safety
/// The arguments must be what the standard asks of the procedure's caller.
#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    unused,
    reason = "generated"
)]
pub mod checked {
    use crate::bodies::collective::{Blocking, Nonblocking, Persistent, Prefix};
    use crate::bodies::completion::Then;
    use crate::bodies::file::access::{Direction, Scope, Start};
    use crate::bodies::p2p::Mode;
    use crate::bodies::*;
    use crate::call::Subject;
    use crate::prelude::*;
    use crate::{Entry, objects};

    include!(concat!(env!("OUT_DIR"), "/checked.rs"));
}

/// What nearly every body needs.
mod prelude {
    pub(crate) use std::ffi::{CStr, c_void};
    pub(crate) use std::rc::Rc;

    pub(crate) use weft_core::{Comm, Error, ErrorClass, Group, RequestId, Result, error};
    pub(crate) use weft_datatype::{Buffer, Datatype};

    pub(crate) use crate::arguments::*;
    pub(crate) use crate::bodies::attribute;
    pub(crate) use crate::bodies::info::Info;
    pub(crate) use crate::bodies::op::Op;
    pub(crate) use crate::call::{Call, Gated};
    pub(crate) use crate::constants::*;
    pub(crate) use crate::objects::{Kind, Meta};
    pub(crate) use crate::table::Table;
}

/// A binary interface. Its index is its column in the table of constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Standard,
    Mpich,
}

/// Which of a procedure's exported functions was called.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub abi: Abi,
    /// The large-count (`_c`) form.
    pub large: bool,
}
