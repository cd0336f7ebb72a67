//! The clock of the events, and how the nodes' clocks differ.

use rustix::time::{ClockId, clock_gettime};
use weft_core::Result;

use crate::crew::Crew;

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;

/// The quickest of these counts. The first also sets up the connection.
const ROUND_TRIPS: usize = 20;

/// The same on all ranks of a node, and the clock of `MPI_Wtime`.
#[inline]
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64
}

/// What to add to a node's clock to get that of rank 0.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Offset {
    /// When it was measured, on the node's clock.
    pub time: u64,
    pub ticks: i64,
    /// The most that it can be wrong by: half of the round trip.
    pub error: u64,
}

/// Rank 0 asks the first rank of each other node for the time (Cristian's method). Collective.
pub fn measure_offset(crew: &Crew) -> Result<Offset> {
    let job = crew.runtime.job();
    let mut offsets = vec![Offset::default(); job.node_count() as usize];
    if crew.rank() == 0 {
        offsets[0].time = now();
        for leader in (1..crew.size()).filter(|&rank| job.local_rank_of(rank) == 0) {
            let trips: Result<Vec<_>> = (0..ROUND_TRIPS).map(|_| ask(crew, leader)).collect();
            let best = trips?.into_iter().min_by_key(|trip| trip.error);
            offsets[job.node_of(leader) as usize] = best.unwrap_or_default();
        }
    } else if job.local_rank() == 0 {
        for _ in 0..ROUND_TRIPS {
            crew.receive::<()>(0)?;
            crew.send(0, &now())?;
        }
    }
    crew.broadcast(&mut offsets, 0)?;
    Ok(offsets[job.node_of(crew.rank()) as usize])
}

fn ask(crew: &Crew, leader: u32) -> Result<Offset> {
    let asked = now();
    crew.send(leader, &())?;
    let time: u64 = crew.receive(leader)?;
    let error = (now() - asked) / 2;
    Ok(Offset {
        time,
        ticks: (asked + error).wrapping_sub(time) as i64,
        error,
    })
}

/// A time of the node's on the clock of rank 0, as OTF2's readers work it out.
pub fn aligned(time: u64, [first, last]: [Offset; 2]) -> u64 {
    let drift = (last.ticks - first.ticks) as f64 / (last.time - first.time).max(1) as f64;
    let since = time.wrapping_sub(first.time) as i64 as f64;
    time.saturating_add_signed(first.ticks + (drift * since).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_is_taken_out_before_between_and_after_the_measurements() {
        let at = |time, ticks| Offset {
            time,
            ticks,
            error: 0,
        };
        let offsets = [at(10_000, -5_000), at(20_000, -4_900)];
        let times = [9_000, 10_000, 15_000, 30_000].map(|time| aligned(time, offsets));
        assert_eq!(times, [3_990, 5_000, 10_050, 25_200]);
    }
}
