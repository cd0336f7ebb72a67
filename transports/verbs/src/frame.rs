//! What goes ahead of a message's payload, and the checks on one that has arrived.

use std::io;

use bytemuck::{Pod, Zeroable};
use weft_transport::{Header, Remote};

use crate::ring::{self, Outlet};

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

/// What one of the transport's own frames says.
pub enum Notice {
    RingOffer(Outlet),
    Goodbye,
}

#[cold]
pub fn malformed() -> io::Error {
    io::Error::other("it sent a malformed frame")
}

impl Head {
    pub const SIZE: usize = size_of::<Self>();

    /// The head of a frame from the receive queue, if it tells the frame's length.
    #[inline]
    pub fn of(frame: &[u8]) -> Option<Self> {
        let (head, payload) = frame.split_at_checked(Self::SIZE)?;
        let head: Self = bytemuck::pod_read_unaligned(head);
        (head.len as usize == payload.len() && payload.len() <= MAX_PAYLOAD).then_some(head)
    }

    /// How many frames must come from the link's ring before this one. None if it cannot hold them:
    /// waiting for those would stop the receive queue for all peers.
    #[inline]
    pub fn frames_ahead(&self, delivered: u32, has_ring: bool) -> Option<u32> {
        let ahead = self.sequence.wrapping_sub(delivered);
        (ahead == 0 || has_ring && ahead <= ring::CELLS.into()).then_some(ahead)
    }

    #[inline]
    pub fn is_notice(&self) -> bool {
        self.kind >= Header::FIRST_PRIVATE_KIND
    }

    pub fn notice(&self) -> Option<Notice> {
        let (address, key) = (self.key, self.tag.into());
        match self.kind {
            RING_OFFER => Outlet::new(Remote { address, key }).map(Notice::RingOffer),
            GOODBYE => Some(Notice::Goodbye),
            _ => None,
        }
    }

    #[inline]
    pub fn header(&self) -> Header {
        let Self { kind, tag, key, .. } = *self;
        Header { kind, tag, key }
    }
}

#[cfg(test)]
mod tests {
    use weft_fuzz::{Rng, damage_bytes};

    use super::*;

    fn some_frame(random: &mut Rng, sequence: u32) -> (Vec<u8>, Vec<u8>) {
        let mut head = Head::zeroed();
        (head.sequence, head.tag) = (sequence, random.u32(..));
        head.key = random.u64(..1 << 47);
        head.kind = [RING_OFFER, GOODBYE, random.u8(..32)][random.usize(..6).min(2)];
        if !head.is_notice() {
            head.len = (MAX_PAYLOAD >> random.u8(..15)) as u32;
        }
        (bytemuck::bytes_of(&head).into(), vec![1; head.len as usize])
    }

    /// Takes a frame through the checks of the receive queue, and uses it as the transport would.
    fn is_taken(frame: &[u8], delivered: u32, has_ring: bool) -> Option<()> {
        let head = Head::of(frame)?;
        assert_eq!(frame[Head::SIZE..].len(), head.len as usize);
        assert!(head.len as usize <= MAX_PAYLOAD);
        let ahead = head.frames_ahead(delivered, has_ring)?;
        assert_eq!(delivered.wrapping_add(ahead), head.sequence);
        assert!(ahead <= u32::from(has_ring) * u32::from(ring::CELLS));
        if head.is_notice() {
            match head.notice()? {
                Notice::Goodbye => assert_eq!(head.kind, GOODBYE),
                Notice::RingOffer(mut outlet) => {
                    let ring = head.key..outlet.sign().address;
                    for _ in 0..=ring::CELLS {
                        assert!(ring.contains(&outlet.seal(&mut [0]).address));
                    }
                }
            }
        }
        Some(())
    }

    #[test]
    fn fuzz_frames() {
        weft_fuzz::run(|random| {
            let (delivered, has_ring) = (random.i32(-100..100) as u32, random.bool());
            let ahead = random.u32(..=u32::from(ring::CELLS)) * u32::from(has_ring);
            let (mut head, mut payload) = some_frame(random, delivered.wrapping_add(ahead));
            assert!(is_taken(&[&head[..], &payload].concat(), delivered, has_ring).is_some());
            damage_bytes(random, &mut head);
            // A faulty peer may send as much as it says, up to what the device lets into a slot.
            if let Some(damaged) = head.get(..Head::SIZE).filter(|_| random.bool()) {
                let len = bytemuck::pod_read_unaligned::<Head>(damaged).len;
                payload.resize(SLOT.min(len as usize), 1);
            }
            head.extend(payload);
            is_taken(&head[..head.len().min(SLOT)], delivered, has_ring).is_some()
        });
    }
}
