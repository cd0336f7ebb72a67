//! The tools that watch an unchanged program, and what they see of its calls.
//!
//! Each tool is an `Observer`. A front end gives it every call as a [`Call`], which is read with
//! the help of the table of procedures, so no code is made for any one procedure.

mod call;
mod check;
mod clock;
mod crew;
mod front_end;
mod observer;
pub mod profile;
mod record;
mod source;
mod trace;

use call::Argument;
pub use call::{Call, MAX_ARGUMENTS, Signature};
pub use front_end::{Constants, FrontEnd, Object, Operator};
pub use observer::Tools;
use observer::{Observer, Outcome, Proceed};
pub use source::Frame;
use source::Site;
pub use trace::ANCHOR;
pub use weft_spec::{Abi, procedures};
use weft_spec::{Direction, Form, Parameter, Procedure};
