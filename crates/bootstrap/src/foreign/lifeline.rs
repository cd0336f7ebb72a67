//! Finds a rank that was killed under srun, which lets the others wait for it for ever.
//!
//! A killed process has no last words, so others watch it, each from a thread that sleeps. A node's
//! first rank watches the node's other ranks, and they watch it. Since the first may
//! be alone, it also holds a connection to the next node, which its death closes.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{env, thread};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use weft_signals::with_signals_blocked;

use super::{Manager, leaving};
use crate::{Roster, Seat, random};

/// With [`SLURMS_TURN`] and the wait for last words, this must leave the job time to end within 1 s.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// If Slurm is ending the job, this rank dies soon after the others, and should blame none of them.
const SLURMS_TURN: Duration = Duration::from_millis(200);
/// Long enough for another watcher to end the job.
const TURN_TO_SPEAK: Duration = Duration::from_secs(1);
/// For a connection, and then for its first words.
const PATIENCE: Duration = Duration::from_secs(3);
/// Ends a caller's name, which is text and so never holds this byte.
const GOODBYE: u8 = 0xff;
const LONGEST_NAME: u64 = 256;

type Token = [u8; 16];

static OWN_SEAT: OnceLock<&Seat> = OnceLock::new();
static TO_NEXT_NODE: Mutex<Option<TcpStream>> = Mutex::new(None);

fn spawn(watch: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name("weft-lifeline".into());
    with_signals_blocked(|| thread.spawn(watch)).map(drop)
}

/// `watched` holds ranks of this node, with their processes.
pub fn watch_neighbours(
    manager: &dyn Manager,
    roster: &Roster,
    watched: Vec<(u32, Pid)>,
) -> io::Result<()> {
    if !leaving::is_under_slurm() {
        return Ok(());
    }
    let roster = Roster::open(roster.file().try_clone_to_owned()?).map_err(io::Error::other)?;
    let roster: &'static Roster = Box::leak(Box::new(roster));
    let seat_of = |rank| &roster.seats()[roster.local_rank_of(rank) as usize];
    OWN_SEAT.get_or_init(|| seat_of(manager.identity().rank));
    if watched.is_empty() {
        return Ok(());
    }
    spawn(move || {
        while !leaving::has_left() {
            for &(rank, process) in &watched {
                if test_kill_process(process) == Err(Errno::SRCH) && !seat_of(rank).finalized() {
                    thread::sleep(SLURMS_TURN);
                    // The first witness speaks for all, and later ones only if it then dies too.
                    thread::sleep(TURN_TO_SPEAK * seat_of(rank).add_witness().ilog2());
                    leaving::end_job_without(&leaving::name_here(rank));
                }
            }
            thread::sleep(LOOK_INTERVAL);
        }
    })
}

/// Starts to watch the previous node, and returns what that needs to [`attach`] itself.
pub fn offer() -> io::Result<String> {
    let (listener, token) = (TcpListener::bind((own_address()?, 0))?, random()?);
    let offer = format!("{} {}", listener.local_addr()?, hex::encode(token));
    spawn(move || {
        if let Ok(Some(name)) = await_death(listener, token) {
            thread::sleep(SLURMS_TURN);
            leaving::end_job_without(&name);
        }
    })?;
    Ok(offer)
}

/// This node's address on the network that Slurm itself uses.
fn own_address() -> io::Result<IpAddr> {
    let srun = env::var("SLURM_LAUNCH_NODE_IPADDR").map_err(io::Error::other)?;
    let srun: IpAddr = srun.parse().map_err(io::Error::other)?;
    if srun.is_loopback() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let probe = match srun {
        IpAddr::V4(_) => UdpSocket::bind("0.0.0.0:0")?,
        IpAddr::V6(_) => UdpSocket::bind("[::]:0")?,
    };
    // This only looks up a route. Nothing is sent, so any port serves.
    probe.connect((srun, 1))?;
    Ok(probe.local_addr()?.ip())
}

/// The name of the caller who knows `token`, if it goes without a goodbye. Only an orderly close
/// counts, because a firewall may reset a connection that is idle.
fn await_death(listener: TcpListener, token: Token) -> io::Result<Option<String>> {
    let line = loop {
        let (mut line, mut shown) = (listener.accept()?.0, Token::default());
        line.set_read_timeout(Some(PATIENCE))?;
        if line.read_exact(&mut shown).is_ok() && shown == token {
            break line;
        }
    };
    drop(listener);
    line.set_read_timeout(None)?;
    let mut name = Vec::new();
    line.take(LONGEST_NAME).read_to_end(&mut name)?;
    Ok(String::from_utf8(name).ok())
}

/// Lets the node that made `offer` watch this rank.
pub fn attach(offer: &str, rank: u32) -> io::Result<()> {
    let (address, token) = offer.split_once(' ').ok_or(io::ErrorKind::InvalidData)?;
    let address: SocketAddr = address.parse().map_err(io::Error::other)?;
    let token = hex::decode(token).map_err(io::Error::other)?;
    let mut line = TcpStream::connect_timeout(&address, PATIENCE)?;
    line.write_all(&[token, leaving::name_here(rank).into()].concat())?;
    if let Ok(mut kept) = TO_NEXT_NODE.lock() {
        *kept = Some(line);
    }
    Ok(())
}

/// Tells the watchers that this rank's end is no news.
pub fn release() {
    if let Some(seat) = OWN_SEAT.get() {
        seat.set_finalized(true);
    }
    if let Some(mut line) = TO_NEXT_NODE.lock().ok().and_then(|mut line| line.take()) {
        // The watcher may have left already.
        let _ = line.write_all(&[GOODBYE]);
    }
}
