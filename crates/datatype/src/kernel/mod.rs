//! Moves bytes between a layout and its packed form.

use crate::Runs;
use crate::layout::{Node, Piece};

/// # Safety
/// As for [`crate::Buffer::pack`], with the first byte of `node` at `memory`.
pub(crate) unsafe fn pack(
    node: &Node,
    memory: *const u8,
    offset: usize,
    mut out: *mut u8,
    len: usize,
) {
    for run in Runs::new(Piece::Node(node), memory as isize, offset..offset + len) {
        // SAFETY: the runs are the range that the caller vouches for.
        unsafe { out.copy_from_nonoverlapping(run.address as *const u8, run.len) };
        out = out.wrapping_add(run.len);
    }
}

/// # Safety
/// As for [`crate::Buffer::unpack`], with the first byte of `node` at `memory`.
pub(crate) unsafe fn unpack(
    node: &Node,
    memory: *mut u8,
    offset: usize,
    mut from: *const u8,
    len: usize,
) {
    for run in Runs::new(Piece::Node(node), memory as isize, offset..offset + len) {
        // SAFETY: the runs are the range that the caller vouches for.
        unsafe { from.copy_to_nonoverlapping(run.address as *mut u8, run.len) };
        from = from.wrapping_add(run.len);
    }
}
