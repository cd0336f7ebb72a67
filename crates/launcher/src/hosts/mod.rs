//! The hosts of a job, and which rank goes to which.

mod file;
#[cfg(test)]
mod fuzz;
mod mapping;
pub mod slurm;

use std::net::{IpAddr, Ipv6Addr, UdpSocket};

use anyhow::{Context, Result, ensure};

use crate::command_line::MAX_RANKS;

pub use file::read_file;
pub use mapping::{MapBy, Placement, RankBy, Slots};

/// One entry of a list of hosts. A host may have several.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    /// How many ranks it takes before the next entry does.
    pub slots: u32,
    pub max_slots: Option<u32>,
}

impl Host {
    pub fn new(name: impl Into<String>, slots: u32) -> Self {
        Self {
            name: name.into(),
            slots,
            max_slots: None,
        }
    }
}

/// Reads `a,b:4`.
pub fn parse_list(text: &str) -> Result<Vec<Host>> {
    let entries = text
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty());
    let host = |entry| split_entry(entry).map(|(name, slots)| Host::new(name, slots.unwrap_or(1)));
    entries.map(host).collect()
}

/// Reads `NAME` or `NAME:SLOTS`. An IPv6 address needs brackets to be given slots.
fn split_entry(entry: &str) -> Result<(&str, Option<u32>)> {
    let is_ipv6 = |text: &str| text.parse::<Ipv6Addr>().is_ok();
    let (name, slots) = match entry.rsplit_once(':') {
        Some((name, slots)) if !is_ipv6(entry) && !entry.ends_with(']') => (name, Some(slots)),
        _ => (entry, None),
    };
    let address = name.trim_matches(['[', ']']);
    // A leading dash would be an option to ssh.
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c));
    ensure!(is_name || is_ipv6(address), "{name:?} is not a host name");
    Ok((address, slots.map(parse_slots).transpose()?))
}

fn parse_slots(text: &str) -> Result<u32> {
    let slots = text.parse().ok().filter(|&slots| slots <= MAX_RANKS);
    slots.with_context(|| format!("{text:?} is not a number of slots from 0 to {MAX_RANKS}"))
}

/// Whether a name means this host, as far as can be told without asking a name server.
pub fn is_this_host(name: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    }
    let own = weft_bootstrap::host_name();
    let short = own.split('.').next().unwrap_or_default();
    ["localhost", &own, short]
        .iter()
        .any(|own| own.eq_ignore_ascii_case(name))
}
