//! What lies where in a pair's memory.

use std::sync::atomic::{AtomicBool, AtomicU64};

use super::cell::Cell;
use super::{LINE, SHUTTLE_BYTES};
use crate::assist::Claims;
use crate::cpu::Apart;

/// The words beside one direction's rings.
#[repr(C)]
pub struct Signals {
    /// How far the receiver has read: cells in the low half, payload bytes in the high half.
    pub consumed: Apart<AtomicU64>,
    pub flags: Apart<Flags>,
    pub claims: Apart<Claims>,
}

#[repr(C)]
pub struct Flags {
    /// The receiver polls this ring, so the sender need not call.
    pub watched: AtomicBool,
    /// The sender found no room, and may be asleep.
    pub starved: AtomicBool,
}

/// The start of a pair's memory. The shuttle's payload, the cell rings, the byte rings and the
/// pallets follow.
#[repr(C)]
pub struct Head {
    pub directions: [Signals; 2],
    pub shuttle: Apart<Cell>,
}

/// The sizes of a pair's parts, which shrink as the node gets more ranks.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub cells: u32,
    pub ring_bytes: u32,
}

impl Geometry {
    pub fn for_ranks(ranks: u32) -> Self {
        // About 4 MiB of rings for a rank that sends to every neighbour.
        let ring_bytes = ((4 << 20) / ranks.next_power_of_two()).clamp(16 << 10, 1 << 20);
        let cells = (ring_bytes / 1024).clamp(64, 256);
        Self { cells, ring_bytes }
    }

    pub fn max_payload(self) -> usize {
        (self.ring_bytes as usize / 4).min(32 << 10)
    }

    pub fn pair_bytes(self) -> usize {
        self.bytes_offset(2) + self.pallet_bytes()
    }

    pub fn pallet_bytes(self) -> usize {
        self.ring_bytes as usize
    }

    pub fn cells_offset(self, direction: usize) -> usize {
        size_of::<Head>() + SHUTTLE_BYTES + direction * self.cells as usize * LINE
    }

    pub fn bytes_offset(self, direction: usize) -> usize {
        self.cells_offset(2) + direction * self.ring_bytes as usize
    }
}
