//! UCX's view of this host's devices, and the memory that is registered with them.

use std::ffi::CStr;
use std::io;
use std::ptr::{null, null_mut};
use std::rc::Rc;

use weft_transport::Span;
use weft_ucx_sys::*;

use crate::library::{self, check};

/// How the names of UCX's transports for RDMA hardware begin.
const RDMA: [&str; 4] = ["rc_", "dc_", "ud_", "srd/"];
/// Those that never leave a node.
const LOCAL: [&str; 6] = ["self/", "sysv/", "posix/", "cma/", "knem/", "xpmem/"];

pub struct Context {
    pub ucp: &'static Ucp,
    pub handle: ucp_context_h,
}

impl Context {
    /// UCX reads its own `UCX_*` settings.
    pub fn open(job_size: u32) -> io::Result<Self> {
        let (ucp, mut handle) = (library::load()?, null_mut());
        let features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP;
        let parameters = ucp_params_t {
            field_mask: (UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS).into(),
            features: features.into(),
            // In a large job UCX then prefers transports that keep nothing for each peer.
            estimated_num_eps: job_size as usize,
            ..Default::default()
        };
        // SAFETY: the parameters hold what their mask says. Nothing newer than 1.13 is used.
        let status = unsafe { ucp.ucp_init_version(1, 13, &parameters, null(), &mut handle) };
        check("ucp_init", status).map(|()| Self { ucp, handle })
    }

    pub fn version(&self) -> String {
        // SAFETY: it gives a C string that lasts.
        let version = unsafe { CStr::from_ptr(self.ucp.ucp_get_version_string()) };
        version.to_string_lossy().into()
    }

    /// The networks that UCX has found, as in `rc_verbs/mlx5_0:1`. Only its report names them.
    pub fn networks(&self) -> io::Result<Vec<String>> {
        let (mut text, mut len) = (null_mut(), 0);
        // SAFETY: closing the stream leaves a C string from malloc in `text`.
        let report = unsafe {
            let stream = libc::open_memstream(&mut text, &mut len);
            if stream.is_null() {
                return Err(io::Error::last_os_error());
            }
            self.ucp.ucp_context_print_info(self.handle, stream.cast());
            libc::fclose(stream);
            let report = CStr::from_ptr(text).to_string_lossy().into_owned();
            libc::free(text.cast());
            report
        };
        let resources = report.lines().filter(|line| line.contains(" resource "));
        let names = resources.filter_map(|line| line.split(' ').find(|word| word.contains('/')));
        let networks = names.filter(|name| !LOCAL.iter().any(|it| name.starts_with(it)));
        Ok(networks.map(String::from).collect())
    }

    /// UCX has a cache of registrations, and its own hooks that tell it of unmapped pages.
    pub fn map(self: &Rc<Self>, memory: Span, rights: u32) -> io::Result<Mapping> {
        let fields = UCP_MEM_MAP_PARAM_FIELD_ADDRESS
            | UCP_MEM_MAP_PARAM_FIELD_LENGTH
            | UCP_MEM_MAP_PARAM_FIELD_PROT
            | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        let parameters = ucp_mem_map_params_t {
            field_mask: fields.into(),
            address: memory.address as _,
            length: memory.len,
            prot: rights,
            memory_type: UCS_MEMORY_TYPE_HOST,
            ..Default::default()
        };
        let (context, mut handle) = (self.clone(), null_mut());
        // SAFETY: the parameters hold what their mask says.
        let status = unsafe { self.ucp.ucp_mem_map(self.handle, &parameters, &mut handle) };
        check("ucp_mem_map", status).map(|()| Mapping { context, handle })
    }
}

pub fn is_rdma(network: &str) -> bool {
    RDMA.iter().any(|it| network.starts_with(it))
}

/// Newer versions do not imitate atomics on an endpoint that reports failures.
pub fn has_atomics(network: &str) -> bool {
    network.starts_with("rc_") || network.starts_with("dc_")
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the worker and every mapping hold a reference, so they are gone.
        unsafe { self.ucp.ucp_cleanup(self.handle) };
    }
}

/// Registered memory.
pub struct Mapping {
    context: Rc<Context>,
    pub handle: ucp_mem_h,
}

impl Mapping {
    /// What a peer turns into a [`RemoteKey`](crate::keys::RemoteKey).
    pub fn packed_key(&self) -> io::Result<Vec<u8>> {
        let (Context { ucp, handle }, mut bytes, mut len) = (&*self.context, null_mut(), 0);
        // SAFETY: the mapping is that context's, and UCX's buffer is copied before its release.
        unsafe {
            let status = ucp.ucp_rkey_pack(*handle, self.handle, &mut bytes, &mut len);
            check("ucp_rkey_pack", status)?;
            let key = std::slice::from_raw_parts(bytes.cast(), len).to_vec();
            ucp.ucp_rkey_buffer_release(bytes);
            Ok(key)
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let Context { ucp, handle } = *self.context;
        // SAFETY: it was mapped in that context, and the operations that used it held it.
        unsafe { ucp.ucp_mem_unmap(handle, self.handle) };
    }
}
