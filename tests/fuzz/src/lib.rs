//! Runs a parser on valid inputs that were damaged at random. It must not panic, hang or take
//! much memory.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FUZZ_CASES` | how many cases each test runs |
//! | `FUZZ_SEED` | the first case's seed; a failure prints its own |

pub mod heap;
mod mutate;

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, process, thread};

pub use fastrand::Rng;
pub use mutate::{damage_bytes, damage_number, damage_text};

const CASES: u64 = 2000;
/// A case takes milliseconds, so this holds on a machine under any load.
const HANG: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 16 << 20;

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    let number = text.parse();
    Some(number.unwrap_or_else(|_| panic!("{variable} is {text:?}, not a number")))
}

/// Runs `case` with one seed after another. It returns whether the parser accepted its input:
/// inputs that are all accepted or all refused would test little.
#[track_caller]
pub fn run(mut case: impl FnMut(&mut Rng) -> bool) {
    let first = number("FUZZ_SEED").unwrap_or(0);
    let cases = number("FUZZ_CASES").unwrap_or(CASES);
    let (seed, mut accepted) = (&AtomicU64::new(first), 0);
    let test = &thread::current().name().unwrap_or_default().to_owned();
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        scope.spawn(move || watch(test, seed, &ended));
        let _report = Report {
            seed,
            _running: running,
        };
        for next in first..first + cases {
            seed.store(next, Relaxed);
            let (is_accepted, bytes) = heap::peak_of(|| case(&mut Rng::with_seed(next)));
            assert!(bytes <= MOST_BYTES, "the case took {bytes} bytes");
            accepted += u64::from(is_accepted);
        }
    });
    println!("{test}: {accepted} of {cases} inputs were accepted");
    let is_mixed = (cases / 20..cases - cases / 20).contains(&accepted);
    assert!(is_mixed || cases < CASES, "the inputs are too much alike");
}

/// Names the case that panics, and ends the watch.
struct Report<'a> {
    seed: &'a AtomicU64,
    _running: mpsc::Sender<()>,
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("repeat it with FUZZ_SEED={}", self.seed.load(Relaxed));
        }
    }
}

fn watch(test: &str, seed: &AtomicU64, ended: &mpsc::Receiver<()>) {
    let mut last = None;
    while ended.recv_timeout(HANG) == Err(RecvTimeoutError::Timeout) {
        // Relaxed, as all accesses to the seed: it is a value on its own.
        let seed = seed.load(Relaxed);
        if last.replace(seed) == Some(seed) {
            // The test runner would swallow `eprintln!`.
            let _ = writeln!(io::stderr(), "{test} hangs with FUZZ_SEED={seed}");
            process::abort();
        }
    }
}
