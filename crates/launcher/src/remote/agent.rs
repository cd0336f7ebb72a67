//! mpiexec on another host: runs one node of the plan that it reads, and reports to the head.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use libc::{SIGHUP, SIGINT, SIGTERM};
use weft_topology::Machine;

use super::HEARTBEAT;
use super::wire::{self, Down, Listener, Setup, Up};
use crate::plan::Plan;
use crate::protocol::{Event, Order, Orders};
use crate::signals::{self, SignalSet};
use crate::{guard, hosts, node, output};

/// mpiexec is an agent when its arguments are these two.
pub const FLAG: &str = "--agent-of-version";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the exit status. The process must have only one thread.
pub fn run(version: &OsStr) -> Result<u8> {
    let here = weft_bootstrap::host_name();
    let version = version.display().to_string();
    ensure!(
        version == VERSION,
        "{here} has Weft {VERSION}, and the job's mpiexec is {version}"
    );
    let mut link = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let setup: Setup = wire::read_down(&mut link).context("cannot read the job's set-up")?;
    let plan: Plan = wire::read_down(&mut link).context("cannot read the job's plan")?;

    let slurm_name = std::env::var(hosts::slurm::NODE_NAME).unwrap_or_default();
    let slurm_node = plan.hosts.iter().position(|host| *host == slurm_name);
    let node = setup.node.or(slurm_node.map(|node| node as u32));
    let node = node.with_context(|| format!("{here} is not one of the job's hosts"))?;
    for (name, value) in &setup.environment {
        // SAFETY: no thread has been started yet.
        unsafe { std::env::set_var(name, value) };
    }
    let has_own_directory = |(_, program): &(u32, usize)| {
        let directory = plan.programs[*program].directory.as_ref();
        directory.is_some_and(|directory| Path::new(directory).is_absolute())
    };
    if let Err(error) = std::env::set_current_dir(&setup.directory) {
        ensure!(
            plan.ranks_of(node).iter().all(has_own_directory),
            "on {here}: cannot enter {:?} (-wdir names another directory): {error}",
            setup.directory
        );
    }
    // SAFETY: as above.
    let machine = unsafe { crate::discover_machine() }?;
    guard::protect(|| serve(link, plan, node, machine, setup.host_timeout))
}

fn serve(link: File, plan: Plan, node: u32, machine: Machine, timeout: Duration) -> Result<u8> {
    // The reading rank inherits this process's standard input.
    let (input, input_writer) = io::pipe()?;
    rustix::stdio::dup2_stdin(input)?;
    let (inputs, pending_input) = mpsc::channel();
    if Some(node) == plan.reading_node() {
        thread::Builder::new().spawn(move || feed_reader(node, input_writer, pending_input))?;
    }

    // Writes to a lost head are dropped. `obey` notices the loss and ends the node.
    let send = move |message| drop(wire::write_up(node, &message));
    let (pieces, collected) = mpsc::sync_channel(output::PIECES_IN_FLIGHT);
    let send_output = move || collected.into_iter().map(Up::Output).for_each(send);
    let sending_output = thread::Builder::new().spawn(send_output)?;

    let (events, reported) = mpsc::channel();
    let report = move |event| drop(events.send(event));
    let orders = Arc::new(node::start(
        Arc::new(plan),
        node,
        machine,
        pieces,
        report.clone(),
    )?);
    let (orders_on_signal, report_signal) = (orders.clone(), report.clone());
    thread::Builder::new().spawn(move || watch_signals(&orders_on_signal, report_signal))?;
    let obeying = thread::Builder::new().spawn(move || {
        if let Err(error) = obey(link, timeout, &orders, &inputs) {
            abandon(
                &format!("lost contact with mpiexec: {error}"),
                &orders,
                report,
            );
        }
    })?;

    send(Up::Heartbeat);
    loop {
        match reported.recv_timeout(HEARTBEAT) {
            Ok(Event::Finished) | Err(RecvTimeoutError::Disconnected) => break,
            Ok(event) => send(Up::Event(event)),
            Err(RecvTimeoutError::Timeout) => send(Up::Heartbeat),
        }
    }
    sending_output.join().expect("sending does not panic");
    send(Up::Event(Event::Finished));
    obeying.join().expect("obeying does not panic");
    Ok(0)
}

fn feed_reader(node: u32, mut pipe: PipeWriter, pending: Receiver<Vec<u8>>) -> Result<()> {
    for bytes in pending.iter().take_while(|bytes| !bytes.is_empty()) {
        pipe.write_all(&bytes)?;
        wire::write_up(node, &Up::InputTaken)?;
    }
    Ok(())
}

/// Other signals are ignored here: Slurm sends them to the ranks itself.
fn watch_signals(orders: &Orders, report: impl Fn(Event)) {
    let handled = SignalSet::of(signals::handled());
    loop {
        match handled.wait() {
            signal @ (SIGINT | SIGTERM | SIGHUP) => report(Event::Interrupted(signal)),
            signal if signal == signals::ORPHANED.as_raw() => {
                abandon("had its mpiexec killed", orders, &report);
            }
            _ => {}
        }
    }
}

/// Passes on the head's messages until the last. Fails if the head has gone or fallen silent.
fn obey(link: File, timeout: Duration, orders: &Orders, inputs: &Sender<Vec<u8>>) -> Result<()> {
    let link = Listener::new(link);
    let mut link = BufReader::new(Patient { link, timeout });
    loop {
        match wire::read_down(&mut link)? {
            Down::Order(order) => orders(order),
            // Only the reading rank's node has a receiver.
            Down::Input(bytes) => drop(inputs.send(bytes)),
            Down::Heartbeat => {}
            Down::Goodbye => return Ok(()),
        }
    }
}

/// Ends the node and this process, and tells the head why in case it can still hear.
fn abandon(cause: &str, orders: &Orders, report: impl Fn(Event)) -> ! {
    let message = format!("{} {cause}", weft_bootstrap::host_name());
    report(Event::Failed { message, status: 1 });
    orders(Order::Kill);
    // Not a join: the other threads may be stuck writing to a dead link.
    thread::sleep(HEARTBEAT);
    guard::kill_descendants();
    std::process::exit(1);
}

/// A reader that gives up only after `timeout` of silence.
struct Patient {
    link: Listener<File>,
    timeout: Duration,
}

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let deadline = self.link.waited + self.timeout;
        loop {
            match self.link.read(buffer) {
                Err(e) if e.kind() == ErrorKind::TimedOut && self.link.waited < deadline => {}
                read => return read,
            }
        }
    }
}
