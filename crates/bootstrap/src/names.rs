//! Names and secrets for hosts, jobs and sockets.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use rustix::rand::{GetRandomFlags, getrandom};

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// A number that all who know `source` can work out.
pub fn name_from(source: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    hasher.finish()
}

/// Bytes that no other process can guess.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // The kernel fills up to 256 bytes in one call.
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(bytes)
}
