//! Registering memory with UCX.

use std::io;
use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use weft_fabric::Registry;
use weft_registration::{Access, Registrar};
use weft_transport::{Remote, Span};
use weft_ucx_sys::*;

use crate::context::Context;
use crate::library::check;

const READ: u32 = UCP_MEM_MAP_PROT_LOCAL_READ;
const WRITE: u32 = READ | UCP_MEM_MAP_PROT_LOCAL_WRITE;
const FOR_PEERS: u32 = UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE;
/// The bytes allowed for UCX's buffers on one network, once its queues have been shortened.
const POOLS: usize = 8 << 20;

pub struct Mapping {
    context: Rc<Context>,
    pub handle: ucp_mem_h,
    /// No other mapping has had it, so a peer may remember what it stands for.
    key: u64,
    /// What a peer turns into a [`RemoteKey`](crate::keys::RemoteKey). Empty if peers have no rights.
    pub packed_key: Vec<u8>,
}

impl Mapping {
    fn pack(&self) -> io::Result<Vec<u8>> {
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

pub struct Mapper {
    pub context: Rc<Context>,
    pub last_key: u64,
}

impl Mapper {
    /// A worker that cannot register its buffers does not fail, but retries for ever as it opens.
    /// Only a trial tells, since a privileged process may exceed its limit.
    pub fn try_room_for_pools(&mut self, networks: usize) -> io::Result<()> {
        let trial = vec![0u8; networks * POOLS];
        let mapped = self.map(Span::new(trial.as_ptr(), trial.len()).range(), WRITE);
        mapped.map(drop).map_err(|cause| {
            let size = trial.len() >> 20;
            io::Error::other(format!(
                "UCX cannot lock {size} MiB for its buffers: {cause}"
            ))
        })
    }

    fn map(&mut self, bytes: Range<usize>, rights: u32) -> io::Result<Mapping> {
        let fields = UCP_MEM_MAP_PARAM_FIELD_ADDRESS
            | UCP_MEM_MAP_PARAM_FIELD_LENGTH
            | UCP_MEM_MAP_PARAM_FIELD_PROT
            | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        let parameters = ucp_mem_map_params_t {
            field_mask: fields.into(),
            address: bytes.start as _,
            length: bytes.len(),
            prot: rights,
            memory_type: UCS_MEMORY_TYPE_HOST,
            ..Default::default()
        };
        let (context, mut handle) = (self.context.clone(), null_mut());
        // SAFETY: the parameters hold what their mask says.
        let status = unsafe {
            context
                .ucp
                .ucp_mem_map(context.handle, &parameters, &mut handle)
        };
        check("ucp_mem_map", status)?;
        self.last_key += 1;
        let mut mapping = Mapping {
            context,
            handle,
            key: self.last_key,
            packed_key: Vec::new(),
        };
        if rights & FOR_PEERS != 0 {
            mapping.packed_key = mapping.pack()?;
        }
        Ok(mapping)
    }
}

impl Registrar for Mapper {
    type Region = Mapping;

    fn register(&mut self, bytes: Range<usize>, access: Access) -> io::Result<Mapping> {
        let rights = match access {
            Access::LocalRead => READ,
            Access::LocalWrite => WRITE,
            Access::RemoteRead => READ | UCP_MEM_MAP_PROT_REMOTE_READ,
            Access::RemoteWrite => WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE,
        };
        self.map(bytes, rights)
    }
}

impl Registry for Mapper {
    fn open_window(&mut self, bytes: Range<usize>) -> io::Result<Mapping> {
        self.map(bytes, WRITE | FOR_PEERS)
    }

    fn remote(mapping: &Mapping, address: usize) -> Remote {
        let (address, key) = (address as u64, mapping.key);
        Remote { address, key }
    }
}
