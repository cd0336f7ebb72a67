//! The times that one MPI took, in the text form that `benches/harness.c` prints.

use std::fmt;

#[derive(Clone, PartialEq)]
pub struct Row {
    pub kind: String,
    pub size: String,
}

/// Microseconds for each row, once per round.
#[derive(Clone, Default)]
pub struct Times(Vec<(Row, f64)>);

impl Times {
    pub fn parse(text: &str) -> Self {
        let mut times = Self::default();
        times.read_rows(text);
        times
    }

    /// Adds the lines `row<TAB>kind<TAB>size<TAB>microseconds`, and skips what else an MPI prints.
    pub fn read_rows(&mut self, text: &str) {
        for line in text.lines() {
            if let ["row", kind, size, time] = line.split('\t').collect::<Vec<_>>()[..]
                && let Ok(microseconds) = time.parse()
            {
                let (kind, size) = (kind.to_owned(), size.to_owned());
                self.add(Row { kind, size }, microseconds);
            }
        }
    }

    pub fn add(&mut self, row: Row, microseconds: f64) {
        self.0.push((row, microseconds));
    }

    pub fn append(&mut self, round: &Times) {
        self.0.extend_from_slice(&round.0);
    }

    /// Takes the rows that `newer` has from there, and keeps the others.
    pub fn replace_rows(&mut self, newer: &Times) {
        *self = self.without_rows_of(newer);
        self.append(newer);
    }

    pub fn without_rows_of(&self, other: &Times) -> Self {
        let is_new = |(row, _): &&(Row, f64)| other.median(row).is_none();
        Self(self.0.iter().filter(is_new).cloned().collect())
    }

    /// How many times each row was measured.
    pub fn samples(&self) -> impl Iterator<Item = usize> {
        let count = |row: &Row| self.0.iter().filter(|sample| sample.0 == *row).count();
        self.rows().into_iter().map(count)
    }

    pub fn keep_rows_of(&mut self, other: &Times) {
        self.0.retain(|(row, _)| other.median(row).is_some());
    }

    /// Each row once, in the order in which they ran.
    pub fn rows(&self) -> Vec<&Row> {
        let mut rows = Vec::new();
        for (row, _) in &self.0 {
            if !rows.contains(&row) {
                rows.push(row);
            }
        }
        rows
    }

    pub fn median(&self, row: &Row) -> Option<f64> {
        let of_row = self.0.iter().filter(|sample| sample.0 == *row);
        let mut times: Vec<f64> = of_row.map(|sample| sample.1).collect();
        times.sort_by(f64::total_cmp);
        let last = times.len().checked_sub(1)?;
        Some(times[last / 2].midpoint(times[last.div_ceil(2)]))
    }
}

impl fmt::Display for Times {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(row, time)| writeln!(out, "row\t{}\t{}\t{time}", row.kind, row.size))
    }
}
