//! Finding the provider and the device, and agreeing on what each side does (fi_getinfo(3)).

use std::io;
use std::ptr::{null, null_mut};

use weft_ofi_sys::*;

use crate::Config;
use crate::library::{self, text};

/// `FI_VERSION(1, 12)`: the interface that Weft is written for, whatever the library's version.
const INTERFACE: u32 = 1 << 16 | 12;
/// The providers that need no RDMA hardware.
const SOFTWARE: [&str; 4] = ["tcp", "net", "sockets", "udp"];
/// Those that never leave a node. Asking for `FI_REMOTE_COMM` would rule out loopback with them.
const LOCAL: [&str; 2] = ["shm", "sm2"];
/// The duties that Weft can take on for a provider (fi_mr(3)).
const REGISTRATION: u64 =
    FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

/// One way to open an endpoint, or a request for such ways.
pub struct Offer {
    ofi: &'static Libfabric,
    pub info: *mut fi_info,
}

impl Offer {
    /// The best that libfabric has. `FI_PROVIDER` and the providers' own settings narrow the choice.
    pub fn best(config: &Config) -> io::Result<Self> {
        let ofi = library::load()?;
        let usable = |capabilities| -> io::Result<Vec<Self>> {
            let mut offers = Self::all(ofi, capabilities)?;
            offers.retain(|it| !LOCAL.contains(&&*it.names()[0]));
            offers.retain(|it| it.is_rdma() || !config.needs_rdma);
            Ok(offers)
        };
        let mut offers = usable(FI_MSG | FI_RMA)?;
        if offers.is_empty() {
            offers = usable(FI_MSG)?;
        }
        let wanted = if config.needs_rdma {
            "for an RDMA device"
        } else {
            "with reliable datagrams"
        };
        let none = || io::Error::other(format!("{} has no provider {wanted}", version(ofi)));
        let best = Self::choose(offers, config).ok_or_else(none)?;
        // Asked for at first, atomics would rule out a provider for a slower one layered over it.
        let mut with_atomics = usable(FI_MSG | FI_RMA | FI_ATOMIC)?.into_iter();
        Ok(with_atomics
            .find(|it| it.names() == best.names())
            .unwrap_or(best))
    }

    /// libfabric ranks providers and networks. Among the devices on the best, the caller chooses.
    fn choose(mut offers: Vec<Self>, config: &Config) -> Option<Self> {
        let [provider, ..] = offers.first()?.names();
        offers.retain(|it| it.names()[0] == provider);
        offers.sort_by_key(|it| (it.names()[2] == "lo") == config.spans_nodes);
        let [_, network, _] = offers[0].names();
        offers.retain(|it| it.names()[1] == network);
        offers.dedup_by_key(|it| it.names());
        let place = match offers.len() {
            1 => 0,
            _ => (config.choose_device)(&Vec::from_iter(offers.iter().map(Self::device))),
        };
        Some(offers.swap_remove(place))
    }

    fn all(ofi: &'static Libfabric, capabilities: u64) -> io::Result<Vec<Self>> {
        // SAFETY: libfabric allocates each description with all its parts, and zeroes a new one.
        unsafe {
            let request = Self::copy_of(ofi, null())?;
            let hints = &mut *request.info;
            hints.caps = capabilities;
            hints.mode = FI_CONTEXT | FI_CONTEXT2;
            (*hints.ep_attr).type_ = FI_EP_RDM;
            (*hints.tx_attr).msg_order = FI_ORDER_SAS;
            (*hints.rx_attr).msg_order = FI_ORDER_SAS;
            if capabilities & FI_RMA != 0 {
                (*hints.tx_attr).op_flags = FI_DELIVERY_COMPLETE;
            }
            let domain = hints.domain_attr;
            (*domain).threading = FI_THREAD_DOMAIN;
            (*domain).resource_mgmt = FI_RM_ENABLED;
            (*domain).mr_mode = REGISTRATION as _;
            let progress = domain.byte_add(FI_OFFSET_OF_DATA_PROGRESS as usize);
            progress.cast::<fi_progress>().write(FI_PROGRESS_MANUAL);

            let mut first = null_mut();
            match ofi.fi_getinfo(INTERFACE, null(), null(), 0, hints, &mut first) {
                code if code == -(FI_ENODATA as i32) => return Ok(Vec::new()),
                code => library::check("fi_getinfo", code)?,
            }
            let list = Self { ofi, info: first };
            let each = std::iter::successors(list.info.as_ref(), |it| it.next.as_ref());
            each.map(|it| Self::copy_of(ofi, it)).collect()
        }
    }

    /// # Safety
    /// It is null, or libfabric made it.
    unsafe fn copy_of(ofi: &'static Libfabric, original: *const fi_info) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let info = unsafe { ofi.fi_dupinfo(original).as_mut() };
        let info = info.ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: it has all its parts. Only puts want the completion that was asked about.
        unsafe { (*info.tx_attr).op_flags = 0 };
        Ok(Self { ofi, info })
    }

    /// Those of the provider, the network and the domain.
    pub fn names(&self) -> [String; 3] {
        // SAFETY: it has all its parts.
        unsafe {
            let (fabric, domain) = (&*(*self.info).fabric_attr, &*(*self.info).domain_attr);
            [fabric.prov_name, fabric.name, domain.name].map(|name| text(name))
        }
    }

    /// The system's name for the device.
    fn device(&self) -> String {
        // SAFETY: each pointer is null or valid.
        let name = unsafe {
            let device = (*self.info)
                .nic
                .as_ref()
                .and_then(|it| it.device_attr.as_ref());
            device.map(|it| text(it.name))
        };
        let [.., domain] = self.names();
        name.unwrap_or(domain)
    }

    pub fn is_rdma(&self) -> bool {
        let [provider, ..] = self.names();
        !provider.split(';').any(|layer| SOFTWARE.contains(&layer))
    }

    pub fn can(&self, capability: u64) -> bool {
        // SAFETY: it is valid.
        unsafe { (*self.info).caps & capability != 0 }
    }

    /// Which of [`REGISTRATION`] the provider wants.
    pub fn duties(&self) -> u64 {
        // SAFETY: it has all its parts.
        unsafe { (*(*self.info).domain_attr).mr_mode as u64 }
    }

    /// The longest message or transfer, and how many receives can be posted.
    pub fn sizes(&self) -> (usize, usize) {
        // SAFETY: it has all its parts.
        unsafe {
            (
                (*(*self.info).ep_attr).max_msg_size,
                (*(*self.info).rx_attr).size,
            )
        }
    }

    pub fn describe(&self) -> String {
        let [provider, _, domain] = self.names();
        format!("{} with {provider} on {domain}", version(self.ofi))
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        // SAFETY: libfabric made it, and nothing else refers to it.
        unsafe { self.ofi.fi_freeinfo(self.info) };
    }
}

fn version(ofi: &Libfabric) -> String {
    // SAFETY: it has no conditions.
    let version = unsafe { ofi.fi_version() };
    format!("libfabric {}.{}", version >> 16, version & 0xffff)
}
