//! One send, put, get or atomic, from its start until the library has finished with it.

use weft_transport::{Link, Span, Token};

use crate::Work;
use crate::buffers::Buffer;

/// It has a fixed address, by which a library knows it.
#[repr(C)]
pub struct Operation<Hold> {
    /// The library's own, while it is pending. First and of this size, to serve as `fi_context2`.
    pub scratch: [usize; 8],
    pub link: Link,
    pub work: Work,
    pub local: Span,
    /// How the library knows the local memory, once that is registered.
    pub descriptor: usize,
    pub hold: Option<Hold>,
    /// How many bytes follow `local`, in a transfer that is longer than the library allows.
    pub(crate) rest: usize,
    pub(crate) buffer: Option<Buffer>,
    /// Where the end of `local` is copied when it has finished, for a result that came to a buffer.
    pub(crate) result: Option<Span>,
    pub(crate) token: Option<Token>,
}

impl<Hold> Operation<Hold> {
    #[inline]
    pub(crate) fn new(link: Link, work: Work, local: Span) -> Self {
        Self {
            scratch: [0; 8],
            link,
            work,
            local,
            descriptor: 0,
            hold: None,
            rest: 0,
            buffer: None,
            result: None,
            token: None,
        }
    }

    /// One whose local memory is the first `len` bytes of `buffer`.
    #[inline]
    pub(crate) fn buffered(link: Link, work: Work, buffer: Buffer, len: usize) -> Self {
        Self {
            descriptor: buffer.descriptor,
            buffer: Some(buffer),
            ..Self::new(link, work, Span::new(buffer.start, len))
        }
    }

    /// Leaves all beyond `longest` bytes for later.
    pub(crate) fn cut(&mut self, longest: usize) {
        let whole = self.local.len + self.rest;
        self.local.len = whole.min(longest);
        self.rest = whole - self.local.len;
    }

    /// Moves on from a piece that has finished to the next.
    pub(crate) fn advance(&mut self) {
        let done = std::mem::take(&mut self.local.len);
        self.local.address += done;
        if let Work::Get(remote) | Work::Put(remote) = &mut self.work {
            remote.address += done as u64;
        }
        self.cut(done);
    }
}
