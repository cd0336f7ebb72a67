//! What processes are called on the wire, and what a caller must know to be let in.

use weft_transport::Process;

use crate::Identity;

/// Jobs number each other's processes differently, so the wire has names that all agree on.
pub trait Register: Send + Sync {
    fn name_of(&self, process: Process) -> u64;

    /// The secret in the [`Identity`] of a process that is to be called.
    fn secret_of(&self, process: Process) -> [u8; 32];

    /// For a caller that has shown that it knows this process's secret.
    fn process_named(&self, name: u64) -> Process;
}

/// Within one job a name is a rank, and all have the same secret.
impl Register for Identity {
    fn name_of(&self, process: Process) -> u64 {
        process.0.into()
    }

    fn secret_of(&self, _: Process) -> [u8; 32] {
        self.secret
    }

    fn process_named(&self, name: u64) -> Process {
        Process(name as u32)
    }
}
