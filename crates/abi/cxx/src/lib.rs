//! `libmpicxx.so.12`. MPI 3.0 removed the C++ bindings, but MPICH's `mpicxx` still links every
//! program against this name. Such programs need it to exist and call nothing in it.

// Without `std` a library must abort on panic, as release builds do.
#![cfg_attr(panic = "abort", no_std)]

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // There is no code here that could get this far.
    loop {}
}
