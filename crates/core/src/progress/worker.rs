//! A thread for system calls that would hold up the program, such as nonblocking file access.

use std::cell::OnceCell;
use std::sync::mpsc::{self, Sender};
use std::thread;

use super::system;
use crate::{Engine, Result, error};

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs in order. Its thread starts with the first, and ends once the worker is dropped.
#[derive(Default)]
pub struct Worker(OnceCell<Sender<Job>>);

impl Worker {
    /// Fails only if the thread cannot be started.
    pub async fn run<T: Send + 'static>(
        &self,
        engine: &Engine,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (report, reports) = mpsc::sync_channel(1);
        let gate = engine.gate;
        let job = move || {
            // Nobody listens if the future was dropped.
            let _ = report.send(job());
            if let Some(gate) = gate {
                let _inside = gate.enter();
                gate.wake_sleepers();
            }
        };
        let queued = self.queue()?.send(Box::new(job));
        queued.expect("the thread outlives its queue");
        let mut result = None;
        let is_done = || {
            result = reports.try_recv().ok();
            result.is_some()
        };
        engine.until(is_done).await;
        Ok(result.expect("the job is done"))
    }

    fn queue(&self) -> Result<&Sender<Job>> {
        if let Some(queue) = self.0.get() {
            return Ok(queue);
        }
        let (queue, jobs) = mpsc::channel::<Job>();
        let builder = thread::Builder::new().name("weft-worker".into());
        system::with_signals_blocked(|| builder.spawn(|| jobs.into_iter().for_each(|job| job())))
            .map_err(|cause| error!(Other, "cannot start a thread: {cause}"))?;
        Ok(self.0.get_or_init(|| queue))
    }
}
