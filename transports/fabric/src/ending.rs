//! How a link ends: by a fault, or with both ranks' consent.
//!
//! A library may throw away what it has not delivered when its endpoint closes. So each rank says
//! goodbye behind its last message, and closes only once it has heard every peer's.

use std::io;
use std::time::{Duration, Instant};

use weft_transport::{Event, Link};

use crate::receiving::Ready;
use crate::{Driver, Fabric, frame};

/// How long a rank whose own messages have left waits for a goodbye. A peer may have gone without
/// one, if it never heard of this rank.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Leaving {
    /// When a message was last seen waiting for a peer that may yet take it.
    since: Instant,
    /// The driver is taking its leave too.
    is_late: bool,
}

impl<D: Driver> Fabric<D> {
    /// Ends a link, and reports that unless an end was to be expected.
    #[cold]
    pub(crate) fn lose(&mut self, link: Link, cause: io::Error) {
        let connection = &self.connections[link.0 as usize];
        if !(connection.is_lost || connection.heard_goodbye || self.leaving.is_some()) {
            let theirs = connection.host.as_deref().unwrap_or("its host");
            let text = format!("{} from {} to {theirs}: {cause}", D::NAME, self.peers.host);
            let (peer, cause) = (connection.peer, io::Error::new(cause.kind(), text));
            self.ready
                .push_back(Ready::Event(Event::Failed { peer, cause }));
        }
        self.give_up(link);
    }

    pub(crate) fn give_up(&mut self, link: Link) {
        let connection = self.connection(link);
        if std::mem::replace(&mut connection.is_lost, true) {
            return;
        }
        let mut unposted = std::mem::take(&mut connection.backlog);
        if connection.host.is_some() {
            self.driver.disconnect(link);
        }
        let keyless = self.keyless.extract_if(|(owner, _), _| *owner == link.0);
        unposted.extend(keyless.flat_map(|(_, operations)| operations));
        for operation in unposted {
            self.conclude(operation, Ok(()));
        }
    }

    pub(crate) fn leave(&mut self) -> bool {
        let mut leaving = self
            .leaving
            .replace(Leaving::new())
            .unwrap_or_else(Leaving::new);
        for link in (0..self.connections.len() as u32).map(Link) {
            let connection = self.connection(link);
            let is_used = connection.sent != 0 || connection.received != 0;
            if is_used && !std::mem::replace(&mut connection.said_goodbye, true) {
                self.note(link, frame::GOODBYE, 0);
            }
        }
        let open = self.connections.iter().filter(|it| !it.is_lost);
        let mut unheard = open
            .filter(|it| it.said_goodbye && !it.heard_goodbye)
            .peekable();
        let has_heard_all = unheard.peek().is_none();
        // The last frame is the goodbye.
        if unheard.any(|it| it.frames > 1) {
            leaving.since = Instant::now();
        }
        let is_overdue = leaving.since.elapsed() > PATIENCE;
        let has_said_all = self
            .connections
            .iter()
            .all(|it| it.is_lost || it.frames == 0);
        leaving.is_late |= has_heard_all && has_said_all && self.unsent_notes.is_empty();
        if leaving.is_late {
            // The driver's endpoints are closing, so nothing more may be given to them.
            self.connections.iter_mut().for_each(|it| it.is_lost = true);
        }
        let is_done = is_overdue || leaving.is_late && self.driver.take_leave();
        self.leaving = Some(leaving);
        if is_done {
            self.shut_down();
        }
        is_done
    }

    pub(crate) fn shut_down(&mut self) {
        if std::mem::replace(&mut self.is_shut_down, true) {
            return;
        }
        (0..self.connections.len() as u32).for_each(|link| self.give_up(Link(link)));
        let unread = std::mem::take(&mut self.ready).into_iter();
        let keepers = unread.filter_map(|ready| match ready {
            Ready::Message(_, keeper) => Some(keeper),
            Ready::Event(_) => None,
        });
        for keeper in keepers.chain(self.polled.take()) {
            self.let_go(keeper);
        }
        self.driver.shut_down();
    }
}

impl Leaving {
    fn new() -> Self {
        Self {
            since: Instant::now(),
            is_late: false,
        }
    }
}

impl<D: Driver> Drop for Fabric<D> {
    fn drop(&mut self) {
        self.shut_down();
    }
}
