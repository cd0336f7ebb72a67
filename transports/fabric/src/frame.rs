//! What travels ahead of every payload.

use bytemuck::{Pod, Zeroable};
use weft_transport::{Header, Process};

/// Asks for the long form of the key in [`Head::key`].
pub const WANT_KEY: u8 = Header::FIRST_PRIVATE_KIND;
/// Carries it.
pub const KEY: u8 = WANT_KEY + 1;
/// The sender is leaving, and sends no more messages.
pub const GOODBYE: u8 = WANT_KEY + 2;
/// Carries several messages.
pub const BATCH: u8 = WANT_KEY + 3;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub(crate) key: u64,
    pub(crate) tag: u32,
    pub(crate) from: u32,
    /// Counts the frames from one rank to another.
    pub(crate) number: u32,
    pub(crate) kind: u32,
}

impl Head {
    pub const SIZE: usize = size_of::<Self>();

    /// Marks a buffer that no frame has begun to fill.
    pub const BLANK: Self = Self {
        key: 0,
        tag: 0,
        from: u32::MAX,
        number: 0,
        kind: 0,
    };

    /// None if the head is blank, or names no rank of the job.
    pub fn sender(&self, job_size: u32) -> Option<Process> {
        (self.from < job_size).then_some(Process(self.from))
    }

    #[inline]
    pub(crate) fn header(&self) -> Header {
        Header {
            kind: self.kind as u8,
            tag: self.tag,
            key: self.key,
        }
    }
}
