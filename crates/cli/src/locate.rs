//! `weft locate`: the locality of each list of CPUs, for ranks that another launcher has bound,
//! or that of each network device.

use std::io::{self, Write};

use anyhow::Result;
use rustix::thread::{CpuSet, sched_setaffinity};
use weft_topology::Nic;

pub fn run(cpu_lists: &[String]) -> Result<()> {
    // Discovery sees only the allowed CPUs, and this process inherited the binding of one rank.
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    sched_setaffinity(None, &all)?;
    // SAFETY: this program has started no thread.
    let machine = unsafe { weft_launcher::discover_machine() }?;
    for list in cpu_lists {
        let cpus: Vec<u32> = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
        writeln!(io::stdout(), "{}", machine.locate(&cpus))?;
    }
    Ok(())
}

pub fn nics() -> Result<()> {
    for nic in Nic::discover()? {
        writeln!(io::stdout(), "{nic}")?;
    }
    Ok(())
}
