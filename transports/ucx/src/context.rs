//! UCX's view of this host's devices.

use std::ffi::CStr;
use std::io;
use std::ptr::null_mut;

use weft_ucx_sys::*;

use crate::library::{self, check};
use crate::settings::Settings;
use crate::{Config, requests};

/// How the names of UCX's transports for RDMA hardware begin.
const RDMA: [&str; 4] = ["rc_", "dc_", "ud_", "srd/"];
/// Those that never leave a node.
const LOCAL: [&str; 6] = ["self/", "sysv/", "posix/", "cma/", "knem/", "xpmem/"];

pub struct Context {
    pub ucp: &'static Ucp,
    pub handle: ucp_context_h,
}

impl Context {
    pub fn open(config: &Config) -> io::Result<Self> {
        let (ucp, mut handle) = (library::load()?, null_mut());
        let settings = Settings::read(ucp, config.has_rdma_port)?;
        let features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP;
        let fields = UCP_PARAM_FIELD_FEATURES
            | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS
            | UCP_PARAM_FIELD_REQUEST_INIT;
        let parameters = ucp_params_t {
            field_mask: fields.into(),
            request_init: Some(requests::clear),
            features: features.into(),
            // In a large job UCX then prefers transports that keep nothing for each peer.
            estimated_num_eps: config.job_size as usize,
            ..Default::default()
        };
        // SAFETY: the parameters hold what their mask says. Nothing newer than 1.13 is used.
        let status =
            unsafe { ucp.ucp_init_version(1, 13, &parameters, settings.handle, &mut handle) };
        let context = check("ucp_init", status).map(|()| Self { ucp, handle })?;
        requests::learn_size(ucp, handle).map(|()| context)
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
