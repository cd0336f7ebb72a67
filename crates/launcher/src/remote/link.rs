//! The head's end of a link to one or more agents.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::wire::{self, Down, Fragment, Listener, Setup, Up};
use super::{HEARTBEAT, Route, input};
use crate::output;
use crate::plan::Plan;
use crate::protocol::{Event, Orders, Piece};
use crate::signals::SignalSet;

/// For srun or ssh to exit by itself once its agents have.
const FAREWELL: Duration = Duration::from_secs(1);

/// Starts the agents of `nodes`. Each of them ends with [`Event::Finished`], whatever happens.
pub fn start(
    route: &Route,
    plan: Arc<Plan>,
    nodes: Range<usize>,
    host_timeout: Duration,
    pieces: SyncSender<Piece>,
    report: impl Fn(usize, Event) + Send + 'static,
) -> Result<Orders> {
    let setup = Setup {
        node: (!matches!(route, Route::Srun)).then_some(nodes.start as u32),
        directory: std::env::current_dir()
            .context("cannot name the working directory")?
            .into(),
        environment: route.environment(),
        host_timeout,
    };
    let mut command = route.command(&plan.hosts[nodes.clone()])?;
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0);
    let unblock = || {
        SignalSet::of([]).block_exactly();
        Ok(())
    };
    // SAFETY: `unblock` makes one system call.
    let child = unsafe { command.pre_exec(unblock) }.spawn();
    let carrier = command.get_program().display().to_string();
    let mut child = child.with_context(|| format!("cannot run {carrier} to reach other hosts"))?;
    let (down, up) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .expect("piped above");

    let (outbox, messages) = mpsc::channel();
    let (input_taken, taken) = mpsc::channel();
    if plan
        .reading_node()
        .is_some_and(|node| nodes.contains(&(node as usize)))
    {
        let outbox = outbox.clone();
        thread::Builder::new().spawn(move || input::forward(&outbox, &taken))?;
    }
    let plan_to_send = plan.clone();
    // A failure to write shows at the reading end too.
    thread::Builder::new().spawn(move || speak(down, &setup, &plan_to_send, &messages))?;
    let reader = Reader {
        plan,
        carrier,
        host_timeout,
        agents: nodes.map(|node| (node, Agent::default())).collect(),
        pieces,
        input_taken,
        outbox: outbox.clone(),
        report: Box::new(report),
    };
    thread::Builder::new().spawn(move || reader.listen(up))?;
    Ok(Box::new(move |order| drop(outbox.send(Down::Order(order)))))
}

fn speak(
    mut link: ChildStdin,
    setup: &Setup,
    plan: &Plan,
    messages: &Receiver<Down>,
) -> Result<()> {
    wire::write_down(&mut link, setup)?;
    wire::write_down(&mut link, plan)?;
    loop {
        let message = match messages.recv_timeout(HEARTBEAT) {
            Err(RecvTimeoutError::Timeout) => Down::Heartbeat,
            message => message?,
        };
        wire::write_down(&mut link, &message)?;
    }
}

#[derive(Default)]
struct Agent {
    /// The part of its next message that has come.
    message: Vec<u8>,
    /// On the listener's clock. Until it has spoken it may be queued behind a login or a step.
    last_heard: Option<Duration>,
}

struct Reader {
    plan: Arc<Plan>,
    /// The program at this end of the link.
    carrier: String,
    host_timeout: Duration,
    /// Those that have not finished, by node.
    agents: BTreeMap<usize, Agent>,
    /// The head waits for the output, so it also waits until this reader has been dropped.
    pieces: SyncSender<Piece>,
    input_taken: Sender<()>,
    outbox: Sender<Down>,
    report: Box<dyn Fn(usize, Event) + Send>,
}

impl Reader {
    fn listen(mut self, link: ChildStdout) {
        let mut link = BufReader::with_capacity(1 << 16, Listener::new(link));
        let (mut line, mut last_busy) = (Vec::new(), Duration::ZERO);
        loop {
            let read = link.read_until(b'\n', &mut line);
            let now = link.get_ref().waited;
            match read {
                Ok(1..) => self.on_line(&String::from_utf8_lossy(&std::mem::take(&mut line)), now),
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                Ok(0) | Err(_) => break,
            }
            let timeout = self.host_timeout;
            let is_silent = |agent: &Agent| agent.last_heard.is_some_and(|t| now - t > timeout);
            while let Some((&node, _)) = self.agents.iter().find(|(_, agent)| is_silent(agent)) {
                self.lose(node, &format!("it has been silent for {timeout:?}"));
            }
            if !self.agents.is_empty() {
                last_busy = now;
            } else if now - last_busy > FAREWELL {
                return;
            }
        }
        while let Some((&node, agent)) = self.agents.first_key_value() {
            let cause = match agent.last_heard {
                Some(_) => format!("{} has ended", self.carrier),
                None => format!("{} could not start Weft there", self.carrier),
            };
            self.lose(node, &cause);
        }
    }

    fn on_line(&mut self, line: &str, now: Duration) {
        let Some(Fragment {
            node,
            is_last,
            bytes,
        }) = Fragment::parse(line)
        else {
            return output::say(format_args!("{}: {}", self.carrier, line.trim_end()));
        };
        let Some(agent) = self.agents.get_mut(&node) else {
            return;
        };
        agent.last_heard = Some(now);
        agent.message.extend(bytes);
        if !is_last {
            return;
        }
        // The sends fail only when nobody needs what they carry any more.
        match postcard::from_bytes(&std::mem::take(&mut agent.message)) {
            Ok(Up::Event(Event::Finished)) => self.finish(node),
            Ok(Up::Event(event)) => (self.report)(node, event),
            Ok(Up::Output(piece)) => drop(self.pieces.send(piece)),
            Ok(Up::InputTaken) => drop(self.input_taken.send(())),
            Ok(Up::Heartbeat) => {}
            Err(error) => self.lose(node, &format!("a message from it is damaged: {error}")),
        }
    }

    fn lose(&mut self, node: usize, cause: &str) {
        let (here, there) = (weft_bootstrap::host_name(), &self.plan.hosts[node]);
        let message = format!("{here} has no contact with {there}: {cause}");
        (self.report)(node, Event::Failed { message, status: 1 });
        self.finish(node);
    }

    fn finish(&mut self, node: usize) {
        self.agents.remove(&node);
        if self.agents.is_empty() {
            drop(self.outbox.send(Down::Goodbye));
        }
        (self.report)(node, Event::Finished);
    }
}
