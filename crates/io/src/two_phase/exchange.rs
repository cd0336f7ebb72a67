//! The phase in which ranks move their bytes to or from the aggregators' windows.
//!
//! A rank that can reach a window's memory copies by itself. Any other, if its piece spans a part
//! of the window, sends the length of a layout. Unless that is zero the layout follows, and the
//! data then travel straight between the program's memory and their places in the window.

use std::ops::Range;

use weft_core::{Result, Transfer, error};
use weft_datatype::Buffer;

use super::Round;
use crate::Direction;

pub const MARK: u8 = 0xff;
const LENGTH_BYTES: usize = size_of::<usize>();
/// The ranks that an aggregator serves at once.
const BATCH: usize = 64;

#[derive(Clone, Copy)]
enum Tag {
    Layout,
    Data,
}

/// Marks some packed bytes of a layout over a window's image, in the mask that follows it.
///
/// # Safety
/// Those bytes lie in the image.
unsafe fn mark(overlay: Buffer, part: Range<usize>, window_len: usize) {
    static MARKS: [u8; 16 << 10] = [MARK; _];
    let mask = overlay.shifted(window_len as isize);
    for offset in part.clone().step_by(MARKS.len()) {
        // SAFETY: the caller's promise.
        unsafe { mask.unpack(offset, MARKS.as_ptr(), MARKS.len().min(part.end - offset)) };
    }
}

fn bytes_of(bytes: &[u8]) -> Buffer {
    Buffer::bytes(bytes.as_ptr(), bytes.len())
}

async fn complete(transfers: Vec<Transfer<'_>>) -> Result<()> {
    for transfer in transfers {
        transfer.await?;
    }
    Ok(())
}

impl Round<'_> {
    /// Only the first `len` bytes of this rank's piece take part.
    pub(super) async fn exchange(&self, len: usize) -> Result<()> {
        let (piece, me) = (self.piece, self.file.comm.rank() as usize);
        let is_write = piece.direction == Direction::Write;
        // In this order, the layouts outlive the transfers that send them.
        let (mut layouts, mut transfers, mut near) = (Vec::new(), Vec::new(), Vec::new());
        for window in self
            .windows()
            .filter(|it| self.reaches[me].meets(&it.addresses))
        {
            let [start, end] = [window.addresses.start, window.addresses.end];
            let part = piece.position(start).min(len)..piece.position(end).min(len);
            if let Some(image) = window.image {
                near.push((piece.overlay(image, start), part));
                continue;
            }
            layouts.push(self.describe(part.clone()));
            let (length, layout) = layouts[layouts.len() - 1].split_at(LENGTH_BYTES);
            let post = |sends, tag, buffer| self.post(sends, window.aggregator, tag, buffer);
            transfers.push(post(true, Tag::Layout, bytes_of(length)));
            if !part.is_empty() {
                transfers.push(post(true, Tag::Layout, bytes_of(layout)));
                transfers.push(post(is_write, Tag::Data, piece.memory.slice(part)));
            }
        }
        // Neighbours start on different windows, so as not to fight over cache lines.
        let first = me.checked_rem(near.len()).unwrap_or(0);
        near.rotate_left(first);
        for (overlay, part) in near {
            // SAFETY: the part lies in the window, which the ranks have agreed is in this phase.
            unsafe {
                piece.copy(&overlay, part.clone());
                if is_write {
                    let part = piece.start + part.start..piece.start + part.end;
                    mark(overlay, part, self.aggregators.window_len);
                }
            }
        }
        if let Some((window, image)) = self.own_window() {
            let is_client = |rank: &u32| {
                self.reaches[*rank as usize].meets(&window)
                    && self.aggregators.neighbors.binary_search(rank).is_err()
            };
            let clients: Vec<_> = (0..self.file.comm.size()).filter(is_client).collect();
            for batch in clients.chunks(BATCH) {
                self.serve(batch, &window, image).await?;
            }
        }
        complete(transfers).await
    }

    /// The length of the layout that some positions have in the file, and then that layout.
    fn describe(&self, part: Range<usize>) -> Vec<u8> {
        let (mut bytes, start) = (vec![0; LENGTH_BYTES], self.piece.start);
        if !part.is_empty() {
            let layout = self.piece.file.slice(start + part.start..start + part.end);
            layout.encode(&mut bytes);
        }
        let length = bytes.len() - LENGTH_BYTES;
        bytes[..LENGTH_BYTES].copy_from_slice(&length.to_ne_bytes());
        bytes
    }

    async fn serve(&self, clients: &[u32], window: &Range<usize>, image: *mut u8) -> Result<()> {
        let lengths = self.collect(clients.iter().map(|&rank| (rank, LENGTH_BYTES)));
        let lengths = lengths.await?.into_iter();
        let lengths = lengths.map(|(rank, bytes)| (rank, bytemuck::pod_read_unaligned(&bytes)));
        let layouts = self.collect(lengths.filter(|&(_, len)| len > 0)).await?;

        let is_read = self.piece.direction == Direction::Read;
        let mut transfers = Vec::new();
        for (rank, layout) in layouts {
            let layout = Buffer::decode(&layout)?;
            let span = layout.span();
            if span.start < window.start as isize || span.end > window.end as isize {
                return Err(error!(Intern, "rank {rank} sent bytes for another window"));
            }
            let overlay = layout.shifted((image as isize).wrapping_sub_unsigned(window.start));
            if !is_read {
                // SAFETY: the layout lies in the window.
                unsafe { mark(overlay.clone(), 0..overlay.len(), window.len()) };
            }
            transfers.push(self.post(is_read, rank, Tag::Data, overlay));
        }
        complete(transfers).await
    }

    /// Receives so many bytes of layout from each of some ranks.
    async fn collect(
        &self,
        expected: impl Iterator<Item = (u32, usize)>,
    ) -> Result<Vec<(u32, Vec<u8>)>> {
        let mut messages: Vec<_> = expected.map(|(rank, len)| (rank, vec![0; len])).collect();
        let receive = |(rank, bytes): &mut (u32, Vec<u8>)| {
            let room = Buffer::bytes(bytes.as_mut_ptr(), bytes.len());
            self.post(false, *rank, Tag::Layout, room)
        };
        complete(messages.iter_mut().map(receive).collect()).await?;
        Ok(messages)
    }

    fn post(&self, sends: bool, rank: u32, tag: Tag, buffer: Buffer) -> Transfer<'_> {
        let comm = &self.file.comm;
        let (engine, peer) = (comm.engine(), comm.group().process(rank));
        // SAFETY: each caller keeps the buffer's memory until the transfer is complete or dropped.
        unsafe {
            match sends {
                true => engine.send(peer, comm.context(), tag as i32, buffer, true),
                false => engine.receive(peer, comm.context(), tag as i32, buffer),
            }
        }
    }
}
