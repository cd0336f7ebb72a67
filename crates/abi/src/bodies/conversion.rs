//! Handles, addresses and statuses as integers, chiefly for Fortran (MPI 5.0, 19.3).

use crate::prelude::*;

/// A handle has 32 significant bits, which are also its value as an integer.
pub fn same_bits(handle: u32) -> u32 {
    handle
}

/// Addresses are flat, and wrap (MPI 5.0, 5.1.5).
pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub fn aint_diff(left: isize, right: isize) -> isize {
    left.wrapping_sub(right)
}

/// A status has one layout in C and in both Fortran bindings.
pub fn copy_status(_: &Call, from: StatusPlace, to: StatusPlace) -> Result<()> {
    to.copy_from(from)
}
