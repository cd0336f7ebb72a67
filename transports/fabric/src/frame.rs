//! What travels ahead of every payload.

use bytemuck::{Pod, Zeroable};
use weft_transport::Header;

/// Asks for the long form of the key in [`Head::key`].
pub const WANT_KEY: u8 = Header::FIRST_PRIVATE_KIND;
/// Carries it.
pub const KEY: u8 = WANT_KEY + 1;
/// The sender is leaving, and sends no more messages.
pub const GOODBYE: u8 = WANT_KEY + 2;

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

    #[inline]
    pub(crate) fn header(&self) -> Header {
        Header {
            kind: self.kind as u8,
            tag: self.tag,
            key: self.key,
        }
    }
}
