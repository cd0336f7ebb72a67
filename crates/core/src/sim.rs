//! Runs many ranks as futures on one thread, over the in-process transport.
//!
//! A simulated rank must never block: it awaits, and does not call `block_on` or `wait`.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};

use weft_topology::Locality;
use weft_transport::in_process::Fabric;
pub use weft_transport::in_process::{Options, Traffic};

use crate::engine::{Parts, Surroundings};
use crate::routes::{Carrier, Routes};
use crate::{Comm, Engine, Process, Settings};

/// How many rounds beyond the longest delay may pass with no rank advancing.
const IDLE_ROUNDS: u64 = 2000;

/// A simulated job.
#[derive(Clone)]
pub struct Sim {
    pub ranks: u32,
    pub fabric: Options,
    /// Ranks of one node share memory. By default each rank has a node of its own.
    pub node_of: Rc<dyn Fn(u32) -> u32>,
    pub locality_of: Rc<dyn Fn(u32) -> Locality>,
    pub crowded: bool,
    pub settings: Settings,
}

/// What a simulated job did.
pub struct Outcome<T> {
    /// By rank.
    pub results: Vec<T>,
    pub traffic: Vec<Traffic>,
    /// The rounds that it took. Without jitter, a message takes one.
    pub steps: u64,
}

impl Surroundings for Sim {
    fn node_of(&self, process: Process) -> u32 {
        (self.node_of)(process.0)
    }

    fn locality_of(&self, process: Process) -> Locality {
        (self.locality_of)(process.0)
    }

    fn crowded(&self) -> bool {
        self.crowded
    }

    fn set_waiting(&self, _call: Option<&str>) {}
}

impl Sim {
    pub fn new(ranks: u32) -> Self {
        Self {
            ranks,
            fabric: Options::default(),
            node_of: Rc::new(|rank| rank),
            locality_of: Rc::new(|_| Locality::default()),
            crowded: false,
            settings: Settings::default(),
        }
    }

    /// Adds random delays.
    pub fn seeded(mut self, seed: u64) -> Self {
        self.fabric.seed = seed;
        self.fabric.jitter = 7;
        self
    }

    /// Runs `program` on every rank, with its world communicator.
    ///
    /// # Panics
    /// If the ranks deadlock.
    pub fn run<T>(&self, program: impl AsyncFn(Rc<Comm>) -> T) -> Outcome<T> {
        self.run_on(&Fabric::new(self.ranks, self.fabric), program)
    }

    /// [`run`](Self::run), on a fabric that the test can break.
    pub fn run_on<T>(&self, fabric: &Fabric, program: impl AsyncFn(Rc<Comm>) -> T) -> Outcome<T> {
        let engines: Vec<_> = (0..self.ranks)
            .map(|rank| self.engine(fabric, rank))
            .collect();
        let start = |engine| Box::pin(program(Comm::world(engine)));
        let mut programs: Vec<Pin<Box<_>>> = engines.iter().map(start).collect();
        let mut results: Vec<Option<T>> = engines.iter().map(|_| None).collect();
        let mut waker = std::task::Context::from_waker(Waker::noop());
        let (mut steps, mut last_change, mut activity) = (0, 0, 0);
        loop {
            for ((engine, program), result) in engines.iter().zip(&mut programs).zip(&mut results) {
                // A step is a look at the network, which a real rank may put off.
                engine.exchange.borrow_mut().routes.pace.hasten();
                engine.progress();
                if result.is_none()
                    && let Poll::Ready(value) = program.as_mut().poll(&mut waker)
                {
                    *result = Some(value);
                }
            }
            let waiting = || (0..).zip(&results).filter(|(_, result)| result.is_none());
            if waiting().next().is_none() {
                break;
            }
            let now = engines.iter().map(|engine| engine.activity()).sum();
            if std::mem::replace(&mut activity, now) != now {
                last_change = steps;
            }
            assert!(
                steps - last_change < IDLE_ROUNDS + self.fabric.jitter,
                "deadlock: ranks {:?} wait",
                waiting().map(|(rank, _)| rank).collect::<Vec<u32>>()
            );
            fabric.tick();
            steps += 1;
        }
        Outcome {
            results: results.into_iter().flatten().collect(),
            traffic: (0..self.ranks)
                .map(|rank| fabric.traffic(Process(rank)))
                .collect(),
            steps,
        }
    }

    fn engine(&self, fabric: &Fabric, rank: u32) -> Rc<Engine> {
        let parts = Parts {
            me: Process(rank),
            world_size: self.ranks,
            settings: self.settings.clone(),
            routes: Routes::new(
                None,
                vec![Box::new(fabric.endpoint(Process(rank)))],
                Box::new(|_| Ok(Carrier::Other(0))),
            ),
            surroundings: Box::new(self.clone()),
            gate: None,
        };
        Engine::new(parts).expect("the settings are valid")
    }
}
