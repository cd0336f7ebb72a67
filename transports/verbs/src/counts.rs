//! What the transport has done, for tests and for `WEFT_VERBOSE`.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub messages: u64,
    /// Messages that were written to a ring.
    pub by_ring: u64,
    pub work_requests: u64,
    /// Work requests that asked for a completion.
    pub signalled: u64,
    /// Calls that posted them.
    pub posts: u64,
    /// Work requests that only checked that a peer is alive.
    pub probes: u64,
    pub atomics: u64,
    /// Of the caller's memory.
    pub registrations: u64,
    /// Bytes of the messages sent, and of the puts and gets that were not done in place.
    pub bytes_copied: u64,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.messages, "messages"),
            (self.by_ring, "by ring"),
            (self.work_requests, "work requests"),
            (self.signalled, "signalled"),
            (self.posts, "posts"),
            (self.probes, "probes"),
            (self.atomics, "atomics"),
            (self.registrations, "registrations"),
            (self.bytes_copied, "bytes copied"),
        ];
        f.write_str(
            &counts
                .map(|(count, what)| format!("{count} {what}"))
                .join(", "),
        )
    }
}
