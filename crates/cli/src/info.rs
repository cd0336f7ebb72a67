//! `weft info`.

use std::io::{self, Write};

use anyhow::Result;
use weft_core::{Settings, settings};
use weft_launcher::Prefix;
use weft_topology::{Level, Machine, Nic, range_list};

#[derive(clap::Args)]
pub struct Options {
    /// Print only the MPI procedures that are not implemented, one a line
    #[arg(long)]
    missing: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let out = &mut io::stdout().lock();
    if options.missing {
        let mut names = weft_spec::missing().into_iter();
        return Ok(names.try_for_each(|name| writeln!(out, "{name}"))?);
    }
    writeln!(out, "Weft {}, MPI 5.0", env!("CARGO_PKG_VERSION"))?;
    let prefix = Prefix::of_this_program()?;
    for (abi, library) in [
        ("standard", "lib/libmpi_abi.so.1"),
        ("MPICH", "lib/mpich/libmpi.so.12"),
    ] {
        writeln!(out, "  {abi} ABI: {}", prefix.join(library).display())?;
    }
    // SAFETY: this program has started no thread.
    topology(out, &unsafe { weft_launcher::discover_machine() }?)?;
    // Settings that cannot be read are reported at the end, after the list of them.
    if let Ok(settings) = Settings::from_environment() {
        crate::transports::show(out, &settings, &Nic::discover()?)?;
    }
    settings(out)
}

fn settings(out: &mut impl Write) -> Result<()> {
    writeln!(out, "\nSettings")?;
    for setting in settings::ALL {
        let (name, default) = (setting.name, setting.default);
        match std::env::var_os(name) {
            Some(value) => writeln!(out, "  {name}={} (default {default})", value.display())?,
            None => writeln!(out, "  {name}={default}")?,
        }
        writeln!(out, "      {}", setting.help)?;
    }
    for misspelling in settings::misspellings() {
        eprintln!("weft: {misspelling}");
    }
    // A value that MPI_Init would refuse is an error here too.
    Settings::from_environment()?;
    Ok(())
}

fn topology(out: &mut impl Write, machine: &Machine) -> Result<()> {
    writeln!(out, "\nTopology: the CPUs that a job may use here")?;
    for level in Level::ALL {
        let objects = machine.objects(level);
        // Lists of single cores would fill the screen of a large node.
        let listed = matches!(level, Level::Package | Level::NumaNode | Level::L3Cache);
        let lists = objects.iter().filter(|_| listed);
        let lists = lists.map(|cpus| format!("  [{}]", range_list(cpus.iter().map(|c| c.number))));
        let lists: String = lists.collect();
        writeln!(out, "  {:<9}{:>4}{lists}", level.name(), objects.len())?;
    }
    Ok(())
}
