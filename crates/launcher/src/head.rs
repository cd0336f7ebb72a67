//! Decides the job's fate: when it has failed, how it is ended, and what mpiexec exits with.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use libc::{SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use weft_topology::{Machine, range_list};

use crate::addresses::{Addresses, Key};
use crate::command_line::JobOptions;
use crate::output::{self, Console};
use crate::parent::Parent;
use crate::plan::Plan;
use crate::protocol::{Ending, Event, Exit, Order, Orders};
use crate::remote::{self, Route};
use crate::signals::{self, SignalSet};
use crate::{guard, node};

/// After a failure, for the other ranks to print their own errors.
const LAST_WORDS: Duration = Duration::from_millis(150);
/// Between SIGTERM and SIGKILL.
const TERMINATION: Duration = Duration::from_millis(350);
/// For ranks to clean up after the user has interrupted the job.
const INTERRUPTION: Duration = Duration::from_secs(5);
/// For nodes to answer, and for whoever reads the output of an abandoned job to take it.
const ANSWER: Duration = Duration::from_secs(2);
/// What timeout(1) exits with.
const TIMED_OUT: u8 = 124;

enum Input {
    Node(usize, Event),
    Signal(i32),
    OutputFailed(io::Error),
    OutputWritten,
}

/// The steps of ending a job, in order. Ranks that exit by themselves make the later ones needless.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    TimeOut,
    Terminate,
    Kill,
    /// Exit without waiting for nodes or output any longer.
    Leave,
}

struct Head {
    plan: Arc<Plan>,
    /// The nodes that each way of giving orders reaches, in order.
    links: Vec<(Range<usize>, Orders)>,
    /// The nodes that have not finished.
    running: BTreeSet<usize>,
    addresses: Addresses<usize>,
    /// When each step is due.
    agenda: BTreeMap<Step, Instant>,
    /// The first failure: the exit status, and what to say once the ranks' output is written.
    failure: Option<(u8, Option<String>)>,
    /// It was ended before its time, and so cannot do what other jobs may be waiting for.
    is_cut_short: bool,
    /// The signal with which the user has asked for the job to end.
    interruption: Option<i32>,
    /// The most times that any rank has joined, and the ended rank that joined the fewest.
    most_joins: u32,
    fewest_joins: Option<(u32, u32)>,
    /// The ranks in each state, and the nodes that have yet to report theirs.
    states: BTreeMap<String, Vec<u32>>,
    states_due: BTreeSet<usize>,
}

/// Runs the job and returns mpiexec's exit status.
pub fn run(
    plan: Plan,
    machine: Machine,
    route: Option<Route>,
    job: &JobOptions,
    parent: Option<&Parent>,
) -> Result<u8> {
    parent.map_or(Ok(()), Parent::watch)?;
    let (sender, inputs) = mpsc::channel();
    // Sends fail only once the head has returned, when nothing matters any more.
    let tell = move |input| drop(sender.send(input));

    let (pieces, written) = mpsc::sync_channel(output::PIECES_IN_FLIGHT);
    let (console, tell_of_output) = (Console::new(plan.tag_output), tell.clone());
    thread::Builder::new().spawn(move || {
        console.run(written, |error| tell_of_output(Input::OutputFailed(error)));
        tell_of_output(Input::OutputWritten);
    })?;

    let tell_of_signal = tell.clone();
    thread::Builder::new().spawn(move || watch_signals(tell_of_signal))?;

    let plan = Arc::new(plan);
    let report = move |node, event| tell(Input::Node(node, event));
    let links = match route {
        None => {
            let report = move |event| report(0, event);
            vec![(0..1, node::start(plan.clone(), 0, machine, pieces, report)?)]
        }
        Some(route) => {
            let timeout = job.host_timeout;
            let start = |nodes: Range<usize>| {
                let (plan, pieces, report) = (plan.clone(), pieces.clone(), report.clone());
                Ok((
                    nodes.clone(),
                    remote::start(&route, plan, nodes, timeout, pieces, report)?,
                ))
            };
            let links = route
                .links(plan.hosts.len())
                .map(start)
                .collect::<Result<_>>();
            drop(pieces);
            links?
        }
    };
    let mut head = Head {
        links,
        running: (0..plan.hosts.len()).collect(),
        addresses: Addresses::new(),
        plan,
        agenda: BTreeMap::new(),
        failure: None,
        is_cut_short: false,
        interruption: None,
        most_joins: 0,
        fewest_joins: None,
        states: BTreeMap::new(),
        states_due: BTreeSet::new(),
    };
    if let Some(timeout) = job.timeout() {
        head.schedule(Step::TimeOut, timeout);
    }
    head.supervise(&inputs);

    let (status, message) = head.failure.unwrap_or_default();
    match (parent, message) {
        (Some(parent), Some(message)) if head.is_cut_short => {
            parent.report(status.max(1), &message)
        }
        (parent, message) => {
            message.inspect(|message| output::say(message));
            parent.inspect(|parent| parent.report(0, ""));
        }
    }
    Ok(status)
}

fn watch_signals(tell: impl Fn(Input)) {
    let handled = SignalSet::of(signals::handled());
    loop {
        let signal = handled.wait();
        tell(Input::Signal(signal));
        if signal == signals::ORPHANED.as_raw() {
            // Nobody is left to end this process if the head is stuck writing to a full stderr.
            thread::sleep(ANSWER);
            guard::kill_descendants();
            std::process::exit(1);
        }
    }
}

impl Head {
    fn supervise(&mut self, inputs: &Receiver<Input>) {
        let mut output_written = false;
        while !(output_written && self.running.is_empty()) {
            let next = self.agenda.iter().min_by_key(|(_, due)| **due);
            let (step, wait) = match next {
                Some((&step, due)) => (step, due.saturating_duration_since(Instant::now())),
                None => (Step::Leave, Duration::MAX),
            };
            match inputs.recv_timeout(wait) {
                Ok(Input::OutputWritten) => output_written = true,
                Ok(Input::Node(node, event)) => self.on_event(node, event),
                Ok(Input::Signal(signal)) => self.on_signal(signal),
                Ok(Input::OutputFailed(error)) => self.on_output_failure(error),
                Err(_) if step == Step::Leave => return,
                Err(_) => self.take(step),
            }
        }
    }

    fn take(&mut self, step: Step) {
        self.agenda.remove(&step);
        match step {
            Step::TimeOut => {
                self.record(TIMED_OUT, Some("the job reached its timeout".into()));
                self.ask_for_states();
                self.schedule(Step::Terminate, Duration::ZERO);
                self.schedule(Step::Leave, TERMINATION + ANSWER);
            }
            Step::Terminate => {
                self.order(Order::Signal(SIGTERM));
                self.schedule(Step::Kill, TERMINATION);
            }
            Step::Kill | Step::Leave => {
                if let Some(signal) = self.interruption {
                    let message = format!(
                        "killed the ranks that outlasted {}",
                        signals::describe(signal)
                    );
                    self.record(signals::exit_status(signal), Some(message));
                }
                self.order(Order::Kill);
            }
        }
    }

    fn on_event(&mut self, node: usize, event: Event) {
        match event {
            Event::Joined(joins) => self.most_joins = self.most_joins.max(joins),
            Event::Published(key, address) => {
                for asker in self.addresses.insert(key, address) {
                    self.answer_lookup(asker, key);
                }
            }
            Event::Lookup(key) => self.answer_lookup(node, key),
            // Every node may report the same one.
            Event::Interrupted(_) if self.interruption.is_some() => {}
            Event::Interrupted(signal) => self.on_signal(signal),
            Event::Aborted { rank, code } => {
                let cause = format!("aborted the job with error code {code}");
                self.fail(weft_bootstrap::exit_status(code), self.blame(rank, &cause));
            }
            Event::Ended(ending) => self.on_ending(ending),
            Event::States(states) => self.on_states(node, states),
            Event::Failed { message, status } => self.fail(status, message),
            Event::Finished => {
                self.running.remove(&node);
                self.on_states(node, Vec::new());
            }
        }
        // Ranks that joined would wait for ever for one that ended without joining.
        if let Some((_, rank)) = self
            .fewest_joins
            .filter(|(joins, _)| *joins < self.most_joins)
        {
            self.fail(1, self.blame(rank, "exited without calling MPI_Init"));
        }
    }

    fn answer_lookup(&mut self, node: usize, key: Key) {
        if let Some(address) = self.addresses.get(key) {
            let link = self.links.partition_point(|(nodes, _)| nodes.end <= node);
            (self.links[link].1)(Order::Address(key, address));
        } else {
            self.addresses.wait_for(key, node);
        }
    }

    fn on_ending(&mut self, ending: Ending) {
        let unfinalized = ending.joins > 0 && !ending.finalized;
        let (status, mut cause) = match ending.exit {
            Exit::Status(status) => (status, format!("exited with status {status}")),
            Exit::Signal(signal) => {
                let cause = format!("was killed by {}", signals::describe(signal));
                (signals::exit_status(signal), cause)
            }
            Exit::Unseen => (1, "ended".into()),
        };
        if unfinalized && !matches!(ending.exit, Exit::Signal(_)) {
            cause += " without calling MPI_Finalize";
        }
        if unfinalized || (status != 0 && !ending.finalized) {
            self.fail(status.max(1), self.blame(ending.rank, &cause));
        } else if status != 0 {
            // Nobody depends on a rank that has finalized, so the others may finish their work.
            self.record(status, Some(self.blame(ending.rank, &cause)));
        }
        let this = (ending.joins, ending.rank);
        self.fewest_joins = Some(self.fewest_joins.map_or(this, |other| other.min(this)));
    }

    fn on_signal(&mut self, signal: i32) {
        match signal {
            SIGQUIT => self.ask_for_states(),
            // The kernel drops SIGTSTP for a process group that has no terminal to return to.
            SIGTSTP => self.order(Order::Signal(SIGSTOP)),
            SIGINT | SIGTERM | SIGHUP if self.interruption.is_none() => {
                self.interruption = Some(signal);
                self.order(Order::Signal(signal));
                self.schedule(Step::Kill, INTERRUPTION);
                self.schedule(Step::Leave, INTERRUPTION + ANSWER);
            }
            SIGINT | SIGTERM | SIGHUP => self.abandon(signal),
            _ if signal == signals::ORPHANED.as_raw() => self.abandon(SIGKILL),
            _ => self.order(Order::Signal(signal)),
        }
    }

    fn on_output_failure(&mut self, error: io::Error) {
        if error.kind() == io::ErrorKind::BrokenPipe {
            // As for any program in front of `head`.
            self.record(signals::exit_status(SIGPIPE), None);
            self.schedule(Step::Terminate, Duration::ZERO);
        } else {
            self.fail(1, format!("cannot write the job's output: {error}"));
        }
    }

    fn ask_for_states(&mut self) {
        self.states.clear();
        self.states_due = self.running.clone();
        self.order(Order::ReportStates);
    }

    fn on_states(&mut self, node: usize, states: Vec<(u32, String)>) {
        if !self.states_due.remove(&node) {
            return;
        }
        for (rank, state) in states {
            let state = format!("on {} {state}", self.plan.host_of(rank));
            self.states.entry(state).or_default().push(rank);
        }
        if self.states_due.is_empty() {
            let mut states = Vec::from_iter(std::mem::take(&mut self.states));
            states.sort_by_key(|(_, ranks)| ranks[0]);
            for (state, ranks) in states {
                let subject = if ranks.len() == 1 {
                    "rank"
                } else {
                    "each of ranks"
                };
                output::say(format_args!("{subject} {} {state}", range_list(ranks)));
            }
        }
    }

    fn blame(&self, rank: u32, cause: &str) -> String {
        format!("rank {rank} on {} {cause}", self.plan.host_of(rank))
    }

    fn record(&mut self, status: u8, message: Option<String>) {
        self.failure.get_or_insert((status, message));
    }

    fn fail(&mut self, status: u8, message: String) {
        self.record(status, Some(message));
        // After an interruption the other ranks have been signalled, and may be saving their work.
        if self.interruption.is_none() && !self.agenda.contains_key(&Step::Kill) {
            self.is_cut_short = true;
            self.schedule(Step::Terminate, LAST_WORDS);
        }
    }

    fn abandon(&mut self, signal: i32) {
        self.record(signals::exit_status(signal), None);
        self.order(Order::Kill);
        self.schedule(Step::Leave, ANSWER);
    }

    /// Puts a step on the agenda, unless it is already due sooner.
    fn schedule(&mut self, step: Step, delay: Duration) {
        let due = Instant::now() + delay;
        let entry = self.agenda.entry(step).or_insert(due);
        *entry = due.min(*entry);
    }

    fn order(&self, order: Order) {
        for (_, orders) in &self.links {
            orders(order.clone());
        }
    }
}
