//! Balanced grid shapes (MPI 5.0, 8.5.2).

use crate::{Result, error};

/// Fills the zeros in `dims` so that the grid has `nodes` ranks.
///
/// The filled entries do not increase, and of all such choices the largest and the smallest of
/// them lie closest together. Where that leaves a choice, the smallest is as large as it can be,
/// then the next smallest, and so on.
pub fn balance_dims(nodes: i32, dims: &mut [i32]) -> Result<()> {
    if nodes <= 0 {
        return Err(error!(Arg, "nnodes = {nodes} is not positive"));
    }
    let mut left = nodes;
    for (index, &len) in dims.iter().enumerate().filter(|(_, len)| **len != 0) {
        if len < 0 {
            return Err(error!(Dims, "dims[{index}] = {len} is negative"));
        }
        if left % len != 0 {
            return Err(error!(
                Dims,
                "dims = {dims:?} does not divide nnodes = {nodes}"
            ));
        }
        left /= len;
    }
    let free = dims.iter().filter(|&&len| len == 0).count();
    if free == 0 && left != 1 {
        return Err(error!(
            Dims,
            "dims = {dims:?} does not multiply to nnodes = {nodes}"
        ));
    }
    let mut factors = balanced_factors(left as u32, free).into_iter();
    for len in dims.iter_mut().filter(|len| **len == 0) {
        *len = factors.next().unwrap_or(1) as i32;
    }
    Ok(())
}

/// At most `count` factors of `product` above 1, largest first; the rest of the `count` are 1.
fn balanced_factors(product: u32, count: usize) -> Vec<u32> {
    let small = (1..=product.isqrt()).filter(|&divisor| product.is_multiple_of(divisor));
    let mut divisors: Vec<u32> = small
        .flat_map(|divisor| [divisor, product / divisor])
        .collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search {
        divisors: &divisors[1..],
        chosen: Vec::new(),
        best: Vec::new(),
        spread: u32::MAX,
    };
    // A `u32` has fewer than 32 prime factors, so further dimensions can only be 1.
    search.extend(product, count.min(32) as u32);
    search.best
}

/// Branch and bound over the non-increasing factorisations, in lexicographic order.
struct Search<'a> {
    divisors: &'a [u32],
    chosen: Vec<u32>,
    best: Vec<u32>,
    spread: u32,
}

impl Search<'_> {
    fn extend(&mut self, left: u32, slots: u32) {
        if left == 1 {
            let smallest = self.chosen.last().filter(|_| slots == 0).unwrap_or(&1);
            let spread = self.chosen.first().unwrap_or(&1) - smallest;
            // The shorter list has more entries of 1.
            let lower_end = (self.chosen.len().cmp(&self.best.len()))
                .then_with(|| self.chosen.iter().rev().cmp(self.best.iter().rev()));
            if spread < self.spread || spread == self.spread && lower_end.is_gt() {
                self.spread = spread;
                self.best.clone_from(&self.chosen);
            }
            return;
        }
        let limit = self.chosen.last().map_or(left, |&last| last.min(left));
        for &factor in self.divisors.iter().take_while(|&&factor| factor <= limit) {
            if !left.is_multiple_of(factor) || factor.saturating_pow(slots) < left {
                continue;
            }
            // To match the best, every later factor must reach `largest - spread`.
            let largest = *self.chosen.first().unwrap_or(&factor);
            let least = largest.saturating_sub(self.spread);
            if least.saturating_pow(slots - 1) > left / factor {
                break;
            }
            self.chosen.push(factor);
            self.extend(left / factor, slots - 1);
            self.chosen.pop();
        }
    }
}
