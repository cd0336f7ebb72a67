//! The processes of one rank, and when the rank counts as ended.
//!
//! mpiexec starts the *leader*. That is either the MPI program itself, or a wrapper whose
//! descendant, the *member*, joins the job. The wrapper may exit before or after its member does.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, WaitStatus};
use weft_bootstrap::Seat;

use crate::protocol::{Ending, Exit};
use crate::signals;

/// For a wrapper to pass on the status of a member that has failed.
const WRAPPER_STATUS: Duration = Duration::from_millis(200);
/// For what a successful leader left running: a member about to join, or a `tee` about to finish.
const STRAGGLERS: Duration = Duration::from_secs(2);

pub struct Rank {
    pub number: u32,
    /// Also the id of the rank's process group.
    leader: Pid,
    leader_running: bool,
    /// The first failure of the leader or the member.
    exit: Exit,
    /// While it runs. It has a descriptor unless it is the leader, whose exit comes as SIGCHLD.
    member: Option<(Pid, Option<OwnedFd>)>,
    /// The last member, whose status comes here if its wrapper has exited.
    last_member: Option<Pid>,
    joins: u32,
    deadline: Option<Instant>,
    ended: bool,
}

impl Rank {
    pub fn new(number: u32, leader: Pid) -> Self {
        Self {
            number,
            leader,
            leader_running: true,
            exit: Exit::Status(0),
            member: None,
            last_member: None,
            joins: 0,
            deadline: None,
            ended: false,
        }
    }

    pub fn joins(&self) -> u32 {
        self.joins
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// When [`Self::check_for_end`] should be called even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.filter(|_| !self.ended)
    }

    /// A descriptor that becomes readable when the member under a wrapper exits.
    pub fn wrapped_process(&self) -> Option<BorrowedFd<'_>> {
        self.member.as_ref()?.1.as_ref().map(AsFd::as_fd)
    }

    /// Whether a process other than `caller` is this rank now.
    pub fn is_taken(&mut self, caller: Pid) -> bool {
        if let Some(process) = self.wrapped_process() {
            let mut polled = [PollFd::from_borrowed_fd(process, PollFlags::IN)];
            if poll(&mut polled, Some(&Timespec::default())) == Ok(1) {
                self.on_wrapped_exit();
            }
        }
        self.ended || self.member.as_ref().is_some_and(|(pid, _)| *pid != caller)
    }

    pub fn was_member(&self, caller: Pid) -> bool {
        self.last_member == Some(caller)
    }

    /// Makes `caller` the member and returns how often the rank has now joined, unless its
    /// previous member did not finalize.
    pub fn join(&mut self, caller: Pid, finalized: bool) -> Option<u32> {
        if self.joins > 0 && !finalized {
            return None;
        }
        self.member = match caller == self.leader {
            true => Some((caller, None)),
            // Without a descriptor the caller has died already, or the kernel is older than 5.3.
            false => (process::pidfd_open(caller, PidfdFlags::empty()).ok())
                .map(|descriptor| (caller, Some(descriptor))),
        };
        self.last_member = Some(caller);
        self.deadline = None;
        self.joins += 1;
        Some(self.joins)
    }

    pub fn on_wrapped_exit(&mut self) {
        self.member = None;
    }

    pub fn on_reaped(&mut self, process: Pid, status: WaitStatus) {
        let was_member = self.last_member.take_if(|pid| *pid == process).is_some();
        let was_leader = self.leader_running && process == self.leader;
        if was_member {
            self.member = None;
        }
        self.leader_running &= !was_leader;
        if (was_member || was_leader) && self.exit == Exit::Status(0) {
            self.exit = match status.terminating_signal() {
                Some(signal) => Exit::Signal(signal),
                None => Exit::Status(status.exit_status().unwrap_or(1) as u8),
            };
        }
    }

    /// Returns the rank's ending, once.
    pub fn check_for_end(&mut self, finalized: bool) -> Option<Ending> {
        if self.ended {
            return None;
        }
        let deserted = self.joins > 0 && !finalized;
        let exit = if self.exit != Exit::Status(0) {
            self.exit
        } else if self.member.is_some() {
            return None;
        } else if self.leader_running {
            let lost = deserted && self.waited(WRAPPER_STATUS);
            lost.then_some(Exit::Unseen)?
        } else {
            let alone = || process::test_kill_process_group(self.leader).is_err();
            (deserted || alone() || self.waited(STRAGGLERS)).then_some(self.exit)?
        };
        self.ended = true;
        Some(Ending {
            rank: self.number,
            exit,
            joins: self.joins,
            finalized,
        })
    }

    fn waited(&mut self, delay: Duration) -> bool {
        let now = Instant::now();
        *self.deadline.get_or_insert(now + delay) <= now
    }

    pub fn signal(&self, signal: i32) {
        let member = self.member.as_ref().map(|(pid, _)| *pid);
        // These ask the program for a checkpoint or the like, and would kill a shell around it.
        let for_the_program = matches!(signal, libc::SIGUSR1 | libc::SIGUSR2 | libc::SIGALRM);
        // The group's id may be reused once all its processes have gone.
        if (self.leader_running || !self.ended) && !(for_the_program && member.is_some()) {
            signals::send_to_group(self.leader, signal);
        }
        if let Some(member) = member
            && (for_the_program || process::getpgid(Some(member)) != Ok(self.leader))
        {
            signals::send(member, signal);
        }
    }

    /// What the rank is doing, to follow "rank 3 on HOST".
    pub fn state(&self, seat: &Seat) -> String {
        match seat.waiting() {
            _ if self.ended => "has exited".into(),
            _ if self.joins == 0 => "has not called MPI_Init".into(),
            _ if seat.finalized() => "has finalized".into(),
            Some(wait) => wait,
            None => "is running".into(),
        }
    }
}
