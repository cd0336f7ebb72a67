//! The part of `weft info` that shows what would carry a job's messages from this host, and why.

use std::io::Write;

use anyhow::Result;
use weft_core::Settings;
use weft_core::settings::Transports;
use weft_topology::{Candidate, Chooser, Interface, Level, Locality, NETWORKS, Nic};

pub fn show(out: &mut impl Write, settings: &Settings, nics: &[Nic]) -> Result<()> {
    let chooser = Chooser {
        filter: &settings.tcp_interfaces,
        nics,
        locality: Locality::default(),
        local_rank: 0,
        spans_nodes: true,
    };
    let candidates = chooser.judge(Interface::all()?);
    transports(out, settings, &candidates)?;
    devices(out, nics)?;
    writeln!(
        out,
        "\nAddresses for TCP: the fastest first, and of equals a rank takes the nearest"
    )?;
    for Candidate {
        interface,
        passed_over,
        ..
    } in &candidates
    {
        let speed = match interface.megabits {
            0 => String::new(),
            megabits => format!("{} Gb/s", f64::from(megabits) / 1000.0),
        };
        let verdict = match passed_over {
            Some(reason) => format!("passed over: {reason}"),
            None if interface.is_loopback() => "offered to this node".into(),
            None => "offered".into(),
        };
        let (name, address) = (&interface.name, interface.address.to_string());
        writeln!(out, "  {name:<11} {address:<24} {speed:>9}  {verdict}")?;
    }
    Ok(())
}

fn transports(out: &mut impl Write, settings: &Settings, addresses: &[Candidate]) -> Result<()> {
    writeln!(
        out,
        "\nTransports: two ranks use the first that reaches from one to the other"
    )?;
    let has_address = addresses.iter().any(|it| it.passed_over.is_none());
    for name in ["shm"].into_iter().chain(NETWORKS) {
        let verdict = match name {
            _ if !Transports::BUILT.contains(&name) => "passed over: not in this build",
            _ if !settings.transports.allows(name) => "passed over: WEFT_TRANSPORTS leaves it out",
            "tcp" if !has_address => "cannot open: it has no address to use",
            "shm" => "chosen for ranks on this node",
            _ if settings.transports.allows("shm") => "chosen for ranks on other nodes",
            _ => "chosen for all ranks",
        };
        writeln!(out, "  {name:<7}{verdict}")?;
    }
    Ok(())
}

fn devices(out: &mut impl Write, nics: &[Nic]) -> Result<()> {
    writeln!(out, "\nNetwork devices: where hwloc finds them attached")?;
    for Nic { name, locality } in nics {
        let place = |level: Level| Some(format!("  {} {}", level.name(), locality.domain(level)?));
        let place: String = [Level::Package, Level::NumaNode]
            .into_iter()
            .filter_map(place)
            .collect();
        let place = if place.is_empty() {
            "  the whole machine"
        } else {
            &place
        };
        writeln!(out, "  {name:<10}{place}")?;
    }
    if nics.is_empty() {
        writeln!(out, "  none")?;
    }
    Ok(())
}
