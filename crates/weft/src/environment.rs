//! What a rank knows of its job from the start (MPI 5.0, 9.1 and 11.10).

use std::sync::OnceLock;

use weft_core::{Runtime, error};

use crate::{Comm, InterComm, Kind, Result};

static ENVIRONMENT: OnceLock<Environment> = OnceLock::new();

/// This process's surroundings. See [`environment`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Environment {
    /// All ranks of the job (`MPI_COMM_WORLD`).
    pub world: Comm,
    /// This process by itself (`MPI_COMM_SELF`).
    pub alone: Comm,
    /// The ranks that have [spawned](Comm::spawn) this job (`MPI_Comm_get_parent`).
    pub parent: Option<InterComm>,
    /// How many ranks it is useful to run in all (`MPI_UNIVERSE_SIZE`).
    pub universe_size: usize,
    /// Which of the job's programs this process runs, from 0 (`MPI_APPNUM`).
    pub program_number: usize,
    /// The name of this machine (`MPI_Get_processor_name`).
    pub host: String,
    /// The version of Weft.
    pub version: &'static str,
}

impl Environment {
    /// The caller is inside the gate.
    pub(crate) fn establish(runtime: &Runtime) -> &'static Self {
        fn named<K: Kind>(inner: &crate::comm::Inner, name: &str) -> Comm<K> {
            let comm = Comm::new(inner.clone());
            comm.set_name(name);
            comm
        }
        ENVIRONMENT.get_or_init(|| Self {
            world: named(runtime.world(), "MPI_COMM_WORLD"),
            alone: named(runtime.self_(), "MPI_COMM_SELF"),
            parent: runtime.parent().map(|it| named(it, "MPI_COMM_PARENT")),
            universe_size: runtime.job().universe_size() as usize,
            program_number: runtime.job().app_number() as usize,
            host: weft_bootstrap::host_name(),
            version: env!("CARGO_PKG_VERSION"),
        })
    }
}

/// This process's surroundings, once it has joined its job.
///
/// ```
/// # weft::launch(2, |world| {
/// let here = weft::environment()?;
/// println!("Weft {} on {}, with room for {}", here.version, here.host, here.universe_size);
/// assert_eq!((here.world.size(), here.alone.size(), here.program_number), (2, 1, 0));
/// assert!(here.parent.is_none());
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub fn environment() -> Result<&'static Environment> {
    let unjoined = || error!(Other, "environment was called before weft::run");
    ENVIRONMENT.get().ok_or_else(unjoined)
}
