//! Rounds in which the contenders take turns, so that all meet the same placement of the cores.

use anyhow::Result;

use super::distance::Distances;
use super::times::Times;

/// A contender runs at most this many jobs for each round that counts.
const TRIES: usize = 3;

/// A job's times, and the distances just before and after it.
struct Job(Times, Distances);

/// Has `run` time each of `turns` contenders in `rounds` rounds, and gives the times of each.
///
/// A job counts if it met the usual distance. A row that no such job finished is taken from all of
/// its contender's jobs.
pub fn take_turns(
    (group, rounds): (&str, usize),
    turns: usize,
    mut measure: impl FnMut(&mut Distances) -> Result<()>,
    mut run: impl FnMut(usize, &mut Times) -> Result<()>,
) -> Result<(Vec<Times>, Distances)> {
    let mut contenders = Vec::from_iter((0..turns).map(|_| Vec::new()));
    let mut seen = Distances::default();
    measure(&mut seen)?;
    for round in 1..=TRIES * rounds {
        for (turn, jobs) in contenders.iter_mut().enumerate() {
            if counted(jobs, &seen).count() < rounds {
                eprintln!("{group}: round {round}, turn {} of {turns}", turn + 1);
                let mut times = Times::default();
                run(turn, &mut times)?;
                measure(&mut seen)?;
                jobs.push(Job(times, seen.last_two()));
            }
        }
    }
    let mut met = Distances::default();
    let sum = |jobs: &Vec<Job>| {
        let (mut sum, mut rest) = (Times::default(), Times::default());
        for Job(times, distances) in counted(jobs, &seen) {
            sum.append(times);
            met.0.extend(&distances.0);
        }
        for Job(times, distances) in jobs {
            let missing = times.without_rows_of(&sum);
            if !missing.rows().is_empty() {
                rest.append(&missing);
                met.0.extend(&distances.0);
            }
        }
        sum.append(&rest);
        sum
    };
    let times = contenders.iter().map(sum).collect();
    Ok((times, met))
}

fn counted<'a>(jobs: &'a [Job], seen: &'a Distances) -> impl Iterator<Item = &'a Job> {
    jobs.iter().filter(|job| job.1.are_usual_among(seen))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Two rounds of two contenders, whose time is the distance at the end of their job.
    fn table_line(distance: fn(u32) -> f64) -> (Vec<String>, String, u32) {
        let jobs = Cell::new(0);
        let measure = |it: &mut Distances| {
            it.0.push(distance(jobs.get()));
            Ok(())
        };
        let run = |_, times: &mut Times| {
            jobs.update(|jobs| jobs + 1);
            times.read_rows(&format!("row\ta\tb\t{}", distance(jobs.get())));
            Ok(())
        };
        let (times, met) = take_turns(("group", 2), 2, measure, run).unwrap();
        let times = times
            .iter()
            .map(|it| it.to_string().replace("row\ta\tb\t", ""));
        (times.collect(), met.to_string(), jobs.get())
    }

    #[test]
    fn a_job_that_met_another_placement_is_run_again() {
        let (times, met, jobs) = table_line(|jobs| if jobs == 2 { 40.0 } else { 160.0 });
        assert_eq!(times, ["160\n160\n", "160\n160\n"]);
        assert_eq!(met, " The cores were 160 to 160 ns apart.");
        assert_eq!(jobs, 6);
    }

    #[test]
    fn cores_that_never_rest_are_reported() {
        let (_, met, jobs) = table_line(|jobs| if jobs % 2 == 0 { 40.0 } else { 160.0 });
        assert_eq!(met, " The cores were 40 to 160 ns apart.");
        assert_eq!(jobs, 12);
    }
}
