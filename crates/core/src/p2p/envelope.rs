//! The envelope of a message (MPI 5.0, 3.2.3).

use weft_transport::Header;

use crate::{Context, Process};

/// What messages are matched by. In a pattern, the peer and the tag may be wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: u64,
    pub peer: u32,
    pub tag: i32,
}

/// Which fields of a pattern are wildcards: bit 0 for the peer, bit 1 for the tag.
pub type Wildcards = usize;

impl Envelope {
    pub const ANY_PEER: u32 = u32::MAX;
    pub const ANY_TAG: i32 = -1;

    #[inline(always)]
    pub fn new(context: Context, peer: Process, tag: i32) -> Self {
        Self {
            context: context.0,
            peer: peer.0,
            tag,
        }
    }

    #[inline(always)]
    pub fn of(from: Process, header: Header) -> Self {
        Self::new(Context(header.key), from, header.tag as i32)
    }

    #[inline(always)]
    pub fn header(self, kind: u8) -> Header {
        super::wire::header(kind, self.tag as u32, self.context)
    }

    #[inline(always)]
    pub fn process(self) -> Process {
        Process(self.peer)
    }

    #[inline(always)]
    pub fn wildcards(self) -> Wildcards {
        usize::from(self.peer == Self::ANY_PEER) | usize::from(self.tag == Self::ANY_TAG) << 1
    }

    /// The pattern with these wildcards that this envelope matches.
    #[inline(always)]
    pub fn masked(mut self, wildcards: Wildcards) -> Self {
        if wildcards & 1 != 0 {
            self.peer = Self::ANY_PEER;
        }
        if wildcards & 2 != 0 {
            self.tag = Self::ANY_TAG;
        }
        self
    }

    #[inline(always)]
    pub fn accepts(self, message: Self) -> bool {
        self.context == message.context
            && (self.peer == message.peer || self.peer == Self::ANY_PEER)
            && (self.tag == message.tag || self.tag == Self::ANY_TAG)
    }
}
