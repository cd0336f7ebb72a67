//! The part of libotf2 3 that Weft's traces need.
//!
//! The library is loaded on first use, so neither building Weft nor running without a trace needs
//! it. Records keep OTF2's names, and their fields its order.

mod archive;
pub mod constants;
mod library;
mod reader;
mod records;

pub use archive::{Archive, Ranks};
pub use library::{Error, Result};
pub use reader::{Definition, Event, Reader};
pub use records::{DefinitionWriter, EventWriter, LocalWriter};
