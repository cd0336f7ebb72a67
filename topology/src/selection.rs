//! What a rank publishes about its networks, and which of them joins two ranks.

use crate::RdmaPort;

/// Every network transport, the best first. Ranks of one node use shared memory before any.
pub const NETWORKS: [&str; 4] = ["verbs", "ucx", "ofi", "tcp"];

/// The transports that drive a node's ports, in the order in which to try them.
pub fn fabrics_for(ports: &[RdmaPort]) -> Vec<&'static str> {
    let mut order = Vec::new();
    for name in ports.iter().flat_map(|port| port.fabric.transports()) {
        if !order.contains(name) {
            order.push(*name);
        }
    }
    order
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A rank's entry in the job's directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub host: String,
    /// The rank has only TCP, because no transport would open on its RDMA hardware.
    pub fell_back: bool,
    /// The name of each open network, with the rank's address in that network's own form.
    pub networks: Vec<(String, Vec<u8>)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectionError {
    #[error("it runs Weft {0}, and this rank Weft {VERSION}")]
    OtherVersion(String),
    #[error("the address that it published is damaged")]
    Damaged,
    #[error("the two have no network in common: {0}, and {1}")]
    NothingInCommon(String, String),
}

impl Card {
    /// Fields with a length ahead of each. In every version of Weft the first is that version.
    pub fn encode(&self) -> Vec<u8> {
        let networks = self.networks.iter();
        let networks = networks.flat_map(|(name, address)| [name.as_bytes(), address]);
        let fell_back = [u8::from(self.fell_back)];
        let fields = [VERSION.as_bytes(), self.host.as_bytes(), &fell_back]
            .into_iter()
            .chain(networks);
        let with_length = |field: &[u8]| [&(field.len() as u16).to_le_bytes(), field].concat();
        fields.flat_map(with_length).collect()
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, SelectionError> {
        fn field<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], SelectionError> {
            let (len, rest) = bytes.split_first_chunk().ok_or(SelectionError::Damaged)?;
            *bytes = rest;
            let field = bytes.split_off(..usize::from(u16::from_le_bytes(*len)));
            field.ok_or(SelectionError::Damaged)
        }
        let text = |field| String::from_utf8_lossy(field).into_owned();
        let version = text(field(&mut bytes)?);
        if version != VERSION {
            return Err(SelectionError::OtherVersion(version));
        }
        let (host, mut networks) = (text(field(&mut bytes)?), Vec::new());
        let fell_back = field(&mut bytes)? == [1];
        while !bytes.is_empty() {
            networks.push((text(field(&mut bytes)?), field(&mut bytes)?.to_vec()));
        }
        Ok(Self {
            host,
            fell_back,
            networks,
        })
    }

    pub fn address(&self, network: &str) -> Option<&[u8]> {
        let (_, address) = self.networks.iter().find(|(name, _)| name == network)?;
        Some(address)
    }

    /// The best network that both ranks have. It is the same whichever of them asks.
    pub fn common_network(&self, other: &Self) -> Result<&'static str, SelectionError> {
        let is_common = |name: &&str| self.address(name).and(other.address(name)).is_some();
        let nothing = || SelectionError::NothingInCommon(self.summary(), other.summary());
        NETWORKS.into_iter().find(is_common).ok_or_else(nothing)
    }

    fn summary(&self) -> String {
        let names: Vec<_> = self.networks.iter().map(|(name, _)| &**name).collect();
        match names.is_empty() {
            true => format!("{} has none that WEFT_TRANSPORTS allows", self.host),
            false => format!("{} has {}", self.host, names.join(",")),
        }
    }
}
