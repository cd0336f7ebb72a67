//! One group's results as Markdown.

use std::fmt;

use super::distance::Distances;
use super::groups::Group;
use super::times::{Row, Times};

pub struct Table<'a> {
    pub group: &'a Group,
    pub weft: Times,
    pub peers: Vec<(&'a str, Times)>,
    pub distances: Distances,
}

impl Table<'_> {
    /// The fastest peer on this row, and its time over Weft's.
    fn ratio(&self, row: &Row) -> Option<(&str, f64)> {
        let timed = self.peers.iter();
        let timed = timed.filter_map(|(name, times)| Some((*name, times.median(row)?)));
        let (name, time) = timed.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((name, time / self.weft.median(row)?))
    }

    fn write_rows(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "| Row | Weft |")?;
        for (name, _) in &self.peers {
            write!(out, " {name} |")?;
        }
        writeln!(out, " Fastest peer | Ratio |")?;
        writeln!(out, "|---|{}---|--:|", "--:|".repeat(1 + self.peers.len()))?;
        for row in self.weft.rows() {
            write!(out, "| {} {} |", row.kind, row.size)?;
            let peers = self.peers.iter().map(|peer| &peer.1);
            for times in [&self.weft].into_iter().chain(peers) {
                let time = times.median(row).map_or("failed".into(), three_digits);
                write!(out, " {time} |")?;
            }
            match self.ratio(row) {
                Some((name, ratio)) if ratio < 1.0 => writeln!(out, " {name} | **{ratio:.2}** |")?,
                Some((name, ratio)) => writeln!(out, " {name} | {ratio:.2} |")?,
                None => writeln!(out, " | |")?,
            }
        }
        Ok(())
    }

    fn write_means(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut kinds: Vec<(&str, Vec<f64>)> = Vec::new();
        for row in self.weft.rows() {
            let Some((_, ratio)) = self.ratio(row) else {
                continue;
            };
            match kinds.iter_mut().find(|kind| kind.0 == row.kind) {
                Some((_, ratios)) => ratios.push(ratio),
                None => kinds.push((&row.kind, vec![ratio])),
            }
        }
        if kinds.is_empty() {
            return Ok(());
        }
        let whole = format!("**{}** (target {})", self.group.name, self.group.target);
        let all = kinds.iter().flat_map(|kind| kind.1.clone()).collect();
        kinds.push((&whole, all));

        writeln!(out, "\n| Kind | Rows | Geometric mean | Lowest | Under 1 |")?;
        writeln!(out, "|---|--:|--:|--:|--:|")?;
        for (kind, ratios) in kinds {
            let rows = ratios.len();
            let mean = geometric_mean(&ratios);
            let lowest = ratios.iter().copied().fold(f64::INFINITY, f64::min);
            let lost = ratios.iter().filter(|&&ratio| ratio < 1.0).count();
            writeln!(
                out,
                "| {kind} | {rows} | {mean:.2} | {lowest:.2} | {lost} |"
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Group { name, ranks, .. } = self.group;
        writeln!(out, "### {name}\n")?;
        let plural = if *ranks == 1 { "" } else { "s" };
        let all = self.peers.iter().map(|peer| &peer.1).chain([&self.weft]);
        let jobs = all.flat_map(Times::samples).min().unwrap_or(0);
        write!(
            out,
            "{ranks} rank{plural}. Median microseconds of {jobs} or more jobs."
        )?;
        writeln!(out, "{}\n", self.distances)?;
        self.write_rows(out)?;
        self.write_means(out)
    }
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// The ratios of the rows in a table that was written earlier.
pub fn ratios_in(table: &str) -> Vec<f64> {
    let rows = table
        .lines()
        .take_while(|line| !line.starts_with("| Kind |"));
    let ratio = |row: &str| {
        row.rsplit('|')
            .nth(1)?
            .trim_matches([' ', '*'])
            .parse()
            .ok()
    };
    rows.filter_map(ratio).collect()
}

fn three_digits(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 5.0) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::super::groups::GROUPS;
    use super::*;

    #[test]
    fn ratios_use_medians_and_the_fastest_peer_of_each_row() {
        let weft = Times::parse("row\ta\t1\t1\nrow\ta\t2\t2\nrow\ta\t1\t90\nrow\ta\t1\t0.5\n");
        let left = Times::parse("a warning\nrow\ta\t1\t7\nrow\ta\t1\t9\n");
        let right = Times::parse("row\ta\t1\t20\nrow\ta\t2\t1\n");
        let table = Table {
            group: &GROUPS[0],
            weft,
            peers: vec![("L", left), ("R", right)],
            distances: Distances::default(),
        }
        .to_string();
        assert_eq!(ratios_in(&table), [8.0, 0.5]);
        for line in [
            "| a 1 | 1.00 | 8.00 | 20.0 | L | 8.00 |",
            "| a 2 | 2.00 | failed | 1.00 | R | **0.50** |",
            "| a | 2 | 2.00 | 0.50 | 1 |",
        ] {
            assert!(table.contains(line), "no {line} in\n{table}");
        }
    }
}
