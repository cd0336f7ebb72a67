//! Collective communication (MPI 5.0, chapter 6 and section 8.6).
//!
//! Every algorithm is written once, and gives an [`Outcome`]. A blocking call waits for that, and a
//! nonblocking or persistent one puts it in a request. A call passes through these layers:
//!
//! - `lane` keeps the calls on a communicator in order and hands each a [`Turn`];
//! - `turn` and `inter` bring it to an operation on the packed bytes of one group, a `Team`;
//! - `dispatch` runs the algorithm that `select` chose for the team's `Plan`;
//! - `node` works through shared memory, `message` through messages, and `hierarchy` joins the two.
//!
//! # Memory
//!
//! The public operations are `unsafe`: their caller vouches for the buffers until the call is done.
//! Below them, every `Buffer` and `Span` is such a buffer, a `Scratch` or a note on a `Board`, and
//! no algorithm returns, even with an error, while a transfer that it started is under way.

mod blocks;
mod dispatch;
mod exchange;
mod hierarchy;
mod inter;
mod lane;
mod message;
mod neighbor;
mod node;
mod outcome;
mod plan;
mod reduction;
mod scratch;
mod select;
mod span;
mod team;
mod turn;
mod values;

pub use blocks::{Blocks, Counted, Partition};
pub(crate) use lane::Lane;
pub use lane::Start;
pub use outcome::Outcome;
pub(crate) use plan::Resources;
pub use reduction::Reduction;
pub use select::{Algorithm, Collective, Rule, Shape, Table};
pub use turn::{Prefix, Root, Sizes, Turn};
