//! How a client and a server agree to connect (MPI 5.0, 11.9).
//!
//! The client knocks at a port. The server answers yes when it accepts, and no if the port is or
//! becomes closed. The client has the last word, because it may have given up meanwhile.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weft_transport::Header;

use super::{Exchange, wire};
use crate::{Context, Engine, Process, Result};

// The tags of a `wire::KNOCK`.
const KNOCK: u32 = 0;
const YES: u32 = 1;
const NO: u32 = 2;

/// One attempt to connect, as either end sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Visit {
    pub peer: Process,
    /// Minted by the client, and used by both to set the communicator up.
    pub context: Context,
}

#[derive(Default)]
pub struct Ports {
    opened: u32,
    /// The clients that wait at each open port.
    open: FxHashMap<u32, VecDeque<Visit>>,
    /// The visits for which a yes or a no is awaited, and that once it has come.
    replies: FxHashMap<Visit, Option<bool>>,
}

impl Exchange {
    fn say(&mut self, visit: Visit, word: u32, port: u32) {
        let header = wire::header(wire::KNOCK, word, visit.context.0);
        self.note(visit.peer, header, &port.to_le_bytes());
    }

    #[cold]
    pub(super) fn hear_knock(&mut self, peer: Process, header: Header, port: u32) {
        let context = Context(header.key);
        let (visit, ports) = (Visit { peer, context }, &mut self.ports);
        if header.tag == KNOCK {
            match ports.open.get_mut(&port) {
                Some(waiting) => waiting.push_back(visit),
                None => self.say(visit, NO, port),
            }
        } else if let Some(reply) = ports.replies.get_mut(&visit) {
            *reply = Some(header.tag == YES);
        } else if let Some(waiting) = ports.open.get_mut(&port) {
            waiting.retain(|&other| other != visit);
        }
    }
}

impl Engine {
    pub(crate) fn open_numbered_port(&self) -> u32 {
        let ports = &mut self.exchange.borrow_mut().ports;
        ports.opened = ports.opened.wrapping_add(1);
        ports.open.insert(ports.opened, VecDeque::new());
        ports.opened
    }

    /// False if it was not open.
    pub(crate) fn close_numbered_port(&self, port: u32) -> bool {
        let waiting = self.exchange.borrow_mut().ports.open.remove(&port);
        for &visit in waiting.iter().flatten() {
            self.exchange.borrow_mut().say(visit, NO, port);
        }
        self.hand_over_deferred();
        waiting.is_some()
    }

    /// Says `word` and awaits the reply. None if the wait was given up.
    async fn ask(
        &self,
        (visit, word, port): (Visit, u32, u32),
        mut gives_up: impl FnMut() -> bool,
    ) -> Result<Option<bool>> {
        self.exchange.borrow_mut().ports.replies.insert(visit, None);
        self.exchange.borrow_mut().say(visit, word, port);
        let loss = || self.exchange.borrow_mut().partners.failure_of(visit.peer);
        let reply = || self.exchange.borrow().ports.replies[&visit];
        (self.until(|| reply().is_some() || loss().is_some() || gives_up())).await;
        let reply = self.exchange.borrow_mut().ports.replies.remove(&visit);
        match (reply.flatten(), loss()) {
            (None, Some(loss)) => Err(loss),
            (reply, _) => Ok(reply),
        }
    }

    /// The client's part. Gives whether the server accepts, or none if the client gave up.
    pub(crate) async fn knock(
        &self,
        visit: Visit,
        port: u32,
        gives_up: impl FnMut() -> bool,
    ) -> Result<Option<bool>> {
        let answer = self.ask((visit, KNOCK, port), gives_up).await?;
        if answer != Some(false) {
            let last_word = answer.map_or(NO, |_| YES);
            self.exchange.borrow_mut().say(visit, last_word, port);
        }
        Ok(answer)
    }

    /// The server's part. None if the port is not open, or the server gave up.
    pub(crate) async fn admit(
        &self,
        port: u32,
        mut gives_up: impl FnMut() -> bool,
    ) -> Option<Visit> {
        loop {
            let mut next = None;
            let has_news = || {
                let ports = &mut self.exchange.borrow_mut().ports;
                let Some(waiting) = ports.open.get_mut(&port) else {
                    return true;
                };
                next = waiting.pop_front();
                next.is_some() || gives_up()
            };
            self.until(has_news).await;
            // A client that has died or given up is none of the server's business.
            if let Ok(Some(true)) = self.ask((next?, YES, port), || false).await {
                return next;
            }
        }
    }
}
