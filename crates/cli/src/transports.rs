//! The part of `weft info` that shows what would carry a job's messages from this host, and why.

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use weft_core::Settings;
use weft_core::networks::{Site, Survey, Verdict};
use weft_topology::{Candidate, Chooser, Interface, Level, Locality, Nic, RdmaPort};

pub fn show(out: &mut impl Write, settings: &Settings, nics: &[Nic]) -> Result<()> {
    let chooser = Chooser {
        filter: &settings.tcp_interfaces,
        nics,
        locality: Locality::default(),
        local_rank: 0,
        spans_nodes: true,
    };
    let candidates = chooser.judge(Interface::all()?);
    transports(out, settings, nics)?;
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

/// Opens the networks as a rank of a job on two nodes would, and closes them again.
fn transports(out: &mut impl Write, settings: &Settings, nics: &[Nic]) -> Result<()> {
    let rdma_ports = RdmaPort::active();
    let survey = Survey::of(&Site {
        settings,
        rdma_ports: &rdma_ports,
        nics: &|| nics.to_vec(),
        locality: Locality::default(),
        local_rank: 0,
        job_size: 2,
        spans_nodes: true,
        is_neighbour: Rc::new(|_| false),
    });
    writeln!(
        out,
        "\nTransports: two ranks use the first that reaches from one to the other"
    )?;
    let (shm, mut users) = match settings.transports.allows("shm") {
        true => ("chosen for ranks on this node", "ranks on other nodes"),
        false => ("passed over: WEFT_TRANSPORTS leaves it out", "all ranks"),
    };
    writeln!(out, "  shm    {shm}")?;
    for (name, verdict) in survey.0 {
        let verdict = match verdict {
            Verdict::PassedOver(reason) => format!("passed over: {reason}"),
            Verdict::Failed(cause) => format!("cannot open: {cause}"),
            Verdict::Open(opened) => {
                let users = std::mem::replace(&mut users, "ranks that lack the above");
                format!("chosen for {users}: {}", opened.description)
            }
        };
        writeln!(out, "  {name:<7}{verdict}")?;
    }
    if !rdma_ports.is_empty() {
        writeln!(out, "\nActive RDMA ports")?;
    }
    Ok(rdma_ports
        .iter()
        .try_for_each(|port| writeln!(out, "  {port}"))?)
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
