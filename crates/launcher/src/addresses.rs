//! The ranks' published addresses. The head holds them all, and a node those that it has needed.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    /// See [`Event::Joined`](crate::protocol::Event::Joined).
    pub round: u32,
    pub rank: u32,
}

/// The addresses that are known, and who waits for each of the others.
pub struct Addresses<Asker> {
    known: HashMap<Key, Vec<u8>>,
    awaited: HashMap<Key, Vec<Asker>>,
}

impl<Asker> Addresses<Asker> {
    pub fn new() -> Self {
        Self {
            known: HashMap::new(),
            awaited: HashMap::new(),
        }
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        self.known.get(&key).cloned()
    }

    /// Returns whether this asker is the first to wait.
    pub fn wait_for(&mut self, key: Key, asker: Asker) -> bool {
        let askers = self.awaited.entry(key).or_default();
        askers.push(asker);
        askers.len() == 1
    }

    /// Returns those who were waiting.
    pub fn insert(&mut self, key: Key, address: Vec<u8>) -> Vec<Asker> {
        self.known.insert(key, address);
        self.awaited.remove(&key).unwrap_or_default()
    }
}
