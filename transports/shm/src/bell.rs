//! Waking a sleeping rank. A datagram socket, unlike a futex, can be awaited together with a
//! network's descriptors; an abstract one needs no descriptor passed and leaves no file.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{Ordering, fence};

use crate::directory::Identity;

pub struct Bell(UnixDatagram);

fn address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("weft-bell-{name:016x}"))
}

impl Bell {
    pub fn hang(name: u64) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address(name)?)?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    pub fn arm(&self, me: &Identity) -> RawFd {
        // Bounded, since any local process can write to an abstract address.
        let _stale_rings = (0..16).map_while(|_| self.0.recv(&mut []).ok()).count();
        // Release: a waker reads the bell's name after this flag.
        me.asleep.store(true, Ordering::Release);
        // SeqCst: the flag is visible before the caller's last poll. Wakers have no such fence,
        // which is why the contract makes the first sleep short.
        fence(Ordering::SeqCst);
        self.0.as_raw_fd()
    }

    pub fn disarm(&self, me: &Identity) {
        // Relaxed: a late reader rings once too often.
        me.asleep.store(false, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn wake(&self, peer: &Identity) {
        // Relaxed: a hint, which `ring` confirms.
        if peer.asleep.load(Ordering::Relaxed) {
            self.ring(peer);
        }
    }

    #[cold]
    fn ring(&self, peer: &Identity) {
        // AcqRel: pairs with `arm`, and publishes what the peer is woken for.
        if peer.asleep.swap(false, Ordering::AcqRel) {
            // Every sleep is timed, so a ring that fails only delays the peer.
            let _ = address(peer.bell.load(Ordering::Relaxed))
                .and_then(|bell| self.0.send_to_addr(&[], &bell));
        }
    }
}
