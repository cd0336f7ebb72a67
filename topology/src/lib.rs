//! The shape of a node, and where its ranks go.
//!
//! The launcher loads a [`Machine`] from hwloc once, [binds](Machine::bind) the ranks and tells
//! them their [`Locality`], so that no rank pays for discovery or links hwloc.
//!
//! A rank whose job spans nodes then [chooses](Chooser) among the network interfaces, and its
//! [`Card`] and a peer's decide the network and the [way](Pair) between the two.

#![forbid(unsafe_code)]

mod binding;
#[cfg(feature = "hwloc")]
mod discovery;
mod interfaces;
mod locality;
mod machine;
mod nics;
mod ports;
mod rdma;
mod selection;

pub use binding::{BindError, Binding, Policy};
#[cfg(feature = "hwloc")]
pub use discovery::DiscoveryError;
pub use interfaces::{Candidate, Chooser, Interface, InterfaceFilter, PassedOver};
pub use locality::{Level, Locality};
pub use machine::{Cpu, Machine, range_list};
pub use nics::{Distance, Nic};
pub use ports::{Pair, Pairing, Port};
pub use rdma::{Fabric, RdmaPort};
pub use selection::{Card, NETWORKS, SelectionError, fabrics_for};
