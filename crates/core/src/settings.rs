//! The `WEFT_*` settings. Each is declared once, here; the environment and `weft info` follow.

use std::time::Duration;

use weft_datatype::SimdLevel;
use weft_topology::{InterfaceFilter, NETWORKS};

use crate::{Result, error};

/// A setting, as its users see it.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub name: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

/// A type that a setting can have.
pub trait Value: Sized {
    /// The error says what would have been accepted.
    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $field:ident: $type:ty = $name:literal, $default:literal;)+) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $field: $type,)+
        }

        pub const ALL: &[Description] = &[$(Description {
            name: $name,
            default: $default,
            help: concat!($($help),+).trim_ascii_start(),
        },)+];

        impl Settings {
            /// Takes each setting's text from `lookup`. A blank one has its default.
            pub fn read(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
                Ok(Self { $($field: parse($name, lookup($name), $default)?,)+ })
            }
        }
    };
}

settings! {
    /// The transports that carry messages between ranks, from shm, verbs, ucx, ofi and tcp,
    /// separated by commas. With all, Weft chooses by the hardware.
    transports: Transports = "WEFT_TRANSPORTS", "all";
    /// The interfaces that TCP may use, by name or subnet, as in eth0,ib*,10.1.0.0/16. One that
    /// starts with ^ is left out.
    tcp_interfaces: InterfaceFilter = "WEFT_TCP_INTERFACES", "";
    /// After how many seconds without a sign of life from a peer's host TCP gives it up.
    tcp_timeout: Timeout = "WEFT_TCP_TIMEOUT", "30";
    /// The devices or ports that verbs may use, as in mlx5_0,mlx5_1:2.
    verbs_ports: String = "WEFT_VERBS_PORTS", "";
    /// The entry of a port's GID table that verbs uses. With auto, the best for routing.
    verbs_gid_index: Option<u8> = "WEFT_VERBS_GID_INDEX", "auto";
    /// The InfiniBand service level of verbs' packets.
    verbs_service_level: UpTo<15> = "WEFT_VERBS_SERVICE_LEVEL", "0";
    /// The traffic class of verbs' packets on RoCE: four times the DSCP, plus the ECN bits.
    verbs_traffic_class: UpTo<255> = "WEFT_VERBS_TRAFFIC_CLASS", "0";
    /// After about how many seconds without an answer from a peer's device verbs gives it up.
    verbs_timeout: Timeout = "WEFT_VERBS_TIMEOUT", "30";
    /// After how many seconds without a connection to a peer the libfabric transport gives it up.
    ofi_timeout: Timeout = "WEFT_OFI_TIMEOUT", "30";
    /// How much of the program's memory stays registered with an RDMA device between transfers.
    registration_cache: Bytes = "WEFT_REGISTRATION_CACHE", "4G";
    /// Rank 0 prints the version and the transports in use.
    verbose: bool = "WEFT_VERBOSE", "0";
    /// The folder in which to write an OTF2 trace of the job's calls.
    trace: String = "WEFT_TRACE", "";
    /// Rank 0 prints the time and the bytes of each kind of call as the job ends.
    profile: bool = "WEFT_PROFILE", "0";
    /// Reports errors in the program's use of MPI, such as deadlocks and mismatched types.
    check: bool = "WEFT_CHECK", "0";
    /// Long messages on a node may go straight from one process to the other, where the system allows.
    single_copy: bool = "WEFT_SINGLE_COPY", "1";
    /// How much memory a rank gives to messages that arrive before their receive. Beyond it,
    /// payloads stay with their senders.
    unexpected_limit: Bytes = "WEFT_UNEXPECTED_LIMIT", "24M";
    /// One-sided operations and locks go by messages, as between nodes, on all but shared windows.
    rma_emulation: bool = "WEFT_RMA_EMULATION", "0";
    /// The widest vector instructions to use, if the CPU has them: avx512, avx2 or portable.
    simd: SimdLevel = "WEFT_SIMD", "avx512";
    /// Forces algorithms for collectives wherever they can run, as in allreduce=ring,bcast=binomial.
    coll_algorithm: String = "WEFT_COLL_ALGORITHM", "";
    /// The table that chooses algorithms for collectives, in place of the one that `weft tune`
    /// leaves in ~/.config/weft/collectives.txt.
    coll_table: String = "WEFT_COLL_TABLE", "";
    /// After how many seconds MPI_Comm_connect gives up on a server that does not accept, unless its
    /// info has a timeout.
    connect_timeout: Timeout = "WEFT_CONNECT_TIMEOUT", "180";
    /// The folder that holds the names of MPI_Publish_name, in place of ~/.cache/weft/names. Jobs
    /// that share it find each other's names.
    name_directory: String = "WEFT_NAME_DIRECTORY", "";
}

fn parse<T: Value>(name: &str, text: Option<String>, default: &str) -> Result<T> {
    let text = text
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty());
    let text = text.unwrap_or(default);
    T::parse(text).map_err(|expected| error!(Other, "{name} is {text:?}, but must be {expected}"))
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        Self::read(&|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(&|_| None).expect("the defaults are valid")
    }
}

/// A message for each variable in the environment that looks like a setting and is none.
pub fn misspellings() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, _)| {
        let name = name.to_str()?;
        let names = ALL.iter().map(|setting| setting.name);
        let known = names.clone().any(|known| known == name)
            || weft_bootstrap::variables::ALL.contains(&name);
        let upper = name.to_ascii_uppercase();
        if known || !upper.starts_with("WEFT_") {
            return None;
        }
        let nearest = names.min_by_key(|known| strsim::damerau_levenshtein(known, &upper))?;
        Some(format!("{name} is not a setting; did you mean {nearest}?"))
    })
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err("1 or 0".into()),
        }
    }
}

impl Value for SimdLevel {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "avx512" | "avx-512" => Ok(Self::Avx512),
            "avx2" => Ok(Self::Avx2),
            "portable" => Ok(Self::Portable),
            _ => Err("avx512, avx2 or portable".into()),
        }
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Value for InterfaceFilter {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpTo<const MOST: u8>(pub u8);

impl<const MOST: u8> Value for UpTo<MOST> {
    fn parse(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|&number| number <= MOST);
        number
            .map(Self)
            .ok_or_else(|| format!("a whole number from 0 to {MOST}"))
    }
}

impl Value for Option<u8> {
    fn parse(text: &str) -> Result<Self, String> {
        match UpTo::<255>::parse(text) {
            Ok(UpTo(number)) => Ok(Some(number)),
            Err(_) if text.eq_ignore_ascii_case("auto") => Ok(None),
            Err(expected) => Err(format!("auto or {expected}")),
        }
    }
}

/// Long enough for the kernel's probes, which are at least a second apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(pub Duration);

impl Value for Timeout {
    fn parse(text: &str) -> Result<Self, String> {
        match text.trim_end_matches(['s', ' ']).parse() {
            Ok(seconds @ 3..=900) => Ok(Self(Duration::from_secs(seconds))),
            _ => Err("a whole number of seconds from 3 to 900".into()),
        }
    }
}

/// A size, with an optional K, M or G for powers of 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

impl Value for Bytes {
    fn parse(text: &str) -> Result<Self, String> {
        let digits = text.find(|c: char| !c.is_ascii_digit());
        let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
        let unit = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => Some(1),
            "k" | "kb" | "kib" => Some(1 << 10),
            "m" | "mb" | "mib" => Some(1 << 20),
            "g" | "gb" | "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = unit.and_then(|unit| number.parse::<usize>().ok()?.checked_mul(unit));
        let expected = || "a number of bytes, such as 65536, 64K or 2G".into();
        bytes.map(Self).ok_or_else(expected)
    }
}

/// The transports that the user named. With none, all are allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transports(Vec<&'static str>);

impl Transports {
    pub fn is_automatic(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self, name: &str) -> bool {
        self.0.contains(&name)
    }

    pub fn allows(&self, name: &str) -> bool {
        self.is_automatic() || self.names(name)
    }
}

impl Value for Transports {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self(Vec::new()));
        }
        let known = [&["shm"], &NETWORKS[..]].concat();
        let find = |name| known.iter().find(|it| it.eq_ignore_ascii_case(name));
        let names = text.split([',', ' ']).filter(|name| !name.is_empty());
        let names: Option<Vec<_>> = names.map(|name| find(name).copied()).collect();
        let expected = || format!("all, or a list from {}", known.join(", "));
        let names = names.filter(|names| !names.is_empty());
        names.map(Self).ok_or_else(expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, text: &str) -> Result<Settings> {
        Settings::read(&|asked| (asked == name).then(|| text.into()))
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        for text in ["2097152", "2M", " 2 MiB\r", "2048k"] {
            let settings = with("WEFT_UNEXPECTED_LIMIT", text).unwrap();
            assert_eq!(settings.unexpected_limit, Bytes(2 << 20));
        }
        assert!(with("WEFT_VERBOSE", "True").unwrap().verbose);
        assert!(with("WEFT_SINGLE_COPY", "").unwrap().single_copy);
        let settings = with("WEFT_TRANSPORTS", "SHM, tcp").unwrap();
        assert!(settings.transports.allows("shm"));
    }

    #[test]
    fn a_bad_value_is_named() {
        for (name, text) in [
            ("WEFT_VERBOSE", "loud"),
            ("WEFT_UNEXPECTED_LIMIT", "1.5M"),
            ("WEFT_UNEXPECTED_LIMIT", "99999999999999G"),
            ("WEFT_TRANSPORTS", "shm,smh"),
            ("WEFT_TCP_TIMEOUT", "0"),
            ("WEFT_VERBS_SERVICE_LEVEL", "16"),
            ("WEFT_VERBS_GID_INDEX", "-1"),
            ("WEFT_TCP_INTERFACES", "eth0,10.0.0.0/33"),
            ("WEFT_TCP_INTERFACES", "10.0.0"),
        ] {
            let message = with(name, text).unwrap_err().to_string();
            assert!(message.contains(name) && message.contains(text));
        }
    }
}
