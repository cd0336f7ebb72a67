//! A channel between threads whose receiver can sleep on a descriptor.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use rustix::event::{EventfdFlags, eventfd};

pub struct Sender<T>(mpsc::Sender<T>, Arc<OwnedFd>);
pub struct Receiver<T>(mpsc::Receiver<T>, Arc<OwnedFd>);

pub fn new<T>() -> io::Result<(Sender<T>, Receiver<T>)> {
    let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (sender, receiver) = mpsc::channel();
    Ok((Sender(sender, bell.clone()), Receiver(receiver, bell)))
}

impl<T> Sender<T> {
    pub fn send(&self, letter: T) {
        // A receiver that has gone needs no letter, and a bell whose counter is full still rings.
        let _ = self.0.send(letter);
        let _ = rustix::io::write(&self.1, &1u64.to_ne_bytes());
    }
}

impl<T> Receiver<T> {
    pub fn next(&self) -> Option<T> {
        self.0.try_recv().ok()
    }

    /// Readable once a letter has been sent since the last [`silence`](Self::silence).
    pub fn bell(&self) -> &OwnedFd {
        &self.1
    }

    /// Look for letters after this, and only then sleep.
    pub fn silence(&self) {
        // It fails if the bell is silent already.
        let _ = rustix::io::read(&self.1, &mut [0; 8]);
    }
}
