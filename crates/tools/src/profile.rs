//! The table of where a job's time went, which `--profile` prints and a report shows.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The printed table sums up the calls beyond this many.
const PRINTED_ROWS: usize = 20;

/// Of the calls of one procedure. Bytes count for the call that started their transfer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally<N = u64> {
    pub calls: N,
    pub nanoseconds: N,
    /// Or written to a file.
    pub sent: N,
    pub received: N,
}

/// Of all ranks. The nanoseconds of 100,000 would overflow 64 bits in two days.
type Total = Tally<u128>;

impl<N: AddAssign, Part: Into<N>> AddAssign<Tally<Part>> for Tally<N> {
    fn add_assign(&mut self, other: Tally<Part>) {
        self.calls += other.calls.into();
        self.nanoseconds += other.nanoseconds.into();
        self.sent += other.sent.into();
        self.received += other.received.into();
    }
}

/// What one rank did.
#[derive(Default, Serialize, Deserialize)]
pub struct Usage {
    /// By the procedure's name, for all threads together.
    pub tallies: Vec<(String, Tally)>,
    /// From the start of its first call to the end of its last one.
    pub lifetime: u64,
    /// How much of that the thread that started MPI spent in calls.
    pub inside: u64,
}

/// How a time is shared among the ranks.
#[derive(Clone, Copy, Default)]
struct Spread {
    sum: u128,
    most: u64,
    slowest: u32,
}

impl Spread {
    fn add(&mut self, rank: u32, nanoseconds: u64) {
        self.sum += u128::from(nanoseconds);
        if nanoseconds > self.most {
            (self.most, self.slowest) = (nanoseconds, rank);
        }
    }

    /// By how much the slowest rank exceeds the mean.
    fn imbalance(self, ranks: u32) -> String {
        let excess = (u128::from(self.most) * u128::from(ranks)).saturating_sub(self.sum);
        percentage(excess, self.sum)
    }
}

#[derive(Default)]
pub struct Profile {
    ranks: u32,
    lifetime: Spread,
    outside: Spread,
    rows: BTreeMap<String, (Total, Spread)>,
}

impl Profile {
    pub const HEADINGS: [&str; 9] = [
        "Call",
        "Count",
        "Time",
        "Share",
        "Sent",
        "Received",
        "Slowest",
        "Rank",
        "Imbalance",
    ];

    pub fn add(&mut self, rank: u32, usage: Usage) {
        self.ranks += 1;
        self.lifetime.add(rank, usage.lifetime);
        (self.outside).add(rank, usage.lifetime.saturating_sub(usage.inside));
        for (name, tally) in usage.tallies {
            let (total, spread) = self.rows.entry(name).or_default();
            *total += tally;
            spread.add(rank, tally.nanoseconds);
        }
    }

    /// Two sentences about the whole job.
    pub fn summary(&self) -> [String; 2] {
        let Self {
            ranks,
            lifetime,
            outside,
            ..
        } = *self;
        [
            format!(
                "{ranks} {} ran for {} and spent {} of the time in MPI.",
                if ranks == 1 { "rank" } else { "ranks" },
                duration(lifetime.most),
                percentage(lifetime.sum - outside.sum, lifetime.sum),
            ),
            format!(
                "Outside MPI the mean is {}, and rank {} took {}: an imbalance of {}.",
                duration(outside.sum / u128::from(ranks.max(1))),
                outside.slowest,
                duration(outside.most),
                outside.imbalance(ranks),
            ),
        ]
    }

    /// The cells under the [headings](Self::HEADINGS), longest time first. The calls beyond the
    /// first `limit` share one more row.
    pub fn rows(&self, limit: usize) -> Vec<Vec<String>> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|(_, (tally, _))| std::cmp::Reverse(tally.nanoseconds));
        let others = rows.split_off(limit.min(rows.len()));
        let totals = |name: String, tally: Total| {
            vec![
                name,
                tally.calls.to_string(),
                duration(tally.nanoseconds),
                percentage(tally.nanoseconds, self.lifetime.sum),
                size(tally.sent),
                size(tally.received),
            ]
        };
        let mut cells = Vec::new();
        for (name, &(tally, spread)) in rows {
            cells.push_mut(totals(name.clone(), tally)).extend([
                duration(spread.most),
                spread.slowest.to_string(),
                spread.imbalance(self.ranks),
            ]);
        }
        if !others.is_empty() {
            let mut sum = Total::default();
            others.iter().for_each(|(_, (tally, _))| sum += *tally);
            cells.push(totals(format!("{} more", others.len()), sum));
        }
        cells
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "weft profile: {}", self.summary().join("\n"))?;
        let mut rows = self.rows(PRINTED_ROWS);
        rows.insert(0, Self::HEADINGS.map(Into::into).into());
        let width = |column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(String::len)
                .max()
        };
        for row in &rows {
            for (column, cell) in row.iter().enumerate() {
                match (column, width(column).unwrap_or_default()) {
                    (0, width) => write!(f, "{cell:width$}")?,
                    (_, width) => write!(f, "  {cell:>width$}")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

fn percentage(part: u128, whole: u128) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Three significant digits, in the largest of the `units`, which go up by thousands.
fn scaled(amount: u128, units: &[&str]) -> String {
    let (mut value, mut unit) = (amount as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn duration(nanoseconds: impl Into<u128>) -> String {
    scaled(nanoseconds.into(), &["ns", "us", "ms", "s"])
}

pub fn size(bytes: impl Into<u128>) -> String {
    match bytes.into() {
        0 => "-".into(),
        bytes => scaled(bytes, &["B", "kB", "MB", "GB", "TB", "PB"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_shows_a_fourth_digit() {
        let texts = [999u64, 9_996, 99_960, 999_499, 999_500].map(duration);
        assert_eq!(texts, ["999 ns", "10.0 us", "100 us", "999 us", "1.00 ms"]);
        assert_eq!(duration(7_200_000_000_000u64), "7200 s");
    }

    #[test]
    fn a_month_on_100_000_ranks_adds_up() {
        const MONTH: u64 = 30 * 86_400 * 1_000_000_000;
        let mut profile = Profile::default();
        for rank in 0..100_000 {
            let (lifetime, inside) = (MONTH, MONTH / 4);
            let tally = Tally {
                nanoseconds: inside,
                ..Tally::default()
            };
            let tallies = vec![("MPI_Wait".into(), tally)];
            profile.add(
                rank,
                Usage {
                    tallies,
                    lifetime,
                    inside,
                },
            );
        }
        assert_eq!(profile.rows(1)[0][2..4], ["64800000000 s", "25.0%"]);
        assert!(profile.summary()[0].ends_with("25.0% of the time in MPI."));
    }

    #[test]
    fn a_rank_that_never_makes_a_call_counts_towards_its_mean() {
        let mut profile = Profile::default();
        let tally = Tally {
            calls: 2,
            nanoseconds: 600,
            sent: 0,
            received: 1500,
        };
        let tallies = vec![("MPI_Recv".into(), tally)];
        profile.add(
            0,
            Usage {
                lifetime: 1000,
                ..Usage::default()
            },
        );
        profile.add(
            1,
            Usage {
                tallies,
                lifetime: 1000,
                inside: 600,
            },
        );
        let row = [
            "MPI_Recv", "2", "600 ns", "30.0%", "-", "1.50 kB", "600 ns", "1", "100.0%",
        ];
        assert_eq!(profile.rows(1), [row]);
        assert_eq!(
            profile.summary()[1],
            "Outside MPI the mean is 700 ns, and rank 0 took 1.00 us: an imbalance of 42.9%."
        );
    }
}
