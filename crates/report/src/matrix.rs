//! Who sent how much to whom.

use serde::Serialize;

/// Beyond this many ranks, neighbours share a row and a column.
const LARGEST_SIDE: u32 = 128;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Flow {
    pub messages: u64,
    pub bytes: u64,
}

impl Flow {
    pub fn add(&mut self, bytes: u64) {
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Matrix {
    ranks: u32,
    ranks_per_cell: u32,
    /// By sender, then by receiver.
    cells: Vec<Vec<Flow>>,
}

impl Matrix {
    pub fn new(ranks: u32) -> Self {
        let ranks_per_cell = ranks.div_ceil(LARGEST_SIDE).max(1);
        let side = ranks.div_ceil(ranks_per_cell) as usize;
        let cells = vec![vec![Flow::default(); side]; side];
        Self {
            ranks,
            ranks_per_cell,
            cells,
        }
    }

    pub fn add(&mut self, from: u32, to: u32, bytes: u64) {
        if from.max(to) < self.ranks {
            let [from, to] = [from, to].map(|rank| (rank / self.ranks_per_cell) as usize);
            self.cells[from][to].add(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_job_shares_cells_and_loses_no_rank() {
        let mut matrix = Matrix::new(100_000);
        (0..100_000).for_each(|rank| matrix.add(rank, 99_999, 2));
        assert_eq!(matrix.cells.len(), 128);
        let last_column = matrix.cells.iter().map(|row| row[127].bytes);
        assert_eq!(last_column.sum::<u64>(), 200_000);
    }
}
