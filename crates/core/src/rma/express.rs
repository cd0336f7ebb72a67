//! Short cuts for valid calls on contiguous data that need no wait.
//!
//! Each gives false, having done nothing, if the general form has to take over. They take ranks and
//! displacements unchecked, since only a valid rank can be open.

use weft_datatype::Buffer;
use weft_transport::Direction;

use super::emulation::{Flush, Verb};
use super::update::{Piece, Update};
use super::window::{Target, Window};

impl Window {
    /// The target, and the offset in it, if `len` bytes there may be accessed.
    #[inline(always)]
    fn reach(&self, rank: i32, displacement: isize, len: usize) -> Option<(&Target, usize)> {
        let target = self.already_open(rank as u32)?;
        let offset = usize::try_from(displacement)
            .ok()?
            .checked_mul(target.geometry.unit as usize)?;
        (offset.checked_add(len)? <= target.geometry.size as usize).then_some((target, offset))
    }

    /// A put (`Write`) or a get (`Read`).
    ///
    /// # Safety
    /// As for [`Self::put`] or [`Self::get`], with `len` bytes at `own`.
    #[inline(always)]
    pub unsafe fn try_copy(
        &self,
        direction: Direction,
        own: *mut u8,
        len: usize,
        rank: i32,
        displacement: isize,
    ) -> bool {
        let Some((target, offset)) = self.reach(rank, displacement, len) else {
            return false;
        };
        // SAFETY: the range lies in the window; the caller vouches for `own`.
        unsafe {
            match (target.mapped, direction) {
                (Some(base), _) => {
                    self.copy_contiguous(target, direction, own, base.add(offset), len);
                    true
                }
                (None, _) if !self.prefers_message(target, len) => false,
                (None, Direction::Write) => {
                    self.try_batch(target, &Verb::Put, offset, len, own, None)
                }
                (None, Direction::Read) => {
                    self.try_batch(target, &Verb::Get, offset, len, own, Some(own))
                }
            }
        }
    }

    /// Whether a request for a [copy](Self::try_copy) would be valid, and complete at once. If so,
    /// the call counts towards a turn of progress.
    #[inline(always)]
    pub fn admit_complete_request(&self, rank: i32) -> bool {
        let is_mapped = |target: &Target| target.mapped.is_some();
        self.epoch.get().is_passive()
            && self.already_open(rank as u32).is_some_and(is_mapped)
            && self.count_quiet_poll()
    }

    /// Any accumulate, with packed operands.
    ///
    /// # Safety
    /// As for [`Self::accumulate`], with `len` bytes of whole elements on each side. The operands
    /// are read before this returns.
    #[inline(always)]
    pub unsafe fn try_update(
        &self,
        update: Update,
        (operands, result): (*const u8, Option<*mut u8>),
        len: usize,
        rank: i32,
        displacement: isize,
    ) -> bool {
        let (Some((target, offset)), None) = (
            self.reach(rank, displacement, len),
            self.device_atomics.get(),
        ) else {
            return false;
        };
        // SAFETY: the range lies in the window; the caller vouches for the rest.
        unsafe {
            let Some(base) = target.mapped else {
                let verb = Verb::Update {
                    update,
                    fetch: result.is_some(),
                };
                return self.try_batch(target, &verb, offset, len, operands, result);
            };
            let data = &Buffer::bytes(base.add(offset), len);
            let piece = Piece {
                target: data,
                offset: 0,
                len,
                operands,
                result,
            };
            update.apply(piece, self.rivals(target.contended_slot));
        }
        true
    }

    #[inline(always)]
    pub fn try_flush(&self, rank: i32, flush: Flush) -> bool {
        let is_idle = |target: &Target| target.link.is_idle();
        let done = self.epoch.get().is_passive()
            && self.already_open(rank as u32).is_some_and(is_idle)
            && self.count_quiet_poll();
        if done && flush == Flush::Remote {
            self.fence_stores();
        }
        done
    }

    #[inline(always)]
    pub fn try_flush_all(&self) -> bool {
        let done = self.epoch.get().is_passive()
            && self.busy_links.borrow().is_empty()
            && self.count_quiet_poll();
        if done {
            self.fence_stores();
        }
        done
    }
}
