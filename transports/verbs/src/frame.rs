//! What goes ahead of a message's payload.

use bytemuck::{Pod, Zeroable};
use weft_transport::Header;

/// Beyond this, a fetch costs less than the two copies.
pub const MAX_PAYLOAD: usize = 8 << 10;
/// A buffer for one frame, in whole cache lines.
pub const SLOT: usize = (Head::SIZE + MAX_PAYLOAD).next_multiple_of(64);
/// How many frames a peer may have in this rank's receive queue.
pub const WINDOW: u8 = 32;

/// The key is the address of a ring for the peer to write to, and the tag is its remote key.
pub const RING_OFFER: u8 = Header::FIRST_PRIVATE_KIND;
/// Nothing follows.
pub const GOODBYE: u8 = Header::FIRST_PRIVATE_KIND + 1;

/// The room that a receiver has made since it last said so.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Credit {
    pub slots: u8,
    pub cells: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// Counts the link's frames, which come by two ways: the ring and the receive queue.
    pub sequence: u32,
    pub tag: u32,
    pub key: u64,
    pub len: u32,
    pub kind: u8,
    pub unused: u8,
    pub credit: Credit,
}

impl Head {
    pub const SIZE: usize = size_of::<Self>();

    #[inline]
    pub fn header(&self) -> Header {
        let Self { kind, tag, key, .. } = *self;
        Header { kind, tag, key }
    }
}
