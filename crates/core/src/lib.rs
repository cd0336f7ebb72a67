//! The MPI engine: matching, protocols, communicators and collectives.

mod error;

pub use error::{Error, ErrorClass, Result};
