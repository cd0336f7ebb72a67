//! Objects whose addresses the MPICH ABI exports as constants.

/// Large enough to be read as the status or array that it stands for.
pub struct Sentinel(#[expect(dead_code, reason = "only its address is used")] [i32; 8]);

// Their contents differ so that the linker cannot merge them.
pub static UNWEIGHTED: Sentinel = Sentinel([1; 8]);
pub static WEIGHTS_EMPTY: Sentinel = Sentinel([2; 8]);
pub static ALL_PVAR_HANDLES: Sentinel = Sentinel([3; 8]);
pub static FORTRAN_STATUS_IGNORE: Sentinel = Sentinel([4; 8]);

impl Sentinel {
    pub(crate) fn is_at<T>(&self, pointer: *mut T) -> bool {
        std::ptr::addr_eq(self, pointer)
    }
}
