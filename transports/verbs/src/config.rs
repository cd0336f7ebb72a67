//! What the caller decides.

use std::time::Duration;

pub struct Config<'a> {
    /// The devices or ports allowed, as in `mlx5_0` and `mlx5_1:2`. Empty for all.
    pub ports: Vec<&'a str>,
    pub gid_index: Option<u8>,
    /// From this rank to a device, on any scale. Asked only if there is a choice.
    pub distance_to: &'a dyn Fn(&str) -> u8,
    /// A node's ranks take turns on ports that are equally good.
    pub turn: usize,
    pub route: Route,
    pub cache: weft_registration::Limits,
    pub limits: Limits,
    /// Whether rank 0 prints its [`Counts`](crate::Counts) as it closes.
    pub reports: bool,
}

impl Config<'_> {
    /// With no number, whether any port of the device is allowed.
    pub(crate) fn allows(&self, device: &str, number: Option<u8>) -> bool {
        let names = |entry: &&str| match entry.split_once(':') {
            Some((name, port)) => name == device && number.is_none_or(|it| port.parse() == Ok(it)),
            None => *entry == device,
        };
        self.ports.is_empty() || self.ports.iter().any(names)
    }
}

/// How packets travel.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub service_level: u8,
    pub traffic_class: u8,
    /// How long a peer may be out of reach.
    pub timeout: Duration,
}

/// The most that the transport uses. A device's own limits, and that on locked memory, lower them.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes in one work request: at least a whole message of 8 KiB and its head.
    pub message: u32,
    /// Bytes that a work request carries in itself.
    pub inline: usize,
    /// Work requests posted on one connection.
    pub depth: usize,
    /// Completions awaited on one port.
    pub signals: usize,
    /// Buffers to receive in. There are half as many to send from.
    pub buffers: usize,
    /// Peers that get a ring.
    pub rings: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: 1 << 30,
            // With its other fields, such a request fills four cache lines on ConnectX.
            inline: 220,
            depth: 64,
            signals: 1024,
            buffers: 256,
            rings: 16,
        }
    }
}
