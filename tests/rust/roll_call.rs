//! A rank that uses only the bootstrap layer. It checks that the node's memory is shared and that
//! every address arrives, then prints where it is.

use std::fs::File;
use std::os::unix::fs::FileExt;

use weft_bootstrap::{Job, MAX_ADDRESS};

/// As long as an address can be, and with every kind of byte.
fn address(rank: u32) -> Vec<u8> {
    (rank..).take(MAX_ADDRESS).map(|n| n as u8).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let job = Job::join()?;
    let memory = File::from(job.node_memory().try_clone_to_owned()?);
    let place = |rank| 4 * u64::from(job.local_rank_of(rank));
    memory.write_all_at(&job.rank().to_ne_bytes(), place(job.rank()))?;
    let secret = job.publish(&address(job.rank()))?;

    let node = job.node_of(job.rank());
    for peer in 0..job.size() {
        assert_eq!(job.lookup(peer)?, address(peer));
        if job.node_of(peer) == node {
            let mut written = [0; 4];
            memory.read_exact_at(&mut written, place(peer))?;
            assert_eq!(u32::from_ne_bytes(written), peer);
        }
    }
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname")?;
    let (rank, size, nodes) = (job.rank(), job.size(), job.node_count());
    let (local_rank, local_size) = (job.local_rank(), job.local_size());
    let program = job.app_number();
    println!(
        "rank={rank}/{size} node={node}/{nodes} local={local_rank}/{local_size} \
         program={program} host={} secret={secret:?}",
        host.trim()
    );
    job.finalize();
    Ok(())
}
