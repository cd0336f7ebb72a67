//! The reference: a type map written out entry by entry, as the standard defines it. Beyond that,
//! it keeps the padding of each part.

use weft_datatype::{Basic, Constructor, Darray, Datatype, Distribution, Order};

#[derive(Clone, Default)]
pub struct TypeMap {
    pub entries: Vec<(Basic, i64)>,
    lb_markers: Vec<i64>,
    ub_markers: Vec<i64>,
    part_ends: Vec<i64>,
}

impl TypeMap {
    pub fn of(datatype: &Datatype) -> Self {
        use Constructor::*;
        let Some(constructor) = datatype.constructor() else {
            return Self::of_basic(datatype.as_basic().unwrap());
        };
        if let Struct {
            blocks,
            displacements,
            types,
        } = constructor
        {
            let mut map = Self::default();
            for ((&block, &start), field) in blocks.iter().zip(displacements).zip(types) {
                map.append(&Self::of(field), [(start, block)]);
            }
            return map;
        }
        let old = Self::of(&constructor.types()[0]);
        let extent = old.extent();
        let listed = |displacements: &[i64], unit: i64, block: &dyn Fn(usize) -> i64| {
            old.placed(
                displacements
                    .iter()
                    .enumerate()
                    .map(|(i, at)| (at * unit, block(i))),
            )
        };
        match constructor {
            Dup(_) => old,
            Contiguous { count, .. } => old.placed([(0, *count)]),
            Vector {
                count,
                block,
                stride,
                ..
            } => old.placed((0..*count).map(|i| (i * stride * extent, *block))),
            Hvector {
                count,
                block,
                stride,
                ..
            } => old.placed((0..*count).map(|i| (i * stride, *block))),
            Indexed {
                blocks,
                displacements,
                ..
            } => listed(displacements, extent, &|i| blocks[i]),
            Hindexed {
                blocks,
                displacements,
                ..
            } => listed(displacements, 1, &|i| blocks[i]),
            IndexedBlock {
                block,
                displacements,
                ..
            } => listed(displacements, extent, &|_| *block),
            HindexedBlock {
                block,
                displacements,
                ..
            } => listed(displacements, 1, &|_| *block),
            Resized { lb, extent, .. } => old.resized(*lb, *extent),
            Subarray(array) => old.selected(&array.sizes, array.order, |d, i| {
                (0..array.subsizes[d]).contains(&(i - array.starts[d]))
            }),
            Darray(array) => old.selected(&array.gsizes, array.order, |d, i| owns(array, d, i)),
            other => panic!("no reference for {other:?}"),
        }
    }

    fn of_basic(basic: Basic) -> Self {
        let mut map = Self::default();
        match (basic, basic.members()) {
            (Basic::Lb, _) => map.lb_markers.push(0),
            (Basic::Ub, _) => map.ub_markers.push(0),
            (_, Some((value, index))) => {
                map.entries = vec![(value, 0), (index, value.size().max(4) as i64)]
            }
            _ => map.entries.push((basic, 0)),
        }
        map
    }

    /// Copies of the map in blocks, each given by its displacement and length.
    pub fn placed(&self, blocks: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let mut map = Self::default();
        map.append(self, blocks);
        map
    }

    fn append(&mut self, old: &Self, blocks: impl IntoIterator<Item = (i64, i64)>) {
        let extent = old.extent();
        let end = old.true_bounds().map(|_| old.lb() + extent);
        for (start, block) in blocks {
            for shift in (0..block).map(|i| start + i * extent) {
                self.entries
                    .extend(old.entries.iter().map(|&(basic, at)| (basic, at + shift)));
                self.part_ends.extend(end.map(|at| at + shift));
                self.lb_markers
                    .extend(old.lb_markers.iter().min().map(|at| at + shift));
                self.ub_markers
                    .extend(old.ub_markers.iter().max().map(|at| at + shift));
            }
        }
    }

    fn resized(self, lb: i64, extent: i64) -> Self {
        Self {
            lb_markers: vec![lb],
            ub_markers: vec![lb + extent],
            ..self
        }
    }

    /// The elements of an array whose index in every dimension is `chosen`.
    fn selected(&self, sizes: &[i64], order: Order, chosen: impl Fn(usize, i64) -> bool) -> Self {
        let (total, extent) = (sizes.iter().product::<i64>(), self.extent());
        let is_chosen = |element: &i64| {
            (0..sizes.len()).all(|d| {
                let faster = if order == Order::C {
                    &sizes[d + 1..]
                } else {
                    &sizes[..d]
                };
                chosen(d, element / faster.iter().product::<i64>() % sizes[d])
            })
        };
        self.placed((0..total).filter(is_chosen).map(|i| (i * extent, 1)))
            .resized(0, total * extent)
    }

    pub fn true_bounds(&self) -> Option<(i64, i64)> {
        let ends = self
            .entries
            .iter()
            .map(|(basic, at)| at + basic.size() as i64);
        self.entries
            .iter()
            .map(|entry| entry.1)
            .min()
            .zip(ends.max())
    }

    pub fn lb(&self) -> i64 {
        let marker = self.lb_markers.iter().min().copied();
        let first = self.true_bounds().map(|bounds| bounds.0);
        marker
            .or(first)
            .or(self.ub_markers.iter().max().copied())
            .unwrap_or(0)
    }

    pub fn extent(&self) -> i64 {
        if let Some(ub) = self.ub_markers.iter().max() {
            return ub - self.lb();
        }
        let alignment = self
            .entries
            .iter()
            .map(|entry| entry.0.alignment())
            .max()
            .unwrap_or(1);
        let data_end = self.true_bounds().map(|bounds| bounds.1);
        let end = self.part_ends.iter().copied().chain(data_end).max();
        let unpadded = end.unwrap_or(0) - self.lb();
        unpadded + (-unpadded).rem_euclid(alignment as i64)
    }

    /// The displacement of every packed byte.
    pub fn bytes(&self) -> Vec<i64> {
        self.entries
            .iter()
            .flat_map(|&(basic, at)| at..at + basic.size() as i64)
            .collect()
    }
}

fn owns(array: &Darray, dimension: usize, index: i64) -> bool {
    let processes = i64::from(array.psizes[dimension]);
    let later: i32 = array.psizes[dimension + 1..].iter().product();
    let block = match (array.distributions[dimension], array.dargs[dimension]) {
        (Distribution::None, _) => array.gsizes[dimension],
        (_, Some(block)) => block.into(),
        (Distribution::Block, None) => (array.gsizes[dimension] + processes - 1) / processes,
        (Distribution::Cyclic, None) => 1,
    };
    index / block % processes == i64::from(array.rank / later) % processes
}
