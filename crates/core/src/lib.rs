//! The MPI engine: matching, protocols, communicators and collectives.
//!
//! A rank is one [`Engine`], with no global or thread-local state. The engine is single-threaded;
//! a front end lets one thread at a time into it through a [`Gate`].

pub mod coll;
mod comm;
pub mod counters;
mod dynamic;
mod engine;
mod error;
mod memory;
pub mod networks;
mod p2p;
mod progress;
mod request;
mod rma;
mod routes;
mod runtime;
pub mod settings;
#[cfg(feature = "sim")]
pub mod sim;

pub use comm::*;
pub use dynamic::{Names, PortName};
pub use engine::{Context, Engine};
pub use error::{Error, ErrorClass, Result};
pub use p2p::{
    AttachedBuffer, MatchedMessage, Mode, Peer, SendBuffer, SendReceive, TAG_UPPER_BOUND,
};
pub use progress::{Entered, Gate, HelperHold, Worker};
pub use request::{Completion, Found, LongList, RequestId, RequestState, Status, Transfer};
pub use rma::{FenceAssertions, Flavor, Flush, Issued, LockKind, Place, Segment, Update, Window};
pub use runtime::Runtime;
pub use settings::Settings;
pub use weft_transport::{Direction, Process, RegionName, SharedRegion, Span};
