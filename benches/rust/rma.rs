//! The rows of `benches/rma.c`. Rank 0 is the origin and rank 1 the target.

use weft::op::Sum;
use weft::{Layout, Lock, Place, Result, Window};

use crate::harness::{Bench, Pages, size_name};

const WORDS: usize = (4 << 20) / 8;
const TARGET: usize = 1;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Put,
    Get,
    Accumulate,
}

struct Rows<'a, M> {
    bench: &'a Bench<'a>,
    flavor: &'a str,
    window: &'a mut Window<i64, M>,
    local: Pages<i64>,
}

impl<M> Rows<'_, M> {
    /// Times `run`, whose iterations each bring `words` of 1, 2, 3 and so on to the other side.
    /// At the target they are `stride` apart.
    fn row(
        &mut self,
        (name, bytes): (&str, usize),
        (verb, words, stride): (Verb, usize, usize),
        mut run: impl FnMut(&mut Window<i64, M>, &mut [i64], usize) -> Result<()>,
    ) -> Result<()> {
        let (bench, window, local) = (self.bench, &mut *self.window, &mut self.local[..words]);
        let spread = |times: usize| {
            let item = |at: usize| {
                if at.is_multiple_of(stride) {
                    (at / stride + 1) * times
                } else {
                    0
                }
            };
            Vec::from_iter((0..words * stride).map(|at| item(at) as i64))
        };
        bench.row(
            &format!("{} {name}", self.flavor),
            &size_name(bytes),
            || {
                window
                    .memory()
                    .write(0, &spread(usize::from(verb == Verb::Get)))?;
                for (number, item) in (1..).zip(&mut *local) {
                    *item = if verb == Verb::Get { 0 } else { number };
                }
                bench.world.barrier()?;
                let mut rounds = 0;
                let seconds = bench.time(|iterations| {
                    rounds += iterations;
                    run(window, local, iterations)
                })?;
                bench.world.barrier()?;
                if bench.rank == TARGET {
                    let expected = spread(if verb == Verb::Accumulate { rounds } else { 1 });
                    assert!(window.memory().to_vec()?.starts_with(&expected), "{name}");
                } else {
                    assert!(local.iter().copied().eq(1..=words as i64), "{name}");
                }
                Ok(seconds / (words * 8 / bytes) as f64)
            },
        )
    }

    /// Bursts of operations, with a flush after each.
    fn flushed(
        &mut self,
        name: &str,
        verb: Verb,
        bytes: usize,
        stride: usize,
        burst: usize,
    ) -> Result<()> {
        let (count, is_origin) = (bytes / 8, self.bench.rank != TARGET);
        let layout = Layout::strided(count, 1, stride)?;
        let place = |at| {
            if stride == 1 {
                Place::from(at)
            } else {
                layout.at(at)
            }
        };
        self.row(
            (name, bytes),
            (verb, count * burst, stride),
            |window, local, iterations| {
                if !is_origin {
                    return Ok(());
                }
                let starts = || (0..burst).map(|index| index * count);
                window.lock(TARGET, Lock::Shared, |epoch| {
                    if verb == Verb::Get {
                        // A buffer stays borrowed by `get`, so repeating it in one epoch takes `read`.
                        return (0..iterations).try_for_each(|_| {
                            starts().try_for_each(|at| {
                                epoch.read(&mut local[at..][..count], TARGET, place(at))
                            })
                        });
                    }
                    for _ in 0..iterations {
                        for at in starts() {
                            match (verb, &local[at..][..count]) {
                                (Verb::Put, data) => epoch.put(data, TARGET, place(at))?,
                                (_, data) => epoch.accumulate(data, TARGET, place(at), Sum)?,
                            }
                        }
                        epoch.flush(TARGET)?;
                    }
                    Ok(())
                })
            },
        )
    }

    fn atomics(&mut self) -> Result<()> {
        let is_origin = self.bench.rank != TARGET;
        for (name, compares) in [("fetch-and-op", false), ("compare-and-swap", true)] {
            let mut next = 0;
            self.row(
                (name, 8),
                (Verb::Accumulate, 1, 1),
                |window, _, iterations| {
                    if !is_origin {
                        return Ok(());
                    }
                    window.lock(TARGET, Lock::Shared, |epoch| {
                        for _ in 0..iterations {
                            let old = match compares {
                                true => epoch.compare_and_swap(next, next + 1, TARGET, 0)?,
                                false => epoch.fetch_and_op(1, TARGET, 0, Sum)?,
                            };
                            assert_eq!(old, next);
                            next += 1;
                        }
                        Ok(())
                    })
                },
            )?;
        }
        Ok(())
    }

    fn epochs(&mut self) -> Result<()> {
        let (is_origin, everyone) = (self.bench.rank != TARGET, self.bench.world.group());
        let own_turns = |iterations| 0..if is_origin { iterations } else { 0 };
        self.row(
            ("lock and put", 8),
            (Verb::Put, 1, 1),
            |window, local, iterations| {
                own_turns(iterations).try_for_each(|_| {
                    window.lock(TARGET, Lock::Exclusive, |epoch| epoch.put(local, TARGET, 0))
                })
            },
        )?;
        self.row(
            ("lock-all and put", 8),
            (Verb::Put, 1, 1),
            |window, local, iterations| {
                own_turns(iterations)
                    .try_for_each(|_| window.lock_all(|epoch| epoch.put(local, TARGET, 0)))
            },
        )?;
        let (peer, nobody) = (
            everyone.include(&[self.bench.peer])?,
            everyone.include(&[])?,
        );
        for bytes in [8, 20000] {
            let shape = (Verb::Put, bytes / 8, 1);
            self.row(
                ("fence and put", bytes),
                shape,
                |window, local, iterations| {
                    window.fence(|epoch| {
                        (0..iterations).try_for_each(|_| {
                            if is_origin {
                                epoch.put(local, TARGET, 0)?;
                            }
                            epoch.fence()
                        })
                    })
                },
            )?;
            self.row(
                ("post-start and put", bytes),
                shape,
                |window, local, iterations| {
                    (0..iterations).try_for_each(|_| match is_origin {
                        true => window.among(&nobody, &peer, |epoch| epoch.put(local, TARGET, 0)),
                        false => window.among(&peer, &nobody, |_| Ok(())),
                    })
                },
            )?;
        }
        Ok(())
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    run_on(
        bench,
        "allocated",
        &mut Window::allocate(bench.world, WORDS)?,
    )?;
    Window::over(bench.world, &mut Pages::zeroed(WORDS), |window| {
        run_on(bench, "created", window)
    })
}

fn run_on<M>(bench: &Bench, flavor: &str, window: &mut Window<i64, M>) -> Result<()> {
    let mut rows = Rows {
        bench,
        flavor,
        window,
        local: Pages::zeroed(WORDS),
    };
    for (name, verb) in [
        ("put", Verb::Put),
        ("get", Verb::Get),
        ("accumulate", Verb::Accumulate),
    ] {
        for bytes in [8, 1000, 20000, 600_000, 4 << 20] {
            rows.flushed(name, verb, bytes, 1, 1)?;
        }
        for bytes in [256, 20000, 600_000] {
            rows.flushed(&format!("strided {name}"), verb, bytes, 3, 1)?;
        }
        rows.flushed(&format!("burst of {name}s"), verb, 8, 1, 64)?;
    }
    rows.atomics()?;
    rows.epochs()
}
