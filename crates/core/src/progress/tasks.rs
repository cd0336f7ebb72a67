//! Futures that advance in the background: nonblocking collectives and the like.
//!
//! A task that awaits only transfers is polled when one of them completes. Any other is polled on
//! every turn.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Poll, Waker};

use crate::{Engine, RequestId, Result, Status};

pub type Task = Pin<Box<dyn Future<Output = Result<Status>>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskId(u32);

struct Entry {
    /// Absent while it is being polled, and in a free entry.
    future: Option<Task>,
    /// What it completes. A task without one is Weft's own, and calls no code of the user's.
    request: Option<RequestId>,
    due: bool,
}

/// What the task being polled is waiting for.
#[derive(Clone, Copy)]
struct Running {
    id: TaskId,
    on_transfer: bool,
    on_condition: bool,
}

#[derive(Default)]
struct Table {
    entries: Vec<Entry>,
    free: Vec<TaskId>,
    due: std::collections::VecDeque<TaskId>,
}

impl Table {
    fn schedule(&mut self, id: TaskId) {
        if !std::mem::replace(&mut self.entries[id.0 as usize].due, true) {
            self.due.push_back(id);
        }
    }
}

#[derive(Default)]
pub struct Tasks {
    table: RefCell<Table>,
    live: Cell<usize>,
    running: Cell<Option<Running>>,
    activity: Cell<u64>,
}

impl Tasks {
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.live.get() != 0
    }

    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.activity.get()
    }

    /// The task being polled, which a transfer promises to wake.
    #[inline]
    pub fn await_transfer(&self) -> Option<TaskId> {
        let mut running = self.running.get()?;
        running.on_transfer = true;
        self.running.set(Some(running));
        Some(running.id)
    }

    /// Hides the running task from code that is not part of it. The result restores it.
    pub fn suspend(&self) -> impl FnOnce() {
        let running = self.running.take();
        move || self.running.set(running)
    }
}

impl Engine {
    /// Completes once `condition` holds. It is checked on every turn of progress.
    #[inline]
    pub fn until(&self, mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
        let tasks = &self.tasks;
        std::future::poll_fn(move |_| {
            if condition() {
                tasks.activity.update(|activity| activity + 1);
                return Poll::Ready(());
            }
            if let Some(mut running) = tasks.running.get() {
                running.on_condition = true;
                tasks.running.set(Some(running));
            }
            Poll::Pending
        })
    }

    /// Runs a future that nobody waits for. The helper thread may poll it.
    pub fn detach(&self, future: impl Future<Output = ()> + 'static) {
        let task = async {
            future.await;
            Ok(Status::EMPTY)
        };
        self.launch(Box::pin(task), None);
    }

    /// Polls `future` at once, and then as needed. Its result completes `request`.
    pub(crate) fn launch(&self, future: Task, request: Option<RequestId>) {
        let entry = Entry {
            future: Some(future),
            request,
            due: false,
        };
        let mut table = self.tasks.table.borrow_mut();
        let id = table
            .free
            .pop()
            .unwrap_or(TaskId(table.entries.len() as u32));
        match table.entries.get_mut(id.0 as usize) {
            Some(free) => *free = entry,
            None => table.entries.push(entry),
        }
        drop(table);
        self.tasks.live.update(|live| live + 1);
        self.run_task(id);
    }

    /// Polls each task that is due, once.
    #[inline(never)]
    pub(super) fn run_tasks(&self, users_too: bool) {
        let mut table = self.tasks.table.borrow_mut();
        for id in self.exchange.borrow_mut().requests.woken.drain(..) {
            table.schedule(id);
        }
        for _ in 0..table.due.len() {
            let Some(id) = table.due.pop_front() else {
                break;
            };
            let entry = &mut table.entries[id.0 as usize];
            entry.due = false;
            if entry.request.is_some() && !users_too {
                table.schedule(id);
                continue;
            }
            drop(table);
            self.run_task(id);
            table = self.tasks.table.borrow_mut();
        }
    }

    fn run_task(&self, id: TaskId) {
        let tasks = &self.tasks;
        let Some(mut future) = tasks.table.borrow_mut().entries[id.0 as usize]
            .future
            .take()
        else {
            return;
        };
        let handovers = self.gate.map(|gate| gate.handovers());
        let outer = tasks.running.replace(Some(Running {
            id,
            on_transfer: false,
            on_condition: false,
        }));
        let polled = future
            .as_mut()
            .poll(&mut std::task::Context::from_waker(Waker::noop()));
        let running = tasks.running.replace(outer);
        let mut table = tasks.table.borrow_mut();
        let entry = &mut table.entries[id.0 as usize];
        let Poll::Ready(result) = polled else {
            entry.future = Some(future);
            // A thread that got in during a callback may have used up this task's wake-up.
            let undisturbed = handovers == self.gate.map(|gate| gate.handovers());
            if !(undisturbed && running.is_some_and(|it| it.on_transfer && !it.on_condition)) {
                table.schedule(id);
            }
            return;
        };
        let request = entry.request.take();
        table.free.push(id);
        drop(table);
        tasks.live.update(|live| live - 1);
        tasks.activity.update(|activity| activity + 1);
        if let Some(request) = request {
            self.exchange
                .borrow_mut()
                .requests
                .conclude(request, result);
        }
    }
}
