//! What valgrind's memcheck must be told, since it sees only the writes of its own process.

/// `VG_USERREQ__MAKE_MEM_DEFINED` of valgrind's `memcheck.h`.
#[cfg(target_arch = "x86_64")]
const MAKE_DEFINED: usize = 0x4d43_0002;

pub fn is_running() -> bool {
    make_defined(std::ptr::null(), 0)
}

/// Has the bytes count as initialised. False if memcheck is not there to hear it.
#[cold]
#[cfg(target_arch = "x86_64")]
pub fn make_defined(start: *const u8, len: usize) -> bool {
    let (request, mut answer) = ([MAKE_DEFINED, start.addr(), len, 0, 0, 0], 0usize);
    // SAFETY: the rotations add up to two full turns, so a CPU changes only its flags. Valgrind
    // knows the sequence, reads the request and answers in rdx.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") &raw const request,
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer != 0
}

#[cfg(not(target_arch = "x86_64"))]
pub fn make_defined(_start: *const u8, _len: usize) -> bool {
    false
}
