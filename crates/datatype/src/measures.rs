//! Size, bounds and extent of a type map (MPI 5.0, 5.1.6 to 5.1.8), found without listing it.

use crate::constructor::{Arrangement, Blocks};
use crate::error::error;
use crate::simd::{extremes, vectorized};
use crate::{Basic, Error};

#[cold]
pub(crate) fn overflow() -> Error {
    error!(
        Count,
        "the size or a bound of the datatype overflows 63 bits"
    )
}

/// The lowest and highest of some byte displacements.
type Interval = (i64, i64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Measures {
    pub size: i64,
    /// Basic elements; a pair is two.
    pub elements: i64,
    pub external_size: i64,
    /// The type of all the data, if there is data and it has only one.
    pub base: Option<Basic>,
    pub lb: i64,
    pub extent: i64,
    data: Option<Interval>,
    /// The highest upper bound of the parts that hold data. It covers their padding.
    parts_end: i64,
    /// Explicit bounds, which override those of the data in every type built on this one.
    lb_marker: Option<i64>,
    ub_marker: Option<i64>,
    alignment: u8,
}

impl Measures {
    const EMPTY: Self = Self {
        size: 0,
        elements: 0,
        external_size: 0,
        base: None,
        lb: 0,
        extent: 0,
        data: None,
        parts_end: i64::MIN,
        lb_marker: None,
        ub_marker: None,
        alignment: 1,
    };

    #[inline]
    pub fn of_basic(basic: Basic) -> &'static Self {
        static TABLE: [Measures; Basic::ALL.len()] = {
            let mut table = [Measures::EMPTY; Basic::ALL.len()];
            let mut i = 0;
            while i < table.len() {
                table[i] = Measures::measure_basic(Basic::ALL[i]);
                i += 1;
            }
            table
        };
        &TABLE[basic as usize]
    }

    const fn measure_basic(basic: Basic) -> Self {
        let (elements, end) = match (basic, basic.members()) {
            (Basic::Lb, _) => {
                return Self {
                    lb_marker: Some(0),
                    ..Self::EMPTY
                };
            }
            (Basic::Ub, _) => {
                return Self {
                    ub_marker: Some(0),
                    ..Self::EMPTY
                };
            }
            (_, Some((value, index))) => (2, Basic::index_offset(value, index) + index.size()),
            (_, None) => (1, basic.size()),
        };
        Self {
            size: basic.size() as i64,
            elements,
            external_size: basic.external_size() as i64,
            base: Some(basic),
            extent: basic.extent() as i64,
            data: Some((0, end as i64)),
            parts_end: basic.extent() as i64,
            alignment: basic.alignment() as u8,
            ..Self::EMPTY
        }
    }

    /// `None` if anything overflows.
    pub fn of(arrangement: &Arrangement) -> Option<Self> {
        let mut sum = Self::EMPTY;
        match *arrangement {
            Arrangement::Same(old) => return Some(*old.measures()),
            Arrangement::Loops { ref loops, .. } if loops.iter().any(|&(count, _)| count == 0) => {}
            Arrangement::Loops {
                offset,
                ref loops,
                old,
            } => {
                let (mut copies, mut origins) = (1i64, (offset, offset));
                for &(count, stride) in loops {
                    (copies, origins) =
                        (copies.checked_mul(count)?, spread(origins, count, stride)?);
                }
                sum.add_blocks(old.measures(), copies, 1, origins)?;
            }
            Arrangement::Listed {
                displacements: [], ..
            } => {}
            Arrangement::Listed {
                blocks: Blocks::Equal(block),
                displacements,
                unit,
                old,
            } => {
                let starts = scaled(extremes(displacements), unit)?;
                sum.add_blocks(old.measures(), displacements.len() as i64, block, starts)?;
            }
            Arrangement::Listed {
                blocks: Blocks::Varied(blocks),
                displacements,
                unit,
                old,
            } => {
                sum.add_varied_blocks(old.measures(), blocks, displacements, unit)?;
            }
            Arrangement::Fields {
                blocks,
                displacements,
                types,
            } => {
                for ((&block, &start), field) in blocks.iter().zip(displacements).zip(types) {
                    sum.add_blocks(field.measures(), 1, block, (start, start))?;
                }
            }
        }
        sum.with_bounds()
    }

    pub fn resized(self, lb: i64, extent: i64) -> Option<Self> {
        Self {
            lb_marker: Some(lb),
            ub_marker: Some(lb.checked_add(extent)?),
            ..self
        }
        .with_bounds()
    }

    /// The first byte of data and the one after the last.
    #[inline]
    pub fn true_bounds(&self) -> Interval {
        self.data.unwrap_or((0, 0))
    }

    /// Adds `count` blocks of `block` copies of `old`, which start within `starts`.
    fn add_blocks(&mut self, old: &Self, count: i64, block: i64, starts: Interval) -> Option<()> {
        if count == 0 || block == 0 {
            return Some(());
        }
        let (low, high) = spread(starts, block, old.extent)?;
        if let Some(marker) = old.lb_marker {
            self.lb_marker = Some(
                marker
                    .checked_add(low)?
                    .min(self.lb_marker.unwrap_or(i64::MAX)),
            );
        }
        if let Some(marker) = old.ub_marker {
            self.ub_marker = Some(
                marker
                    .checked_add(high)?
                    .max(self.ub_marker.unwrap_or(i64::MIN)),
            );
        }
        let Some((first, end)) = old.data else {
            return Some(());
        };
        let data = (first.checked_add(low)?, end.checked_add(high)?);
        self.base = old
            .base
            .filter(|_| self.data.is_none() || self.base == old.base);
        self.data = Some(hull(data, self.data.unwrap_or(data)));
        self.parts_end = self.parts_end.max((old.lb + old.extent).checked_add(high)?);
        self.alignment = self.alignment.max(old.alignment);
        let copies = count.checked_mul(block)?;
        self.size = self.size.checked_add(old.size.checked_mul(copies)?)?;
        // Neither of these exceeds the size.
        self.elements += old.elements * copies;
        self.external_size += old.external_size * copies;
        Some(())
    }

    /// Adds a list of blocks, of which there is at least one, in a pass that vectorizes.
    fn add_varied_blocks(
        &mut self,
        old: &Self,
        blocks: &[i64],
        displacements: &[i64],
        unit: i64,
    ) -> Option<()> {
        const NOTHING: Interval = (i64::MAX, i64::MIN);
        let (copies, longest, places, origins) = vectorized(
            #[inline(always)]
            || {
                let (mut copies, mut longest, mut places, mut origins) =
                    (0i64, 0, NOTHING, NOTHING);
                for (&block, &place) in blocks.iter().zip(displacements) {
                    let first = place.wrapping_mul(unit);
                    let last = first.wrapping_add((block - 1).wrapping_mul(old.extent));
                    (copies, longest) = (copies.wrapping_add(block), longest.max(block));
                    places = hull(places, if block > 0 { (place, place) } else { NOTHING });
                    origins = hull(
                        origins,
                        if block > 0 {
                            (first.min(last), first.max(last))
                        } else {
                            NOTHING
                        },
                    );
                }
                (copies, longest, places, origins)
            },
        );
        if longest > 0 {
            // If the longest block fits everywhere, nothing wrapped.
            longest.checked_mul(blocks.len() as i64)?;
            spread(scaled(places, unit)?, longest, old.extent)?;
        }
        self.add_blocks(old, copies, 1, origins)
    }

    /// Works out `lb` and `extent`. Without an upper marker the extent is padded to the alignment.
    /// It also covers the padding of misaligned parts, as it does in MPICH and Open MPI, so that the
    /// type can describe a packed record of them.
    fn with_bounds(mut self) -> Option<Self> {
        let (first, end) = self.data.unzip();
        end.unwrap_or(0).checked_sub(first.unwrap_or(0))?;
        self.lb = self.lb_marker.or(first).or(self.ub_marker).unwrap_or(0);
        let ub = self.ub_marker.or(end.map(|_| self.parts_end));
        self.extent = ub.unwrap_or(0).checked_sub(self.lb)?;
        if self.ub_marker.is_none() {
            let mask = i64::from(self.alignment) - 1;
            self.extent = self.extent.checked_add(mask)? & !mask;
        }
        self.lb.checked_add(self.extent)?;
        Some(self)
    }
}

/// The interval that holds `count` copies of one, `stride` apart. `count` is positive.
fn spread((low, high): Interval, count: i64, stride: i64) -> Option<Interval> {
    let reach = (count - 1).checked_mul(stride)?;
    Some((
        low.checked_add(reach.min(0))?,
        high.checked_add(reach.max(0))?,
    ))
}

fn scaled((low, high): Interval, unit: i64) -> Option<Interval> {
    let (a, b) = (low.checked_mul(unit)?, high.checked_mul(unit)?);
    Some((a.min(b), a.max(b)))
}

#[inline(always)]
fn hull(a: Interval, b: Interval) -> Interval {
    (a.0.min(b.0), a.1.max(b.1))
}
