//! Weft's table of MPI procedures and constants, and the generators that read it.
//!
//! The table is the text under `table/`; `docs/abi.md` gives its syntax. Build scripts write the
//! generated Rust, and the installer writes [`header`].

#![forbid(unsafe_code)]

mod checks;
mod constant;
mod exports;
pub mod fortran;
mod header;
mod kind;
mod procedure;

pub use checks::checks;
pub use constant::{Constant, constants, rust_constants};
pub use exports::{MAX_ARGUMENTS, exports};
pub use header::{header, prototypes};
pub use kind::{Form, Kind};
pub use procedure::{Direction, Parameter, Procedure, Symbol, procedures};

/// A binary interface that Weft is built for. Its index is its column in the table of constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// The ABI of MPI 5.0, chapter 20.
    Standard,
    /// That of MPICH, which Intel MPI, MVAPICH and Cray MPICH share.
    Mpich,
}

impl Abi {
    pub const ALL: [Self; 2] = [Self::Standard, Self::Mpich];
}

/// The C functions that have no body. The libraries do not build while there are any.
pub fn missing() -> Vec<String> {
    let without_body = procedures().iter().filter(|each| each.body.is_none());
    let mut names: Vec<String> = without_body
        .flat_map(|each| Abi::ALL.map(|abi| each.symbols(abi)))
        .flatten()
        .map(|symbol| symbol.name)
        .collect();
    names.sort();
    names.dedup();
    names
}

/// The lines of a table that are neither blank nor comments.
fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    let lines = table.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}
