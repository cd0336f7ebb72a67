//! What a connection carries once the handshake is over: a head, then its payload.

use bytemuck::{Pod, Zeroable};
use weft_transport::Header;

/// The longest payload of a message, and so the most that a peer can make a rank buffer.
pub const MAX_PAYLOAD: usize = 256 << 10;

/// A payload that the receiver may buffer.
pub const MESSAGE: u16 = 0;
/// A payload of any length, which the receiver must place.
pub const BULK: u16 = 1;
/// The last frame. Without it, the end of the stream means that the peer died.
pub const GOODBYE: u16 = 2;
/// A head alone, to be skipped.
const PADDING: u16 = 3;

/// In the byte order of the hosts, which the handshake has found to be the same.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub form: u16,
    pub kind: u16,
    pub tag: u32,
    pub key: u64,
    pub len: u64,
}

impl Head {
    pub const SIZE: usize = size_of::<Self>();
    pub const PADDING: Self = Self {
        form: PADDING,
        kind: 0,
        tag: 0,
        key: 0,
        len: 0,
    };

    pub fn new(form: u16, header: Header, len: usize) -> Self {
        Self {
            form,
            kind: header.kind.into(),
            tag: header.tag,
            key: header.key,
            len: len as u64,
        }
    }

    pub fn goodbye() -> Self {
        Self {
            form: GOODBYE,
            ..Self::zeroed()
        }
    }

    pub fn header(&self) -> Header {
        Header {
            kind: self.kind as u8,
            tag: self.tag,
            key: self.key,
        }
    }

    pub fn is_valid(&self) -> bool {
        let longest = match self.form {
            MESSAGE => MAX_PAYLOAD,
            BULK => isize::MAX as usize,
            GOODBYE => 0,
            _ => return false,
        };
        self.kind < Header::FIRST_PRIVATE_KIND.into() && self.len <= longest as u64
    }
}
