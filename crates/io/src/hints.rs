//! The hints of a file (MPI 5.0, 14.2.8). Rank 0's apply to all, and a bad value is ignored.

use bytemuck::{Pod, Zeroable};

use crate::Direction;
use crate::storage::Storage;

/// Gives the value of a key of the program's info object.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A window and its mask stay in the cache, where the file system is only a copy away.
const LOCAL_BUFFER: usize = 256 << 10;
const REMOTE_BUFFER: usize = 4 << 20;
const SIZES: std::ops::RangeInclusive<usize> = 1..=1 << 30;

/// The value of a hint that turns a method on or off.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Switch(usize);

impl Switch {
    pub const AUTOMATIC: Self = Self(0);
    pub const ENABLE: Self = Self(1);
    pub const DISABLE: Self = Self(2);
    const NAMES: [&str; 3] = ["automatic", "enable", "disable"];
}

#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Hints {
    pub aggregators: usize,
    pub buffer_size: usize,
    pub stripe: usize,
    two_phase_reads: Switch,
    two_phase_writes: Switch,
    pub sieve_reads: Switch,
    pub sieve_writes: Switch,
    pub mapping: Switch,
}

impl Hints {
    pub fn defaults(storage: &Storage, nodes: usize) -> Self {
        Self {
            aggregators: nodes,
            buffer_size: match storage.is_local() {
                true => LOCAL_BUFFER,
                false => REMOTE_BUFFER,
            },
            stripe: storage.block_size().clamp(*SIZES.start(), *SIZES.end()),
            ..Self::zeroed()
        }
    }

    pub fn two_phase(&self, direction: Direction) -> Switch {
        match direction {
            Direction::Read => self.two_phase_reads,
            Direction::Write => self.two_phase_writes,
        }
    }

    fn numbers(&mut self) -> [(&'static str, &mut usize); 3] {
        [
            ("cb_nodes", &mut self.aggregators),
            ("cb_buffer_size", &mut self.buffer_size),
            ("striping_unit", &mut self.stripe),
        ]
    }

    fn switches(&mut self) -> [(&'static str, &mut Switch); 5] {
        [
            ("romio_cb_read", &mut self.two_phase_reads),
            ("romio_cb_write", &mut self.two_phase_writes),
            ("romio_ds_read", &mut self.sieve_reads),
            ("romio_ds_write", &mut self.sieve_writes),
            ("weft_mmap", &mut self.mapping),
        ]
    }

    /// These hints, changed by those that the program gives for a group of `ranks`.
    pub fn updated(mut self, lookup: Lookup, ranks: u32) -> Self {
        let value = |key| Some(lookup(key)?.trim().to_ascii_lowercase());
        let buffering = match value("collective_buffering").as_deref() {
            Some("true") => Some(Switch::AUTOMATIC),
            Some("false") => Some(Switch::DISABLE),
            _ => None,
        };
        if let Some(both) = buffering {
            (self.two_phase_reads, self.two_phase_writes) = (both, both);
        }
        for (key, number) in self.numbers() {
            let given = value(key).and_then(|text| text.parse().ok());
            *number = given.filter(|it| SIZES.contains(it)).unwrap_or(*number);
        }
        for (key, switch) in self.switches() {
            let given = value(key).and_then(|text| Switch::NAMES.iter().position(|it| *it == text));
            *switch = given.map_or(*switch, Switch);
        }
        self.aggregators = self.aggregators.min(ranks as usize);
        self
    }

    pub fn list(mut self) -> Vec<(&'static str, String)> {
        let buffering = [self.two_phase_reads, self.two_phase_writes] != [Switch::DISABLE; 2];
        let mut list = vec![("collective_buffering", buffering.to_string())];
        list.extend((self.numbers()).map(|(key, number)| (key, number.to_string())));
        list.extend((self.switches()).map(|(key, switch)| (key, Switch::NAMES[switch.0].into())));
        list
    }
}

/// The permissions of a new file, before the umask.
pub fn permissions(lookup: Lookup) -> u32 {
    let given = lookup("file_perm").and_then(|text| u32::from_str_radix(text.trim(), 8).ok());
    given.filter(|&bits| bits <= 0o777).unwrap_or(0o666)
}
