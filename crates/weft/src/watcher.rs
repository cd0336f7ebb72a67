//! The thread that waits in the engine for the requests of futures, and wakes those.

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;

use weft_core::RequestId;
use weft_signals::with_signals_blocked;

use crate::rank::{Stay, inside};
use crate::scope::is_pending;

static WATCHED: Mutex<Vec<(RequestId, Waker)>> = Mutex::new(Vec::new());
static MORE_TO_WATCH: Condvar = Condvar::new();

/// Taken inside the gate or outside, but never held while entering.
fn watched() -> MutexGuard<'static, Vec<(RequestId, Waker)>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has a thread wait in the engine and wake the future, so that the executor can sleep. False if
/// there is no such thread, or the rank has left its job.
pub(crate) fn watch(request: RequestId, waker: Waker) -> bool {
    static HAS_WATCHER: OnceLock<bool> = OnceLock::new();
    let thread = || std::thread::Builder::new().name("weft-futures".into());
    if !*HAS_WATCHER.get_or_init(|| with_signals_blocked(|| thread().spawn(wake_for_ever)).is_ok())
    {
        return false;
    }
    let mut list = watched();
    let _earlier = Vec::from_iter(list.extract_if(.., |(other, _)| *other == request));
    list.push((request, waker));
    drop(list);
    MORE_TO_WATCH.notify_one();
    // Leaving the gate wakes the watcher, which may have missed the end of this request.
    inside(Stay::is_running)
}

fn wake_for_ever() {
    let take_ended = |stay: &Stay| {
        let (engine, mut ended) = (stay.engine(), Vec::new());
        engine.set_call("a future");
        engine.wait_until(|| {
            let has_ended =
                |it: &mut (RequestId, Waker)| !stay.is_running() || !is_pending(engine, it.0);
            ended.extend(watched().extract_if(.., has_ended));
            !ended.is_empty() || !stay.is_running()
        });
        ended
    };
    loop {
        drop(MORE_TO_WATCH.wait_while(watched(), |list| list.is_empty()));
        let ended = inside(take_ended);
        if ended.is_empty() {
            return;
        }
        ended.into_iter().for_each(|(_, waker)| waker.wake());
    }
}
