//! Windows, their epochs, and the operations on them.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_core::{Flavor, Peer, Window};
use weft_datatype::Builtin;
use weft_otf2::constants::{AtomicType, CollectiveOp, LockType, SyncLevel, SyncType, UNDEFINED};

use super::requests::Work;
use super::{Part, Step, WindowAction};
use crate::Operator;

/// A window has one lock on each rank.
const LOCK: u64 = 0;
/// In place of a rank.
const ALL_RANKS: u32 = UNDEFINED;

pub struct Epochs {
    pub reference: u32,
    /// By target: the serial number that the operations to it share until they are completed,
    /// and whether they are complete locally. So an epoch of any length takes no memory.
    unfinished: FxHashMap<u32, (u64, bool)>,
    /// The references of the groups given to `MPI_Win_start` and `MPI_Win_post`.
    access_group: u32,
    exposure_group: u32,
}

fn owns_memory(window: &Window) -> bool {
    matches!(window.flavor(), Flavor::Allocate | Flavor::Shared)
}

impl Step<'_> {
    pub(super) fn one_sided(&mut self, action: WindowAction) -> Option<()> {
        use WindowAction::*;
        let (window, begin, end) = (self.part(Part::Window)?.window()?, self.begin, self.end);
        if action == Create {
            return self.create_window(&window);
        }
        let target = match self.part(Part::Target).map(|rank| rank.peer()) {
            None => ALL_RANKS,
            Some(Some(Peer::Rank(rank))) => rank as u32,
            Some(_) => return None,
        };
        let win = self.epochs(&window)?.reference;
        match action {
            Create | Free => {}
            Put | Get | Atomic(_) => self.operation(action, &window, target)?,
            Fence => {
                self.writer(win)?.rma_collective_begin(begin);
                self.complete_operations(&window, ALL_RANKS, true);
                self.end_window_collective(
                    win,
                    CollectiveOp::BARRIER,
                    SyncLevel::PROCESS_AND_MEMORY,
                )?;
            }
            Start | Post => {
                let group = self.call.at(0).group()?;
                let group = self.define(|objects| objects.group(&group));
                let epochs = self.epochs(&window)?;
                match action {
                    Start => epochs.access_group = group,
                    _ => epochs.exposure_group = group,
                }
                self.writer(win)?
                    .group_sync(end, SyncLevel::NONE, win, group);
            }
            Complete => {
                self.complete_operations(&window, ALL_RANKS, true);
                let group = self.epochs(&window)?.access_group;
                self.writer(win)?
                    .group_sync(end, SyncLevel::PROCESS_AND_MEMORY, win, group);
            }
            Wait if self
                .part(Part::Flag)
                .is_some_and(|flag| flag.int() == Some(0)) => {}
            Wait => {
                let group = self.epochs(&window)?.exposure_group;
                self.writer(win)?
                    .group_sync(end, SyncLevel::PROCESS_AND_MEMORY, win, group);
            }
            Lock => {
                let is_exclusive = target != ALL_RANKS && self.call.at(0).is("MPI_LOCK_EXCLUSIVE");
                let kind = if is_exclusive {
                    LockType::EXCLUSIVE
                } else {
                    LockType::SHARED
                };
                let writer = self.writer(win)?;
                writer.request_lock(begin, win, target, LOCK, kind);
                writer.acquire_lock(end, win, target, LOCK, kind);
            }
            Unlock => {
                self.complete_operations(&window, target, true);
                self.writer(win)?.release_lock(end, win, target, LOCK);
            }
            Flush { remote } => self.complete_operations(&window, target, remote)?,
            Sync => (self.writer(win)?).rma_sync(end, win, window.comm().rank(), SyncType::MEMORY),
        }
        Some(())
    }

    fn epochs(&mut self, window: &Rc<Window>) -> Option<&mut Epochs> {
        self.state.windows.get_mut(&Rc::as_ptr(window))
    }

    fn create_window(&mut self, window: &Rc<Window>) -> Option<()> {
        let comm = self.comm_reference(&self.part(Part::Comm)?.comm()?);
        let win = self.define(|objects| objects.add_window(window, comm));
        let epochs = Epochs {
            reference: win,
            unfinished: FxHashMap::default(),
            access_group: UNDEFINED,
            exposure_group: UNDEFINED,
        };
        self.state.windows.insert(Rc::as_ptr(window), epochs);
        let (begin, end) = (self.begin, self.end);
        let writer = self.writer(win)?;
        writer.rma_collective_begin(begin);
        writer.win_create(end, win);
        let op = match owns_memory(window) {
            true => CollectiveOp::CREATE_HANDLE_AND_ALLOCATE,
            false => CollectiveOp::CREATE_HANDLE,
        };
        self.end_window_collective(win, op, SyncLevel::PROCESS)
    }

    pub(super) fn free_window(&mut self, window: &Rc<Window>) -> Option<()> {
        let win = self.state.windows.remove(&Rc::as_ptr(window))?.reference;
        let (begin, end) = (self.begin, self.end);
        let writer = self.writer(win)?;
        writer.rma_collective_begin(begin);
        writer.win_destroy(end, win);
        let op = match owns_memory(window) {
            true => CollectiveOp::DESTROY_HANDLE_AND_DEALLOCATE,
            false => CollectiveOp::DESTROY_HANDLE,
        };
        self.end_window_collective(win, op, SyncLevel::PROCESS)
    }

    fn end_window_collective(
        &mut self,
        win: u32,
        op: CollectiveOp,
        level: SyncLevel,
    ) -> Option<()> {
        let end = self.end;
        self.writer(win)?
            .rma_collective_end(end, op, level, win, UNDEFINED, 0, 0);
        Some(())
    }

    fn operation(&mut self, action: WindowAction, window: &Rc<Window>, target: u32) -> Option<()> {
        let origin = self.bytes(Part::SendCount, Part::SendType);
        let (sent, received) = match action {
            WindowAction::Get => (0, origin),
            WindowAction::Atomic(AtomicType::COMPARE_AND_SWAP) => (2 * origin, origin),
            WindowAction::Atomic(AtomicType::FETCH_AND_ACCUMULATE) => {
                let only_reads =
                    self.call.named("op")?.operator()? == Operator::Builtin(Builtin::NoOp);
                let result = self.bytes(Part::ReceiveCount, Part::ReceiveType);
                (if only_reads { 0 } else { origin }, result)
            }
            _ => (origin, 0),
        };
        self.count_bytes(self.call.index(), sent, received);

        let (begin, has_request) = (self.begin, self.part(Part::Request).is_some());
        let mut serial = self.next_serial();
        let epochs = self.epochs(window)?;
        let win = epochs.reference;
        if has_request {
            self.add_started_request(Work::OneSided(win), serial);
        } else {
            let shared = epochs.unfinished.entry(target).or_insert((serial, false));
            (serial, shared.1) = (shared.0, false);
        }
        let writer = self.writer(win)?;
        match action {
            WindowAction::Atomic(kind) => {
                writer.atomic(begin, win, target, kind, sent, received, serial)
            }
            WindowAction::Get => writer.get(begin, win, target, received, serial),
            _ => writer.put(begin, win, target, sent, serial),
        }
        Some(())
    }

    pub(super) fn end_one_sided(&mut self, win: u32, serial: u64) -> Option<()> {
        let end = self.end;
        self.writer(win)?.rma_complete(end, win, serial);
        Some(())
    }

    fn complete_operations(
        &mut self,
        window: &Rc<Window>,
        target: u32,
        remotely: bool,
    ) -> Option<()> {
        let (end, state) = (self.end, &mut *self.state);
        let epochs = state.windows.get_mut(&Rc::as_ptr(window))?;
        let win = Some(epochs.reference).filter(|&win| win != UNDEFINED)?;
        let writer = state.trace.as_mut()?.writer(self.thread)?;
        // Gives whether the operations are still unfinished.
        let mut complete = |(serial, locally): &mut (u64, bool)| {
            if !std::mem::replace(locally, true) {
                writer.rma_complete(end, win, *serial);
            }
            if remotely {
                writer.rma_complete_remote(end, win, *serial);
            }
            !remotely
        };
        if target == ALL_RANKS {
            epochs
                .unfinished
                .retain(|_, operations| complete(operations));
        } else if !complete(epochs.unfinished.get_mut(&target)?) {
            epochs.unfinished.remove(&target);
        }
        Some(())
    }
}
