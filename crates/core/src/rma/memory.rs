//! Which addresses belong to a window, and attaching to dynamic ones (MPI 5.0, 12.2.4).

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use weft_datatype::Buffer;

use super::window::{Flavor, Window};
use crate::{Result, error};

/// The end of each attached range, by its start. Ranges do not overlap.
#[derive(Default)]
pub(super) struct Attachments(RefCell<BTreeMap<isize, isize>>);

impl Attachments {
    fn cover(&self, mut span: Range<isize>) -> bool {
        let ranges = self.0.borrow();
        while !span.is_empty() {
            match ranges.range(..=span.start).next_back() {
                Some((_, &end)) if end > span.start => span.start = end,
                _ => return false,
            }
        }
        true
    }

    /// One type may reach into several ranges, over gaps that are not attached.
    fn hold(&self, data: &Buffer) -> bool {
        self.cover(data.span())
            || data
                .runs(0, data.len())
                .all(|run| self.cover(Buffer::bytes(run.address as _, run.len).span()))
    }
}

impl Window {
    /// # Safety
    /// `size` bytes at `base` stay valid until they are detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        self.require_dynamic()?;
        let Range { start, end } = Buffer::bytes(base, size).span();
        let mut ranges = self.attachments.0.borrow_mut();
        let below = ranges.range(..end.max(start.saturating_add(1))).next_back();
        if let Some((&other, _)) =
            below.filter(|&(&other, &other_end)| other == start || other_end > start)
        {
            return Err(error!(
                RmaAttach,
                "{size} bytes at base = {base:p} overlap the memory attached at {other:#x}"
            ));
        }
        ranges.insert(start, end);
        Ok(())
    }

    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.require_dynamic()?;
        if self
            .attachments
            .0
            .borrow_mut()
            .remove(&(base as isize))
            .is_none()
        {
            return Err(error!(
                RmaAttach,
                "no memory is attached at base = {base:p}"
            ));
        }
        // Commands on a buffer that was checked earlier must not reach the detached memory.
        self.targets.for_each(&mut |origin| {
            origin
                .described
                .data
                .borrow_mut()
                .take_if(|data| !self.attachments.hold(data));
        });
        Ok(())
    }

    fn require_dynamic(&self) -> Result<()> {
        match self.flavor {
            Flavor::Dynamic => Ok(()),
            _ => Err(error!(RmaFlavor, "win is not a dynamic window")),
        }
    }

    /// Turns byte offsets in this rank's part of the window into addresses, if all lie inside it.
    #[inline]
    pub(super) fn resolve(&self, data: Buffer) -> Option<Buffer> {
        let (span, own) = (data.span(), self.own_segment());
        let inside = match self.flavor {
            Flavor::Dynamic => self.attachments.hold(&data),
            _ => span.start >= 0 && span.end <= own.size as isize,
        };
        inside.then(|| data.shifted(own.base as isize))
    }
}
