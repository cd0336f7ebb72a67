//! A message that arrived before its receive, in 16 bytes plus any longer payload.

use std::ptr::NonNull;

use weft_datatype::Buffer;

use super::wire::{self, Offer};

/// Enough for a bare offer.
const INLINE: usize = 13;

pub enum Stored {
    Inline {
        kind: u8,
        len: u8,
        bytes: [u8; INLINE],
    },
    /// Owns a `Box<[u8]>`, which as it is would make this a word longer.
    Boxed {
        kind: u8,
        len: u32,
        bytes: NonNull<u8>,
    },
}

const _: () = assert!(size_of::<Option<Stored>>() == 16 && Offer::SIZE <= INLINE);

impl Stored {
    /// `payload` is well formed for its kind.
    #[inline(always)]
    pub fn new(kind: u8, payload: &[u8]) -> Self {
        let mut bytes = [0; INLINE];
        if payload.len() <= INLINE {
            // SAFETY: it fits. A buffer copies a few bytes without a call.
            unsafe {
                Buffer::bytes(payload.as_ptr(), payload.len()).pack(
                    0,
                    bytes.as_mut_ptr(),
                    payload.len(),
                )
            };
            let len = payload.len() as u8;
            return Self::Inline { kind, len, bytes };
        }
        Self::boxed(kind, payload.into())
    }

    #[inline(always)]
    pub fn boxed(kind: u8, payload: Box<[u8]>) -> Self {
        Self::Boxed {
            kind,
            len: payload.len() as u32,
            bytes: NonNull::from(Box::leak(payload)).cast(),
        }
    }

    #[inline(always)]
    pub fn kind(&self) -> u8 {
        let (Self::Inline { kind, .. } | Self::Boxed { kind, .. }) = *self;
        kind
    }

    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes, .. } => &bytes[..usize::from(*len)],
            // SAFETY: these are the parts of a box that `self` owns.
            Self::Boxed { len, bytes, .. } => unsafe {
                std::slice::from_raw_parts(bytes.as_ptr(), *len as usize)
            },
        }
    }

    pub fn offer(&self) -> Option<Offer> {
        let (offer, _) = Offer::split(self.payload()).filter(|_| self.kind() != wire::EAGER)?;
        Some(offer)
    }

    pub fn message_len(&self) -> usize {
        self.offer()
            .map_or(self.payload().len(), |offer| offer.len as usize)
    }

    /// What it counts against the limit on unexpected messages.
    #[inline(always)]
    pub fn cost(&self) -> usize {
        super::flow::cost(self.kind(), self.payload().len())
    }
}

impl Drop for Stored {
    #[inline(always)]
    fn drop(&mut self) {
        if let Self::Boxed { len, bytes, .. } = *self {
            let bytes = NonNull::slice_from_raw_parts(bytes, len as usize);
            // SAFETY: these are the parts of the box that `boxed` leaked.
            drop(unsafe { Box::from_raw(bytes.as_ptr()) });
        }
    }
}
