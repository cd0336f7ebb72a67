//! A safe MPI for Rust. It runs directly on Weft's engine, so there is no C library to install.
//!
//! ```
//! use weft::op::Sum;
//!
//! fn main() -> weft::Result<()> {
//!     // Under mpiexec or srun this joins the job. Started alone, it makes a job of 3 ranks.
//!     weft::launch(3, |world| {
//!         let total = world.all_reduce_value(world.rank(), Sum)?;
//!         assert_eq!(total, (0..world.size()).sum::<usize>());
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | For | See |
//! |---|---|
//! | starting, and testing with `cargo test` | [`run`], [`launch`], [`macro@test`] |
//! | what can be sent | [`trait@Data`], [`Buffer`], [`Layout`] |
//! | messages and collectives | [`Comm`], [`Mode`], [`Message`], [`op`] |
//! | nonblocking calls | [`scope`] borrows buffers, and [`Pending`] and [`Persistent`] own them |
//! | other jobs and groups | [`Comm::spawn`], [`InterComm`], [`environment`] |
//! | topologies | [`Cartesian`], [`Comm::with_neighbors`] |
//! | one-sided communication | [`Window`] |
//! | parallel files | [`File`] |
//!
//! # What keeps it safe
//!
//! - Only types that accept every bit pattern are received, and their padding is never sent.
//! - A borrowed buffer stays borrowed until the scope or epoch that completes its operation has
//!   ended. Nothing depends on a destructor being run.
//! - Window memory is copied in and out, and is never a slice.
//! - A panic that would abandon an operation under way ends the job instead.
//! - The data that makes a communicator, window or file travels where the program cannot send.
//!
//! Ranks that disagree on types, lengths, calls or their order get errors, wrong numbers or a hang,
//! but no undefined behaviour. Any thread may make any call.

#![warn(missing_docs)]

mod buffer;
mod collective;
mod comm;
mod construct;
mod data;
mod envelope;
mod environment;
mod epoch;
mod file;
mod group;
mod kind;
mod labels;
mod launch;
mod layout;
mod message;
mod mode;
mod one_sided;
pub mod op;
mod owner;
mod p2p;
mod pending;
mod persistent;
mod rank;
mod scope;
mod spawn;
mod topology;
mod watcher;
mod window;

pub use buffer::{Buffer, BufferMut, pack, unpack};
pub use collective::Part;
pub use comm::{Comm, InterComm};
pub use data::{Data, Integer, Number};
pub use envelope::{Any, Destination, Source, Status, Tag, Tags};
pub use environment::{Environment, environment};
pub use epoch::{Epoch, Lock};
pub use file::{Access, File, Position};
pub use group::Group;
pub use kind::{Inter, Intra, Kind, Root};
pub use labels::Attribute;
pub use launch::launch;
pub use layout::{Layout, View, ViewMut};
pub use message::Message;
pub use mode::{Mode, limit_buffering};
pub use one_sided::Place;
pub use pending::Pending;
pub use persistent::Persistent;
pub use rank::{abort, run};
pub use scope::{Receive, Request, Scope, scope};
pub use spawn::Program;
pub use topology::{Cartesian, balanced_shape};
pub use weft_core::{Error, ErrorClass, Likeness, Result};
/// Makes a struct [`trait@Data`], if each field is `Data` or an array of it.
pub use weft_derive::Data;
/// Makes a function of the world communicator a test that plain `cargo test` runs as a job.
///
/// `ranks` is a number or a list of them, 2 by default. After `timeout` seconds, 120 by default,
/// the test fails with the call that each rank waits in. `env = [("NAME", "VALUE")]` gives the
/// job variables, such as Weft's settings.
///
/// ```
/// #[weft::test(ranks = [1, 4], timeout = 30)]
/// fn ranks_add_up(world: &weft::Comm) -> weft::Result<()> {
///     assert_eq!(world.all_reduce_value(1, weft::op::Sum)?, world.size());
///     Ok(())
/// }
/// ```
pub use weft_derive::test;
pub use window::{Allocated, Lent, Memory, Window};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use weft_datatype::Datatype;

    pub use crate::data::{Field, is_dense, structure};
    pub use crate::launch::test;
}
