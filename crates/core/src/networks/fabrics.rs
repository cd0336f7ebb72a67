//! Opening the transports that are built on a library.

use std::io;

use rustix::process::{Resource, getrlimit};
use weft_transport::Opened;

use super::Site;

/// A library that cannot register its own buffers seldom says why.
fn with_advice(site: &Site, cause: io::Error) -> io::Error {
    const AMPLE: u64 = 64 << 20;
    match getrlimit(Resource::Memlock).current {
        Some(limit @ ..AMPLE) if !site.rdma_ports.is_empty() => io::Error::other(format!(
            "{cause} (only {} KiB may be locked; see ulimit -l)",
            limit >> 10
        )),
        _ => cause,
    }
}

#[cfg(feature = "ucx")]
pub fn ucx(site: &Site) -> io::Result<Opened> {
    weft_ucx::open(weft_ucx::Config {
        job_size: site.job_size,
        needs_rdma: !site.settings.transports.names("ucx"),
        has_rdma_port: !site.rdma_ports.is_empty(),
        cache: weft_registration::Limits::up_to(site.settings.registration_cache.0),
    })
    .map_err(|cause| with_advice(site, cause))
}

#[cfg(feature = "ofi")]
pub fn ofi(site: &Site) -> io::Result<Opened> {
    let choose_device = |names: &[String]| {
        weft_topology::Distance::nearest(&site.locality, site.local_rank, names, &(site.nics)())
    };
    weft_ofi::open(weft_ofi::Config {
        job_size: site.job_size,
        spans_nodes: site.spans_nodes,
        needs_rdma: !site.settings.transports.names("ofi"),
        choose_device: &choose_device,
        timeout: site.settings.ofi_timeout.0,
        cache: weft_registration::Limits::up_to(site.settings.registration_cache.0),
    })
    .map_err(|cause| with_advice(site, cause))
}
