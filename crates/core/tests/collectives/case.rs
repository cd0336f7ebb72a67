//! One call of a collective, checked against its definition.

use weft_core::coll::{Blocks, Collective, Partition, Prefix, Reduction, Root, Sizes, Turn};
use weft_core::{Comm, Result};
use weft_datatype::{Basic, Buffer, Builtin, Constructor, Datatype, Op};

/// What buffers hold where nothing should be written.
const UNTOUCHED: u32 = 0xdead_beef;

/// The same on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub collective: Collective,
    /// Elements in a block, or the most of them where sizes vary.
    pub count: usize,
    pub root: u32,
    pub in_place: bool,
    pub varying: bool,
    /// Leaves a gap after each element: on odd ranks, or on all in a reduction.
    pub gaps: bool,
    pub commutes: bool,
    pub prefix: Prefix,
}

/// Element `index` of what rank `from` has for rank `to`.
fn value(from: u32, to: u32, index: usize) -> u32 {
    let mixed =
        (from << 12 ^ to).wrapping_mul(0x9e37_79b9) ^ (index as u32).wrapping_mul(0x85eb_ca6b);
    mixed ^ mixed >> 15
}

/// Composes maps `x -> a * x + b` on 16 bits, which is associative and does not commute.
fn compose(left: u32, right: u32) -> u32 {
    let (scale, shift) = (left >> 16 | 1, left & 0xffff);
    (scale * (right >> 16 | 1)) << 16 | (scale * (right & 0xffff) + shift) & 0xffff
}

/// Blocks of elements, back to back.
struct Array {
    cells: Vec<u32>,
    start: *mut u32,
    counts: Vec<usize>,
    stride: usize,
}

impl Array {
    fn new(counts: impl IntoIterator<Item = usize>, gaps: bool) -> Self {
        let (counts, stride): (Vec<_>, _) = (counts.into_iter().collect(), 1 + usize::from(gaps));
        let mut cells = vec![UNTOUCHED; counts.iter().sum::<usize>() * stride];
        Self {
            start: cells.as_mut_ptr(),
            cells,
            counts,
            stride,
        }
    }

    fn first_of(&self, block: u32) -> usize {
        self.counts[..block as usize].iter().sum()
    }

    /// The block and the index in it of each element.
    fn positions(&self) -> impl Iterator<Item = (u32, usize)> {
        (0..)
            .zip(&self.counts)
            .flat_map(|(block, &count)| (0..count).map(move |index| (block, index)))
    }

    /// Sets the elements for which `content` has a value.
    fn filled(mut self, content: impl Fn(u32, usize) -> Option<u32>) -> Self {
        let values: Vec<_> = self
            .positions()
            .map(|(block, index)| content(block, index))
            .collect();
        for (cell, value) in self.cells.iter_mut().step_by(self.stride).zip(values) {
            *cell = value.unwrap_or(UNTOUCHED);
        }
        self
    }

    fn holds(&self, content: impl Fn(u32, usize) -> Option<u32>) -> bool {
        let mut elements = self.cells.chunks(self.stride).zip(self.positions());
        elements.all(|(cells, (block, index))| {
            content(block, index).is_none_or(|value| cells[0] == value)
                && cells[1..].iter().all(|&gap| gap == UNTOUCHED)
        })
    }

    fn datatype(&self) -> Datatype {
        let old = Datatype::basic(Basic::Uint32);
        if self.stride == 1 {
            return old;
        }
        let spaced = Datatype::new(Constructor::Resized {
            lb: 0,
            extent: 8,
            old,
        })
        .unwrap();
        spaced.commit();
        spaced
    }

    fn part(&self, first: usize, count: usize, datatype: &Datatype) -> Buffer {
        Buffer::new(
            self.start.wrapping_add(first * self.stride).cast(),
            count,
            datatype,
        )
        .unwrap()
    }

    fn whole(&self) -> Buffer {
        self.part(0, self.cells.len() / self.stride, &self.datatype())
    }

    fn blocks(&self, sizes: Sizes) -> Blocks {
        let datatype = self.datatype();
        if sizes == Sizes::Equal {
            let count = self.counts[0];
            return Blocks::Even {
                first: self.part(0, count, &datatype),
                stride: (count * self.stride * 4) as isize,
            };
        }
        let mut end = 0;
        let block = |&count: &usize| {
            end += count;
            self.part(end - count, count, &datatype)
        };
        Blocks::Listed(self.counts.iter().map(block).collect())
    }
}

impl Case {
    pub fn plain(collective: Collective, count: usize, root: u32) -> Self {
        Self {
            collective,
            count,
            root,
            in_place: false,
            varying: false,
            gaps: false,
            commutes: true,
            prefix: Prefix::Inclusive,
        }
    }

    pub fn random(
        collective: Collective,
        count: usize,
        ranks: u32,
        random: &mut fastrand::Rng,
    ) -> Self {
        Self {
            in_place: random.bool(),
            varying: random.u8(..3) == 0,
            gaps: random.u8(..3) == 0,
            commutes: random.u8(..4) != 0,
            prefix: if random.bool() {
                Prefix::Inclusive
            } else {
                Prefix::Exclusive
            },
            ..Self::plain(collective, count, random.u32(..ranks))
        }
    }

    fn sizes(&self) -> Sizes {
        if self.varying {
            Sizes::Varying
        } else {
            Sizes::Equal
        }
    }

    /// The size of the block that `key` stands for. Where sizes vary, some are zero.
    fn count_of(&self, key: u32) -> usize {
        if self.varying {
            self.count * (key as usize * 3 % 5) / 4
        } else {
            self.count
        }
    }

    /// Runs the call on this rank, and says whether its result is right.
    pub async fn holds(&self, comm: &Comm, turn: &Turn<'_>) -> Result<bool> {
        use Collective::*;
        match self.collective {
            Barrier => turn.barrier().await.map(|()| true),
            Reduce | Allreduce | ReduceScatter | Scan => Box::pin(self.reduces(comm, turn)).await,
            _ => Box::pin(self.moves(comm, turn)).await,
        }
    }

    async fn moves(&self, comm: &Comm, turn: &Turn<'_>) -> Result<bool> {
        let (me, root, sizes) = (comm.rank(), Root::Rank(self.root), self.sizes());
        let (is_root, gaps) = (me == self.root, self.gaps && me % 2 == 1);
        let one_block = || Array::new([self.count_of(me)], gaps);
        let block_per_rank = |shift| {
            Array::new(
                (0..comm.size()).map(|rank| self.count_of(rank + shift)),
                gaps,
            )
        };
        let gathered = |from, index| Some(value(from, 0, index));

        // SAFETY: each array outlives the call that it is given to.
        unsafe {
            match self.collective {
                Collective::Bcast => {
                    let content = |_, index| Some(value(self.root, 0, index));
                    let data = Array::new([self.count], gaps)
                        .filled(|block, index| content(block, index).filter(|_| is_root));
                    turn.bcast(&data.whole(), root).await?;
                    Ok(data.holds(content))
                }
                Collective::Gather if !is_root => {
                    let send = one_block().filled(|_, index| gathered(me, index));
                    turn.gather(Some(&send.whole()), None, root, sizes)
                        .await
                        .map(|()| true)
                }
                Collective::Gather | Collective::Allgather => {
                    let send = one_block().filled(|_, index| gathered(me, index));
                    let receive = block_per_rank(0).filled(|from, index| {
                        gathered(from, index).filter(|_| self.in_place && from == me)
                    });
                    let (send, blocks) = (
                        (!self.in_place).then(|| send.whole()),
                        receive.blocks(sizes),
                    );
                    match self.collective {
                        Collective::Gather => {
                            turn.gather(send.as_ref(), Some(&blocks), root, sizes)
                                .await?
                        }
                        _ => turn.allgather(send.as_ref(), &blocks).await?,
                    }
                    Ok(receive.holds(gathered))
                }
                Collective::Scatter => {
                    let send = is_root
                        .then(|| block_per_rank(0).filled(|to, index| Some(value(0, to, index))));
                    let (receive, receives) = (one_block(), !(is_root && self.in_place));
                    let (blocks, buffer) = (
                        send.as_ref().map(|send| send.blocks(sizes)),
                        receives.then(|| receive.whole()),
                    );
                    turn.scatter(blocks.as_ref(), buffer.as_ref(), root, sizes)
                        .await?;
                    Ok(receive.holds(|_, index| {
                        Some(if receives {
                            value(0, me, index)
                        } else {
                            UNTOUCHED
                        })
                    }))
                }
                _ => {
                    let sent = |to, index| Some(value(me, to, index));
                    let send = block_per_rank(me).filled(sent);
                    let receive = block_per_rank(me)
                        .filled(|to, index| sent(to, index).filter(|_| self.in_place));
                    let blocks = (!self.in_place).then(|| send.blocks(sizes));
                    turn.alltoall(blocks.as_ref(), &receive.blocks(sizes), sizes)
                        .await?;
                    Ok(receive.holds(|from, index| Some(value(from, me, index))))
                }
            }
        }
    }

    fn operation(&self) -> fn(u32, u32) -> u32 {
        if self.commutes {
            u32::wrapping_add
        } else {
            compose
        }
    }

    fn reduction(&self, array: &Array) -> Reduction {
        let (operation, stride) = (self.operation(), array.stride);
        let function = move |input: *const u8, inout: *mut u8, count: usize| {
            for cell in (0..count).map(|index| index * stride) {
                // SAFETY: each side holds `count` aligned elements, `stride` cells apart.
                unsafe {
                    let right = inout.cast::<u32>().add(cell);
                    *right = operation(*input.cast::<u32>().add(cell), *right);
                }
            }
        };
        let op = if self.commutes && !self.gaps {
            Builtin::Sum.into()
        } else {
            Op::user(self.commutes, function)
        };
        Reduction::new(op.bind(&array.datatype()).unwrap()).unwrap()
    }

    async fn reduces(&self, comm: &Comm, turn: &Turn<'_>) -> Result<bool> {
        let (me, size) = (comm.rank(), comm.size());
        let scatters = self.collective == Collective::ReduceScatter;
        let counts: Vec<_> = if scatters {
            (0..size).map(|rank| self.count_of(rank)).collect()
        } else {
            vec![self.count]
        };
        let own_block = if scatters { me } else { 0 };
        let operands = match (self.collective, self.prefix) {
            (Collective::Reduce, _) if me != self.root => 0..0,
            (Collective::Scan, Prefix::Inclusive) => 0..me + 1,
            (Collective::Scan, Prefix::Exclusive) => 0..me,
            _ => 0..size,
        };
        let count = if operands.is_empty() {
            0
        } else {
            counts[own_block as usize]
        };

        let content = |block, index| Some(value(me, block, index));
        let send = Array::new(counts.clone(), self.gaps).filled(content);
        let apart = Array::new([count], self.gaps);
        let receive = if self.in_place { &send } else { &apart };
        let (input, output) = (send.whole(), receive.part(0, count, &receive.datatype()));
        let reduction = self.reduction(&send);
        let partition = Partition::listed(counts.iter().map(|count| count * 4));
        // SAFETY: the arrays outlive the call.
        unsafe {
            match self.collective {
                Collective::Reduce => {
                    turn.reduce(&input, &output, &reduction, Root::Rank(self.root))
                        .await?
                }
                Collective::Allreduce => turn.allreduce(&input, &output, &reduction).await?,
                Collective::Scan => turn.scan(&input, &output, &reduction, self.prefix).await?,
                _ => {
                    turn.reduce_scatter(&input, &output, &partition, &reduction)
                        .await?
                }
            }
        }
        let result = |block, index| {
            let index = Some(receive.first_of(block) + index).filter(|&index| index < count)?;
            operands
                .clone()
                .map(|rank| value(rank, own_block, index))
                .reduce(self.operation())
        };
        Ok(receive.holds(result) && (self.in_place || send.holds(content)))
    }
}
