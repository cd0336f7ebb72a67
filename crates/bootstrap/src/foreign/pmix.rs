//! A PMIx client, over the system's libpmix, which is loaded only when a launcher calls for it.
//!
//! The few types and functions used are declared here, as the PMIx standard's ABI fixes them, so
//! that a Weft built without PMIx's headers still runs under `srun --mpi=pmix`.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::thread;

use libloading::Library;
use weft_signals::with_signals_blocked;

use super::{Identity, Manager, is_slurm_task, number_nodes};
use crate::{Doing, Error};

const LIBRARY: &str = "libpmix.so.2";
const KEY: &CStr = c"weft.address";
/// `PMIX_RANK_WILDCARD`, `PMIX_GLOBAL`, `PMIX_BOOL`, `PMIX_STRING` and `PMIX_UINT32`.
const WHOLE_JOB: u32 = u32::MAX - 1;
const GLOBAL: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;

/// `pmix_proc_t`
#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    string: *const c_char,
    largest_member: [usize; 3],
}

/// `pmix_info_t`
#[repr(C)]
struct Directive {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

type Directives = *const Directive;

struct Functions {
    init: unsafe extern "C" fn(*mut Process, Directives, usize) -> c_int,
    finalize: unsafe extern "C" fn(Directives, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, Directives, usize) -> c_int,
    get: unsafe extern "C" fn(
        *const Process,
        *const c_char,
        Directives,
        usize,
        *mut *mut Value,
    ) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

struct Client {
    call: Functions,
    me: Process,
}

pub struct Pmix {
    client: Client,
    identity: Identity,
}

impl Functions {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: each field has the signature that the standard gives its function. The library
        // is never unloaded, because its thread may outlive the client.
        unsafe {
            let library = Box::leak(Box::new(Library::new(LIBRARY)?));
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }
}

impl Client {
    fn start() -> Result<Self, Error> {
        let call = Functions::load().map_err(|error| {
            Error::Launcher(format!(
                "the launcher uses PMIx, but {error}: put {LIBRARY} on the library path, \
                 or use `srun --mpi=pmi2` or mpiexec"
            ))
        })?;
        let init = move || {
            let (namespace, rank) = ([0; 256], 0);
            let mut me = Process { namespace, rank };
            // SAFETY: the pointer is to a live value of the right type.
            (unsafe { (call.init)(&mut me, null(), 0) }, me)
        };
        // PMIx's thread inherits the name and the mask that mark a thread as Weft's.
        let starter = thread::Builder::new().name("weft-pmix".into());
        let starter = with_signals_blocked(|| starter.spawn(init)).doing("start a thread")?;
        let (status, me) = starter.join().expect("PMIx_Init does not panic");
        let client = Self { call, me };
        client.check(status, "PMIx_Init")?;
        Ok(client)
    }

    fn check(&self, status: c_int, action: impl std::fmt::Display) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function returns a static string for any status.
        let reason = unsafe { CStr::from_ptr((self.call.error_string)(status)) };
        Err(Error::Launcher(format!(
            "{action} failed: {}",
            reason.to_string_lossy()
        )))
    }

    /// The value under a key of a rank, which must be of the given kind.
    fn get(&self, rank: u32, key: &CStr, kind: u16) -> Result<Data, Error> {
        let (process, mut place) = (Process { rank, ..self.me }, null_mut());
        // SAFETY: the pointers are valid for the call.
        let status = unsafe { (self.call.get)(&process, key.as_ptr(), null(), 0, &mut place) };
        let action = format_args!("PMIx_Get of {key:?} for rank {rank}");
        self.check(status, action)?;
        // SAFETY: on success the caller owns a value from malloc.
        let value = unsafe {
            let value = place.read();
            libc::free(place.cast());
            value
        };
        let wrong_kind = || Error::Launcher(format!("{action} gave type {}", value.kind));
        (value.kind == kind)
            .then_some(value.data)
            .ok_or_else(wrong_kind)
    }

    fn number(&self, rank: u32, key: &CStr) -> Result<u32, Error> {
        // SAFETY: the kind says which member is set.
        Ok(unsafe { self.get(rank, key, UINT32)?.number })
    }

    fn string(&self, rank: u32, key: &CStr) -> Result<String, Error> {
        // SAFETY: as above. The string, if there is one, is from malloc too.
        unsafe {
            let string = self.get(rank, key, STRING)?.string;
            let text = (!string.is_null()).then(|| CStr::from_ptr(string).to_string_lossy().into());
            libc::free(string.cast_mut().cast());
            Ok(text.unwrap_or_default())
        }
    }

    /// A barrier that brings all values to each node's server, where ranks fetch those they need.
    /// Fetching them from other nodes on demand sometimes hangs under Slurm 22.05.
    fn fence(&self) -> Result<(), Error> {
        const COLLECT: &[u8] = b"pmix.collect";
        let (kind, data) = (BOOL, Data { flag: true });
        let mut collect = Directive {
            key: [0; 512],
            flags: 0,
            value: Value { kind, data },
        };
        collect.key[..COLLECT.len()].copy_from_slice(COLLECT);
        // SAFETY: there is one directive, and no processes means all of this job's.
        let status = unsafe { (self.call.fence)(null(), 0, &collect, 1) };
        self.check(status, "PMIx_Fence")
    }
}

impl Pmix {
    pub fn connect() -> Result<Self, Error> {
        let client = Client::start()?;
        let Process { namespace, rank } = client.me;
        let neighbours = client.string(WHOLE_JOB, c"pmix.lpeers")?;
        let leader = neighbours.split(',').filter_map(|r| r.parse().ok()).min();
        let namespace = CStr::from_bytes_until_nul(&namespace).unwrap_or_default();
        let identity = Identity {
            job_name: namespace.to_string_lossy().into(),
            rank,
            leader: leader.unwrap_or(rank),
            // The standard lets a launcher of one program leave this out.
            app_number: client.number(rank, c"pmix.appnum").unwrap_or(0),
            universe_size: client.number(WHOLE_JOB, c"pmix.univ.size")?,
            launcher_pid: is_slurm_task().then(std::os::unix::process::parent_id),
        };
        Ok(Self { client, identity })
    }
}

impl Manager for Pmix {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn nodes(&self) -> Result<Vec<u32>, Error> {
        let ranks = 0..self.client.number(WHOLE_JOB, c"pmix.job.size")?;
        // Slurm gives no node ids.
        let hosts = ranks.map(|rank| self.client.string(rank, c"pmix.hname"));
        Ok(number_nodes(hosts.collect::<Result<_, _>>()?))
    }

    fn share(&self, value: &str) -> Result<(), Error> {
        let client = &self.client;
        let text = CString::new(value).expect("values are hexadecimal");
        let string = text.as_ptr();
        let (kind, data) = (STRING, Data { string });
        // SAFETY: the key and the value are valid for the call, which copies them.
        let status = unsafe { (client.call.put)(GLOBAL, KEY.as_ptr(), &Value { kind, data }) };
        client.check(status, "PMIx_Put")?;
        // SAFETY: the client is initialized.
        client.check(unsafe { (client.call.commit)() }, "PMIx_Commit")?;
        client.fence()
    }

    fn fetch(&self, rank: u32) -> Result<String, Error> {
        self.client.string(rank, KEY)
    }

    fn abort(&self, status: u8) {
        // SAFETY: the message is a C string, and no processes means all of this job's.
        unsafe { (self.client.call.abort)(status.into(), c"MPI_Abort".as_ptr(), null(), 0) };
    }

    fn finalize(&self) {
        // SAFETY: the client is initialized. After this call, others fail with a status.
        unsafe { (self.client.call.finalize)(null(), 0) };
    }
}
