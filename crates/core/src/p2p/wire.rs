//! The kinds of message that the protocols exchange.

use weft_datatype::Buffer;
use weft_transport::{Header, Remote};

use crate::RequestId;

// These are matched: the header's key is the context, and its tag is the tag.

/// The payload is the message.
pub const EAGER: u8 = 0;
/// An [`Offer`] alone, which costs no credit.
pub const BARE_OFFER: u8 = 1;
/// An [`Offer`], then the [`Remote`] place that the message can be fetched from.
pub const OFFER_AT: u8 = 2;
/// An [`Offer`], then the message: a short synchronous send.
pub const OFFER_WITH: u8 = 3;
/// [`OFFER_AT`], from a sender that would rather be asked if it is waiting by then.
pub const OFFER_EITHER: u8 = 4;
pub const LAST_MATCHED: u8 = OFFER_EITHER;
/// The payload is the length of an eager message, whose [`PART`]s follow at once.
pub const IN_PARTS: u8 = 13;
pub const PART: u8 = 14;
/// An [`Offer`] whose [`PART`]s follow at once: a long synchronous send.
pub const OFFER_IN_PARTS: u8 = 19;
/// The payload is an [`Offer`] that was made with this header. Its message's [`PART`]s follow at once.
pub const FOLLOW_UP: u8 = 18;

// In these the header's tag is a request of the rank that gets them.

/// The offered message was received.
pub const TAKEN: u8 = 15;
/// Stream the first `key` bytes of the offered message, to the request in the payload.
pub const ASK: u8 = 5;
/// The next part of a message that was asked for.
pub const DATA: u8 = 6;
/// [`ASK`], which a sender that is not waiting for this send answers with [`FETCH`].
pub const ASK_IF_AWAITED: u8 = 16;
/// Fetch the message after all, from the [`Remote`] place in the payload.
pub const FETCH: u8 = 17;
/// The offer was removed before it matched.
pub const WITHDRAWN: u8 = 7;

/// Remove, if it has not matched, the offer with this header and the request in the payload.
pub const WITHDRAW: u8 = 8;
/// The tag is credit given back. A non-zero key says that the receiver has no room for payloads.
pub const CREDIT: u8 = 9;
/// A step in connecting at the port in the payload. The tag says which, and the key names the attempt.
pub const KNOCK: u8 = 20;
/// For the handler of active messages.
pub const ACTIVE: u8 = 10;
/// [`ASK`] for a buffer with gaps, where a bulk transfer cannot be placed.
pub const ASK_PIECES: u8 = 11;
/// The next part of a tool's memo, whose whole length is the key.
pub const MEMO: u8 = 12;

/// Is the root in the payload that of the broadcast with this header?
pub const ASK_ROOT: u8 = 21;
/// It is not.
pub const OTHER_ROOT: u8 = 22;

/// Make bare, if it has not matched, the offer that is named as in [`WITHDRAW`].
pub const RECALL: u8 = 30;
/// The offer of the request in the tag is now bare, so nothing will be fetched.
pub const RECALLED: u8 = 31;

#[inline(always)]
pub fn header(kind: u8, tag: u32, key: u64) -> Header {
    Header { kind, tag, key }
}

/// The start of every offer.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
pub struct Offer {
    pub len: u64,
    /// The sender's request.
    pub request: u32,
}

impl Offer {
    pub const SIZE: usize = size_of::<Self>();

    pub fn of(request: RequestId, data: &Buffer) -> Self {
        Self {
            len: data.len() as u64,
            request: request.to_bits(),
        }
    }

    /// The offer and what follows it.
    pub fn split(payload: &[u8]) -> Option<(Self, &[u8])> {
        let (offer, rest) = payload.split_at_checked(Self::SIZE)?;
        Some((bytemuck::pod_read_unaligned(offer), rest))
    }
}

/// Whether a matched message is as long as its kind requires.
pub fn is_well_formed(kind: u8, payload: &[u8]) -> bool {
    match (kind, Offer::split(payload)) {
        (EAGER, _) => true,
        (BARE_OFFER, Some((_, rest))) => rest.is_empty(),
        (OFFER_AT | OFFER_EITHER, Some((_, rest))) => rest.len() == size_of::<Remote>(),
        (OFFER_WITH, Some((offer, rest))) => rest.len() as u64 == offer.len,
        _ => false,
    }
}
