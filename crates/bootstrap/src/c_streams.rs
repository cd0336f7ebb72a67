//! Keeps what a program has printed through the C library from being lost when its job is ended.

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn fcloseall() -> libc::c_int;
}

/// Under a launcher stdout is a pipe, for which C would hold lines back until a block is full.
pub fn buffer_stdout_by_line() {
    // SAFETY: without a new buffer glibc only sets a flag, under the stream's lock.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// The flush that `exit` does, without the program's exit handlers, which may call MPI.
/// Unlike `fflush(NULL)` it does not wait for a thread that is blocked reading a stream.
pub fn flush_before_exit() {
    // SAFETY: glibc flushes the streams and leaves them allocated.
    unsafe { fcloseall() };
}
