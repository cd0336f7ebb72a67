//! Settings that a library takes only from the environment, as it starts.

/// Runs `start` with a variable set, unless the user has set it. Child processes do not get it.
pub fn with_default<T>(variable: &str, value: &str, start: impl FnOnce() -> T) -> T {
    if std::env::var_os(variable).is_some() {
        return start();
    }
    // SAFETY: a thread that read the environment during MPI's start would race with every MPI, and
    // with libfabric's providers, which set variables too.
    unsafe {
        std::env::set_var(variable, value);
        let started = start();
        std::env::remove_var(variable);
        started
    }
}
