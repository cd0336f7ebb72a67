//! Carries mpiexec's standard input to a rank on another host.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::wire::Down;
use crate::guard;

/// Sends one piece at a time, so that input which the rank does not read never holds up an order.
pub fn forward(link: &Sender<Down>, taken: &Receiver<()>) {
    let (stdin, mut buffer) = (io::stdin(), vec![0; 1 << 16]);
    loop {
        let _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None);
        // What is typed while the job is in the background is meant for the shell.
        if stdin.is_terminal() && guard::is_in_background() {
            std::thread::sleep(Duration::from_millis(100));
            continue;
        }
        let len = match rustix::io::read(&stdin, &mut buffer[..]) {
            Err(Errno::AGAIN | Errno::INTR) => continue,
            // An input that cannot be read, as under nohup, has ended.
            read => read.unwrap_or(0),
        };
        let sent = link.send(Down::Input(buffer[..len].to_vec()));
        if sent.is_err() || len == 0 || taken.recv().is_err() {
            return;
        }
    }
}
