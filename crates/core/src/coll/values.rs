//! Collectives on plain values, for Weft's own use. On an intercommunicator they stay within the
//! local group, except for [`Turn::swap_values`].

use bytemuck::Pod;
use weft_datatype::Buffer;

use super::span::Span;
use super::{Blocks, Reduction, Sizes, Turn};
use crate::Result;

fn buffer_of<T: Pod>(values: &[T]) -> Buffer {
    Buffer::bytes(values.as_ptr().cast(), size_of_val(values))
}

impl Turn<'_> {
    pub async fn bcast_values<T: Pod>(&self, values: &mut [T], root: u32) -> Result<()> {
        self.team.bcast(&Span::of(values).buffer(), root).await
    }

    /// Every rank's `values`, of which all have equally many, in rank order.
    pub async fn allgather_values<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut all = vec![T::zeroed(); values.len() * self.team.size() as usize];
        let blocks = Blocks::bytes(Span::of(&mut all).start, size_of_val(values));
        self.team
            .allgather(Some(&buffer_of(values)), &blocks)
            .await?;
        Ok(all)
    }

    pub async fn allreduce_max(&self, values: &mut [u64]) -> Result<()> {
        let values = Span::of(values);
        self.team
            .allreduce(values, values, &Reduction::largest_u64())
            .await
    }

    /// Sends a list of any length to each rank, and returns the one that came from each.
    pub async fn alltoall_values<T: Pod>(&self, outgoing: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let mut lens: Vec<usize> = outgoing.iter().map(Vec::len).collect();
        let blocks = Blocks::bytes(Span::of(&mut lens).start, size_of::<usize>());
        self.team.alltoall_in_place(&blocks, Sizes::Equal).await?;

        let mut incoming: Vec<_> = lens.iter().map(|&len| vec![T::zeroed(); len]).collect();
        let send = Blocks::Listed(outgoing.iter().map(|list| buffer_of(list)).collect());
        let receive = Blocks::Listed(
            incoming
                .iter_mut()
                .map(|list| Span::of(list).buffer())
                .collect(),
        );
        self.team.alltoall(&send, &receive, Sizes::Varying).await?;
        Ok(incoming)
    }

    /// On an intercommunicator, gives every rank the `values` of the other group's rank 0.
    pub async fn swap_values<T: Pod>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut len = [0];
        self.swap(Span::of(&mut [values.len()]), Span::of(&mut len))
            .await?;
        let mut theirs = vec![T::zeroed(); len[0]];
        self.swap(Span::of(&mut values.to_vec()), Span::of(&mut theirs))
            .await?;
        Ok(theirs)
    }
}
