//! The shape of a node, and where its ranks go.
//!
//! The launcher loads a [`Machine`] from hwloc once, [binds](Machine::bind) the ranks and tells
//! them their [`Locality`], so that no rank pays for discovery or links hwloc.

mod binding;
#[cfg(feature = "hwloc")]
mod discovery;
mod locality;
mod machine;

pub use binding::{BindError, Binding, Policy};
#[cfg(feature = "hwloc")]
pub use discovery::DiscoveryError;
pub use locality::{Level, Locality};
pub use machine::{Cpu, Machine, range_list};
