//! Put, get and the accumulates (MPI 5.0, 12.3): their checks, and the choice of a route.

use std::mem::MaybeUninit;
use std::rc::Rc;

use weft_datatype::Buffer;
use weft_transport::{Direction, Mapped};

use super::emulation::{Operation, Verb};
use super::node::Node;
use super::update::{Piece, Update};
use super::window::{Flavor, Target, Window};
use crate::{Error, Result, Span, error};

/// Bytes that pass through the stack at a time, when an accumulate's own side is not contiguous.
const STAGING_BYTES: usize = 8 << 10;
/// From here on, a copy is long enough for an idle target to be offered a part of it.
const LONG_COPY: usize = 32 << 10;

/// The target side of an operation.
pub struct Place {
    /// Below the window's size.
    pub rank: u32,
    pub displacement: isize,
    /// The target's count and type, at address 0.
    pub layout: Buffer,
}

/// How far an operation got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Issued {
    /// The caller's buffers are free, and hold any result.
    Complete,
    Pending,
    /// Pending, behind so many others that the caller should wait for local completion.
    Congested,
}

impl Window {
    /// # Safety
    /// `origin` is readable, and unchanged until the operation is locally complete.
    #[inline(always)]
    pub unsafe fn put(self: &Rc<Self>, origin: Buffer, place: Place) -> Result<Issued> {
        let len = origin.len();
        let (target, data) = self.locate(place)?;
        require_room("origin", len, "target", data.len())?;
        let Some(base) = target.mapped else {
            return self.issue(
                target,
                Operation {
                    source: Some(origin),
                    ..Operation::new(Verb::Put, data, len)
                },
            );
        };
        // SAFETY: `data` lies in the mapped window; the caller vouches for `origin`.
        unsafe {
            self.copy_mapped(
                target,
                Direction::Write,
                &origin,
                &data.shifted(base as isize),
                len,
            )
        };
        Ok(Issued::Complete)
    }

    /// # Safety
    /// `origin` is writable, and left alone until the operation is locally complete.
    #[inline(always)]
    pub unsafe fn get(self: &Rc<Self>, origin: Buffer, place: Place) -> Result<Issued> {
        let (target, data) = self.locate(place)?;
        let len = data.len();
        require_room("target", len, "origin", origin.len())?;
        let Some(base) = target.mapped else {
            return self.issue(
                target,
                Operation {
                    result: Some(origin),
                    ..Operation::new(Verb::Get, data, len)
                },
            );
        };
        // SAFETY: `data` lies in the mapped window; the caller vouches for `origin`.
        unsafe {
            self.copy_mapped(
                target,
                Direction::Read,
                &origin,
                &data.shifted(base as isize),
                len,
            )
        };
        Ok(Issued::Complete)
    }

    /// # Safety
    /// Both buffers have `len` bytes, and `data` lies in the target's mapped memory.
    #[inline(always)]
    unsafe fn copy_mapped(
        &self,
        target: &Target,
        direction: Direction,
        own: &Buffer,
        data: &Buffer,
        len: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match (own.contiguous(), data.contiguous(), direction) {
                (Some(own), Some(view), _) => {
                    self.copy_contiguous(target, direction, own, view, len)
                }
                (.., Direction::Read) => own.copy_from(data, len),
                (.., Direction::Write) => {
                    self.unfenced.set(true);
                    data.copy_from(own, len);
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy_mapped`].
    #[inline(always)]
    pub(super) unsafe fn copy_contiguous(
        &self,
        target: &Target,
        direction: Direction,
        own: *mut u8,
        view: *mut u8,
        len: usize,
    ) {
        if direction == Direction::Write {
            self.unfenced.set(true);
        }
        // SAFETY: the caller's promise. With a constant length, a copy is one load and one store.
        unsafe {
            match len {
                8 => direction.copy(own, view, 8),
                4 => direction.copy(own, view, 4),
                ..LONG_COPY => direction.copy(own, view, len),
                _ => self.copy_long(target, direction, Span::new(own, len), view),
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy_mapped`].
    #[inline(never)]
    unsafe fn copy_long(&self, target: &Target, direction: Direction, own: Span, view: *mut u8) {
        let (Some(slot), Some(base), true) =
            (target.slot, target.mapped, target.rank != self.comm.rank())
        else {
            // SAFETY: the caller's promise.
            return unsafe { direction.copy(own.address as *mut u8, view, own.len) };
        };
        let shared = Mapped {
            view,
            in_owner: self.node.card(slot).address as usize + (view.addr() - base.addr()),
        };
        // SAFETY: the caller's promise.
        self.engine().with_shared_memory(|memory| unsafe {
            memory.copy_mapped(target.process, direction, own, shared)
        });
    }

    /// Updates the target with `operands`, and stores its old values in `result`.
    /// With `MPI_NO_OP` there are no operands.
    ///
    /// # Safety
    /// As for [`Self::put`] and [`Self::get`]. All three sides hold elements of the update's type.
    #[inline(always)]
    pub unsafe fn accumulate(
        self: &Rc<Self>,
        update: Update,
        operands: Buffer,
        result: Option<Buffer>,
        place: Place,
    ) -> Result<Issued> {
        let (target, data) = self.locate(place)?;
        let len = if update.operand_len(1) == 0 {
            data.len()
        } else {
            operands.len()
        };
        require_room("origin", len, "target", data.len())?;
        if let Some(result) = &result {
            require_room("target", len, "result", result.len())?;
        }
        let Some(base) = self.base_for_updates(target) else {
            let source = (update.operand_len(len) > 0).then_some(operands);
            let verb = Verb::Update {
                update,
                fetch: result.is_some(),
            };
            return self.issue(
                target,
                Operation {
                    source,
                    result,
                    ..Operation::new(verb, data, len)
                },
            );
        };
        let data = data.shifted(base as isize);
        // SAFETY: `data` lies in the mapped window; the caller vouches for the rest.
        unsafe {
            match (
                operands.contiguous(),
                result.as_ref().map(Buffer::contiguous),
            ) {
                (Some(operands), result @ (None | Some(Some(_)))) => {
                    let piece = Piece {
                        target: &data,
                        offset: 0,
                        len,
                        operands,
                        result: result.flatten(),
                    };
                    update.apply(piece, self.rivals(target.contended_slot));
                }
                _ => {
                    self.accumulate_staged(target, &update, &operands, result.as_ref(), &data, len)
                }
            }
        }
        Ok(Issued::Complete)
    }

    /// # Safety
    /// As for [`Self::accumulate`], with `data` in mapped memory.
    #[inline(never)]
    unsafe fn accumulate_staged(
        &self,
        target: &Target,
        update: &Update,
        operands: &Buffer,
        result: Option<&Buffer>,
        data: &Buffer,
        total: usize,
    ) {
        let mut staging = [MaybeUninit::<[u8; STAGING_BYTES]>::uninit(); 2];
        let [packed, old] = staging
            .each_mut()
            .map(|bytes| bytes.as_mut_ptr().cast::<u8>());
        let step = STAGING_BYTES / update.element() * update.element();
        for offset in (0..total).step_by(step) {
            let len = step.min(total - offset);
            let piece = Piece {
                target: data,
                offset,
                len,
                operands: packed,
                result: result.and(Some(old)),
            };
            // SAFETY: the piece is whole elements, lies in all three sides and fits in `staging`.
            unsafe {
                if update.operand_len(len) > 0 {
                    operands.pack(offset, packed, len);
                }
                update.apply(piece, self.rivals(target.contended_slot));
                if let Some(result) = result {
                    result.unpack(offset, old, len);
                }
            }
        }
    }

    /// Replaces one element with `new` if it equals `expected`, and stores the old one in `result`.
    ///
    /// # Safety
    /// As for [`Self::accumulate`]. `update` came from [`Update::compare_and_swap`], and each
    /// pointer and `place` name one element of its type.
    #[inline(always)]
    pub unsafe fn compare_and_swap(
        self: &Rc<Self>,
        update: Update,
        [new, expected]: [*const u8; 2],
        result: *mut u8,
        place: Place,
    ) -> Result<Issued> {
        let (target, data) = self.locate(place)?;
        let len = update.element();
        let Some(base) = self.base_for_updates(target) else {
            let [source, result] = [new, result].map(|address| Some(Buffer::bytes(address, len)));
            let (verb, comparand) = (
                Verb::Update {
                    update,
                    fetch: true,
                },
                Some(expected),
            );
            return self.issue(
                target,
                Operation {
                    verb,
                    data,
                    len,
                    source,
                    comparand,
                    result,
                },
            );
        };
        let data = data.shifted(base as isize);
        // SAFETY: the caller's promise, and `data` lies in the mapped window.
        unsafe {
            let both = update.join_operands(new, expected);
            let operands = both.as_ptr().cast();
            update.apply(
                Piece {
                    target: &data,
                    offset: 0,
                    len,
                    operands,
                    result: Some(result),
                },
                self.rivals(target.contended_slot),
            );
        }
        Ok(Issued::Complete)
    }

    /// The target's memory, if this rank's CPU may accumulate into it.
    #[inline(always)]
    fn base_for_updates(&self, target: &Target) -> Option<*mut u8> {
        target
            .mapped
            .filter(|_| self.device_atomics.get().is_none())
    }

    #[inline]
    pub(super) fn rivals(&self, contended_slot: Option<u32>) -> Option<(&Node, u32)> {
        contended_slot.map(|slot| (&self.node, slot))
    }

    /// Checks the epoch and the bounds. The buffer's addresses are byte offsets in the target.
    #[inline(always)]
    fn locate(
        &self,
        Place {
            rank,
            displacement,
            layout,
        }: Place,
    ) -> Result<(&Target, Buffer)> {
        let target = self.open_target(rank)?;
        let (offset, overflowed) = displacement.overflowing_mul(target.geometry.unit);
        let data = layout.shifted(offset);
        let span = data.span();
        if overflowed || (displacement | span.start) < 0 || span.end > target.geometry.size {
            self.check_outside(target, displacement, &data)?;
        }
        Ok((target, data))
    }

    /// Decides on an access that does not lie within a fixed size.
    #[inline(never)]
    fn check_outside(&self, target: &Target, displacement: isize, data: &Buffer) -> Result<()> {
        let (rank, size, len) = (target.rank, target.geometry.size, data.len());
        if self.flavor == Flavor::Dynamic {
            // Only its owner knows what is attached, so another rank does its own check.
            return match target.mapped.is_some() && self.resolve(data.clone()).is_none() {
                true => Err(not_attached(rank)),
                false => Ok(()),
            };
        }
        if displacement < 0 {
            return Err(error!(Disp, "target_disp = {displacement} is negative"));
        }
        if len == 0 {
            return Ok(());
        }
        Err(error!(
            RmaRange,
            "{len} bytes at target_disp = {displacement} reach outside the {size} bytes that rank {rank} has in win"
        ))
    }
}

#[cold]
pub(super) fn not_attached(rank: u32) -> Error {
    error!(
        RmaRange,
        "an operation named memory that rank {rank} has not attached to win"
    )
}

#[inline]
fn require_room(source: &str, len: usize, sink: &str, room: usize) -> Result<()> {
    if len > room {
        return Err(error!(
            Truncate,
            "the {source}'s {len} bytes do not fit in the {sink}'s {room}"
        ));
    }
    Ok(())
}
