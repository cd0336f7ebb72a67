//! How a link ends: by a fault, or with both ranks' consent.
//!
//! A library may throw away what it has not delivered when its endpoint closes. So each rank says
//! goodbye behind its last message, and closes only once it has heard every peer's.

use std::io;
use std::time::{Duration, Instant};

use weft_transport::{Event, Link, Process};

use crate::receiving::Ready;
use crate::{Driver, Fabric, frame};

/// How often a goodbye is repeated. A peer that never heard of this rank may have gone without one,
/// and only a send that fails tells it from one that is slow.
const REPEAT: Duration = Duration::from_secs(1);
/// How long the driver gets to take its leave. By then the peers have all that was sent to them.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Leaving {
    /// With the time of the last goodbyes.
    AwaitingPeers(Instant),
    /// Since this time.
    AwaitingDriver(Instant),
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

    /// Ends every link that a lost message may have come by, as all behind it would wait for ever.
    #[cold]
    pub(crate) fn miss_message(&mut self, sender: Option<Process>, cause: &io::Error) {
        let mut links = match sender {
            Some(sender) => {
                let link = self.link_to(sender);
                // Only to name its host: the link ends either way.
                let _ = self.reach(link);
                vec![link]
            }
            None => Vec::from_iter(self.links().filter(|it| !self.is_lost(*it))),
        };
        if links.is_empty() {
            // The core must hear of it, and this rank has no peer to name.
            links.push(self.link_to(self.peers.me));
        }
        for link in links {
            self.lose(link, io::Error::new(cause.kind(), cause.to_string()));
        }
    }

    fn links(&self) -> impl Iterator<Item = Link> + use<D> {
        (0..self.connections.len() as u32).map(Link)
    }

    fn is_lost(&self, link: Link) -> bool {
        self.connections[link.0 as usize].is_lost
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
        if self.leaving.is_none() {
            self.driver.begin_leaving();
        }
        let now = Instant::now();
        match *self.leaving.get_or_insert(Leaving::AwaitingPeers(now)) {
            Leaving::AwaitingPeers(last) => {
                let repeats = now - last > REPEAT;
                if repeats {
                    self.leaving = Some(Leaving::AwaitingPeers(now));
                }
                if !self.say_goodbye(repeats) {
                    return false;
                }
                // The driver's endpoints will be closing, so nothing more may be given to them.
                self.connections.iter_mut().for_each(|it| it.is_lost = true);
                self.leaving = Some(Leaving::AwaitingDriver(now));
            }
            Leaving::AwaitingDriver(since) if now - since > PATIENCE => self.shut_down(),
            Leaving::AwaitingDriver(_) => {}
        }
        if !self.is_shut_down && self.driver.take_leave() {
            self.shut_down();
        }
        self.is_shut_down
    }

    /// True once every peer has been told and has answered, or is lost.
    fn say_goodbye(&mut self, repeats: bool) -> bool {
        self.send_batch();
        let mut is_done = true;
        for link in self.links() {
            let it = self.connection(link);
            if it.is_lost || it.sent == 0 && it.received == 0 {
                continue;
            }
            let is_first = !std::mem::replace(&mut it.said_goodbye, true);
            if is_first || repeats && it.frames == 0 && !it.heard_goodbye {
                self.note(link, frame::GOODBYE, 0);
            }
            let it = self.connection(link);
            is_done &= it.is_lost || it.heard_goodbye && it.frames == 0;
        }
        is_done && self.unsent_notes.is_empty()
    }

    pub(crate) fn shut_down(&mut self) {
        if std::mem::replace(&mut self.is_shut_down, true) {
            return;
        }
        self.links().for_each(|link| self.give_up(link));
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

impl<D: Driver> Drop for Fabric<D> {
    fn drop(&mut self) {
        self.shut_down();
    }
}
