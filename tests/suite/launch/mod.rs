//! mpiexec on one host, and on several that a stand-in for ssh makes out of this one.

mod binding;
mod endings;
mod hosts;
mod options;
mod output;
pub mod shell;
mod signals;
