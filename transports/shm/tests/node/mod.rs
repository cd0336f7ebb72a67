use rustix::fs::{MemfdFlags, memfd_create};
use weft_shm::{Config, Shm};
use weft_transport::Process;

/// All the ranks of a node, in this process.
pub fn open(ranks: u32) -> Vec<Shm> {
    let memory = memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
    let open = |rank| {
        Shm::open(Config {
            memory: memory.try_clone().unwrap(),
            me: Process(rank),
            local_size: ranks,
            local_rank_of: Box::new(|process| process.0),
            launcher_pid: None,
            single_copy: true,
            crowded: false,
        })
    };
    (0..ranks).map(open).collect::<Result<_, _>>().unwrap()
}
