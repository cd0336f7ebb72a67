//! Counts the primes below ten million. Ranks take blocks of numbers from a counter in a window, so
//! the work balances itself with no rank set aside to hand it out.

use weft::op::{Custom, Sum};
use weft::{Data, Lock, Result, Window};

const LIMIT: usize = 10_000_000;
const BLOCK: usize = 100_000;

#[derive(Clone, Copy, Default, Data)]
struct Tally {
    count: u32,
    largest: usize,
}

fn merge(one: Tally, other: Tally) -> Tally {
    Tally {
        count: one.count + other.count,
        largest: one.largest.max(other.largest),
    }
}

fn sieve(start: usize) -> Tally {
    let (end, mut is_prime) = (start + BLOCK, vec![true; BLOCK]);
    for factor in 2..=end.isqrt() {
        let first = start.next_multiple_of(factor).max(factor * factor);
        for multiple in (first..end).step_by(factor) {
            is_prime[multiple - start] = false;
        }
    }
    let primes = (start.max(2)..end).filter(|number| is_prime[number - start]);
    let tallies = primes.map(|largest| Tally { count: 1, largest });
    tallies.fold(Tally::default(), merge)
}

fn main() -> Result<()> {
    weft::launch(4, |world| {
        let mut counter = Window::allocate(world, usize::from(world.rank() == 0))?;
        let mut take = || counter.lock(0, Lock::Shared, |it| it.fetch_and_op(BLOCK, 0, 0, Sum));
        let mut own = Tally::default();
        while let start @ ..LIMIT = take()? {
            own = merge(own, sieve(start));
        }
        let Tally { count, largest } = world.all_reduce_value(own, &Custom::commutative(merge))?;
        if world.rank() == 0 {
            println!(
                "{} ranks found {count} primes, up to {largest}",
                world.size()
            );
        }
        Ok(())
    })
}
