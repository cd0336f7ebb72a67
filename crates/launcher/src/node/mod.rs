//! Starts the ranks of one host, answers their requests and reports how they end.

mod program;
mod rank;
mod spawn;

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::retry_on_intr;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::WaitOptions;
use weft_bootstrap::desk::{self, Answer, Caller, Desk, Origin, Request};
use weft_bootstrap::{Description, Roster};
use weft_topology::{Binding, Machine, range_list};

use crate::addresses::{Addresses, Key};
use crate::guard;
use crate::output::{self, Collector};
use crate::plan::Plan;
use crate::protocol::{Event, Order, Orders, Piece};
use crate::signals::SignalSet;
use program::NotRunnable;
use rank::Rank;
use spawn::Spawner;

struct Node<'a> {
    plan: &'a Plan,
    orders: Receiver<Order>,
    /// Orders that have been received and not yet obeyed.
    deferred: VecDeque<Order>,
    bell: Arc<OwnedFd>,
    report: &'a dyn Fn(Event),
    child_exits: OwnedFd,
    desk: Desk,
    roster: Roster,
    /// By local rank, and so in rank order.
    ranks: Vec<Rank>,
    /// The shared file of each round of joins that is under way, and how many ranks have it.
    memories: HashMap<u32, (OwnedFd, usize)>,
    addresses: Addresses<Caller>,
    killed: bool,
}

/// Runs node `index` of the plan in a new thread, which reaps all of this process's children.
pub fn start(
    plan: Arc<Plan>,
    index: u32,
    machine: Machine,
    pieces: SyncSender<Piece>,
    report: impl Fn(Event) + Send + 'static,
) -> Result<Orders> {
    let (queue, orders) = mpsc::channel();
    let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let node_bell = bell.clone();
    thread::Builder::new().spawn(move || {
        let node = Node::new(&plan, index, orders, node_bell, &report);
        if let Err(error) = node.and_then(|node| node.run(index, &machine, pieces)) {
            report(Event::Failed {
                message: format!("on {}: {error:#}", plan.hosts[index as usize]),
                status: error.downcast_ref().map_or(1, NotRunnable::exit_status),
            });
        }
        report(Event::Finished);
    })?;
    Ok(Box::new(move |order| {
        if queue.send(order).is_ok() {
            let _ = rustix::io::write(&bell, &1u64.to_ne_bytes());
        }
    }))
}

impl<'a> Node<'a> {
    fn new(
        plan: &'a Plan,
        index: u32,
        orders: Receiver<Order>,
        bell: Arc<OwnedFd>,
        report: &'a dyn Fn(Event),
    ) -> Result<Self> {
        let description = Description {
            nodes: &plan.nodes,
            this_node: index,
            universe_size: plan.universe_size,
            // This counts the cgroup quota too.
            cpu_limit: thread::available_parallelism()?.get() as u32,
        };
        Ok(Self {
            plan,
            orders,
            deferred: VecDeque::new(),
            bell,
            report,
            child_exits: SignalSet::of([libc::SIGCHLD]).descriptor()?,
            desk: Desk::open().context("cannot open the ranks' socket")?,
            roster: Roster::create(&description).context("cannot create the job's roster")?,
            ranks: Vec::new(),
            memories: HashMap::new(),
            addresses: Addresses::new(),
            killed: false,
        })
    }

    fn run(mut self, index: u32, machine: &Machine, pieces: SyncSender<Piece>) -> Result<()> {
        let plan = self.plan;
        let members = plan.ranks_of(index);
        let spawner = Spawner::new(plan, self.desk.name(), &members, machine.is_real)?;
        let bindings = plan.bindings(machine, members.len())?;
        for ((seat, binding), &(rank, _)) in self.roster.seats().iter().zip(&bindings).zip(&members)
        {
            seat.assign(binding);
            if plan.report_bindings {
                report_binding(rank, plan.host_of(rank), binding);
            }
        }

        let mut collector = Collector::new(plan.prompters.clone());
        let (all_dead, alive) = pipe_with(PipeFlags::CLOEXEC)?;
        let started = self.start_ranks(&spawner, &members, &bindings, &mut collector);
        let collecting = thread::Builder::new().spawn(move || collector.run(all_dead, &pieces));
        let outcome = started.and_then(|()| match &collecting {
            Ok(_) => self.supervise(),
            Err(_) => Ok(()),
        });

        for rank in &self.ranks {
            rank.signal(libc::SIGKILL);
        }
        guard::kill_descendants();
        drop(alive);
        let collected = collecting?.join().expect("the collector does not panic");
        outcome.and(collected.context("cannot read the ranks' output"))
    }

    fn start_ranks(
        &mut self,
        spawner: &Spawner,
        members: &[(u32, usize)],
        bindings: &[Binding],
        collector: &mut Collector,
    ) -> Result<()> {
        for (local_rank, (&(rank, program), binding)) in members.iter().zip(bindings).enumerate() {
            let leader = spawner.spawn(rank, local_rank, program, binding, collector)?;
            self.ranks.push(Rank::new(rank, leader));
            // Early ranks get on with their start-up while the later ones are started.
            self.serve_requests()?;
            // Orders are meant for all ranks, so they wait, unless they would undo the work.
            self.deferred.extend(self.orders.try_iter());
            let remaining = members.len() - self.ranks.len();
            if remaining > 0 && self.deferred.iter().any(Order::ends_the_job) {
                bail!("stopped with {remaining} ranks not yet started");
            }
        }
        Ok(())
    }

    fn supervise(&mut self) -> Result<()> {
        while !self.killed && self.ranks.iter().any(|rank| !rank.has_ended()) {
            self.wait()?;
            self.reap();
            // After the exits and before judging them: an abort is sent before its sender exits.
            self.serve_requests()?;
            for (rank, seat) in self.ranks.iter_mut().zip(self.roster.seats()) {
                if let Some(ending) = rank.check_for_end(seat.finalized()) {
                    (self.report)(Event::Ended(ending));
                }
            }
            self.obey_orders()?;
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let own = [
            self.desk.as_fd(),
            self.bell.as_fd(),
            self.child_exits.as_fd(),
        ];
        let wrapped = self.ranks.iter().filter_map(Rank::wrapped_process);
        let descriptors = own.into_iter().chain(wrapped);
        let mut polled: Vec<_> = descriptors
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        let timeout = self.ranks.iter().filter_map(Rank::deadline).min();
        let timeout = timeout.map(|due| due.saturating_duration_since(Instant::now()));
        let timeout = timeout.map(Timespec::try_from).transpose()?;
        retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;

        let exited: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        let wrapped = self
            .ranks
            .iter_mut()
            .filter(|r| r.wrapped_process().is_some());
        for (rank, _) in wrapped.zip(&exited[3..]).filter(|(_, exited)| **exited) {
            rank.on_wrapped_exit();
        }
        Ok(())
    }

    fn reap(&mut self) {
        // Clears the signal, which fails if there is none.
        let _ = rustix::io::read(
            &self.child_exits,
            &mut [0; size_of::<libc::signalfd_siginfo>()],
        );
        while let Ok(Some((process, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            for rank in &mut self.ranks {
                rank.on_reaped(process, status);
            }
        }
    }

    fn obey_orders(&mut self) -> Result<()> {
        // Silences the bell, which fails if it has not rung.
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        self.deferred.extend(self.orders.try_iter());
        while let Some(order) = self.deferred.pop_front() {
            match order {
                Order::Signal(signal) => self.ranks.iter().for_each(|rank| rank.signal(signal)),
                Order::ReportStates => {
                    let seated = self.ranks.iter().zip(self.roster.seats());
                    let states = seated.map(|(rank, seat)| (rank.number, rank.state(seat)));
                    (self.report)(Event::States(states.collect()));
                }
                Order::Address(key, address) => self.learn(key, address)?,
                Order::Kill => self.killed = true,
            }
        }
        Ok(())
    }

    fn serve_requests(&mut self) -> Result<()> {
        while let Some((caller, request)) = self.desk.next_request()? {
            let rank = caller.rank;
            let Ok(local_rank) = self.ranks.binary_search_by_key(&rank, |r| r.number) else {
                let reason = format!("mpiexec started no rank {rank} on this host");
                self.desk.answer(&caller, Answer::Refused(reason))?;
                continue;
            };
            let round = self.ranks[local_rank].joins();
            match request {
                Request::Join => self.admit(local_rank, &caller)?,
                Request::Publish(address) => self.publish(Key { round, rank }, address, &caller)?,
                Request::Lookup(rank) => self.look_up(Key { round, rank }, caller)?,
                Request::Abort(code) => (self.report)(Event::Aborted { rank, code }),
            }
        }
        Ok(())
    }

    fn publish(&mut self, key: Key, address: Vec<u8>, caller: &Caller) -> Result<()> {
        (self.report)(Event::Published(key, address.clone()));
        self.desk
            .answer(caller, Answer::Bytes(self.plan.secret.into()))?;
        self.learn(key, address)
    }

    fn look_up(&mut self, key: Key, caller: Caller) -> Result<()> {
        if let Some(address) = self.addresses.get(key) {
            self.desk.answer(&caller, Answer::Bytes(address))?;
        } else if self.addresses.wait_for(key, caller) {
            (self.report)(Event::Lookup(key));
        }
        Ok(())
    }

    fn learn(&mut self, key: Key, address: Vec<u8>) -> Result<()> {
        for caller in self.addresses.insert(key, address.clone()) {
            self.desk.answer(&caller, Answer::Bytes(address.clone()))?;
        }
        Ok(())
    }

    fn admit(&mut self, local_rank: usize, caller: &Caller) -> Result<()> {
        let (rank, seat) = (
            &mut self.ranks[local_rank],
            &self.roster.seats()[local_rank],
        );
        if rank.is_taken(caller.pid) {
            return Ok(self.desk.answer(caller, Answer::Alone)?);
        }
        let is_returning = rank.was_member(caller.pid);
        let Some(round) = rank.join(caller.pid, seat.finalized()) else {
            let reason = format!(
                "an earlier program of rank {} did not finalize",
                rank.number
            );
            return Ok(self.desk.answer(caller, Answer::Refused(reason))?);
        };
        seat.set_finalized(false);

        let (memory, holders) = match self.memories.remove(&round) {
            Some(entry) => entry,
            None => {
                // A program that opens a session after MPI_Finalize may not need the other ranks.
                if !is_returning {
                    (self.report)(Event::Joined(round));
                }
                (
                    desk::node_memory().context("cannot create shared memory")?,
                    0,
                )
            }
        };
        let welcome = Answer::Welcome {
            roster: self.roster.file(),
            memory: memory.as_fd(),
            origin: Origin {
                name: weft_bootstrap::name_from((self.plan.secret, round)),
                parent_port: if round == 1 {
                    self.plan.parent_port.clone()
                } else {
                    String::new()
                },
            },
        };
        self.desk.answer(caller, welcome)?;
        if holders + 1 < self.roster.seats().len() {
            self.memories.insert(round, (memory, holders + 1));
        }
        Ok(())
    }
}

fn report_binding(rank: u32, host: &str, binding: &Binding) {
    let place = match &binding.cpus {
        Some(cpus) => format!("is bound to CPUs {}", range_list(cpus.iter().copied())),
        None => "is not bound".into(),
    };
    output::say(format_args!("rank {rank} on {host} {place}"));
}
