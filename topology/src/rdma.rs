//! A node's active RDMA ports, as the kernel lists them. Looking loads no library.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

/// The kinds of RDMA hardware that call for different transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    InfiniBand,
    Roce,
    Iwarp,
    Efa,
    OmniPath,
    Slingshot,
}

impl Fabric {
    /// The transports that drive it, the best first.
    pub fn transports(self) -> &'static [&'static str] {
        match self {
            Self::InfiniBand | Self::Roce => &["verbs", "ucx", "ofi"],
            // Its verbs interface works, but much of it is software in the kernel.
            Self::OmniPath => &["ofi", "verbs"],
            // None of these takes reliable connections made from exchanged addresses.
            Self::Iwarp | Self::Efa | Self::Slingshot => &["ofi"],
        }
    }
}

impl fmt::Display for Fabric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Roce => "RoCE",
            Self::Iwarp => "iWARP",
            Self::Efa => "EFA",
            Self::OmniPath => "Omni-Path",
            Self::Slingshot => "Slingshot",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RdmaPort {
    /// The device and the port's number, as in `mlx5_0:1`.
    pub name: String,
    pub fabric: Fabric,
}

impl RdmaPort {
    /// Those of this node, the one that a job should use first.
    pub fn active() -> Vec<Self> {
        Self::listed_in(Path::new("/sys/class"))
    }

    /// The same, from another copy of `/sys/class`.
    pub fn listed_in(classes: &Path) -> Vec<Self> {
        let mut ports = Vec::new();
        for device in entries(&classes.join("infiniband")) {
            for port in entries(&device.join("ports")) {
                if read(&port, "state").ends_with(" ACTIVE")
                    && let Some(fabric) = fabric_of(&device, &port)
                {
                    let name = format!("{}:{}", file_name(&device), file_name(&port));
                    ports.push(Self { name, fabric });
                }
            }
        }
        for device in entries(&classes.join("cxi")) {
            let (name, fabric) = (file_name(&device), Fabric::Slingshot);
            ports.push(Self { name, fabric });
        }
        // Next to a fabric that was bought for messages, RDMA on Ethernet is the storage network.
        ports.sort_by_key(|port| match port.fabric {
            Fabric::Slingshot | Fabric::Efa | Fabric::OmniPath => 0,
            Fabric::InfiniBand => 1,
            Fabric::Roce => 2,
            Fabric::Iwarp => 3,
        });
        ports
    }
}

impl fmt::Display for RdmaPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.fabric)
    }
}

fn fabric_of(device: &Path, port: &Path) -> Option<Fabric> {
    let driver = fs::read_link(device.join("device/driver")).unwrap_or_default();
    match (&*file_name(&driver), &*read(port, "link_layer")) {
        ("efa", _) => Some(Fabric::Efa),
        ("hfi1", _) => Some(Fabric::OmniPath),
        _ if read(device, "node_type").ends_with("RNIC") => Some(Fabric::Iwarp),
        (_, "InfiniBand") => Some(Fabric::InfiniBand),
        (_, "Ethernet") => Some(Fabric::Roce),
        _ => None,
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into()
}

fn read(folder: &Path, file: &str) -> String {
    let text = fs::read_to_string(folder.join(file)).unwrap_or_default();
    text.trim().into()
}
