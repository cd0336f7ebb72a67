//! The cache of memory registrations that the RDMA transports share.
//!
//! A registration pins the pages that are mapped when it is made. If the program then unmaps or
//! drops them, the device goes on using the old ones. So a [`Cache`] keeps a registration only if it
//! will hear of that: from the kernel for private anonymous memory, and from [`Owned`] for memory
//! that Weft allocated. Anything else is registered for one transfer.

mod cache;
mod changes;
mod mappings;
mod owned;
mod userfault;

pub use cache::{Access, Cache, Counts, Lease, Limits, Registrar};
pub use owned::Owned;
