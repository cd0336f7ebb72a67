//! Weft as its users meet it. Each area is a module here, with its C programs in `tests/c`.

mod abi;
mod build_systems;
mod check;
mod cluster;
mod collectives;
mod comm;
mod datatype;
mod environment;
mod faults;
mod fortran;
mod installing;
mod io;
mod launch;
mod mpi4py;
mod network;
mod p2p;
mod prebuilt;
mod processes;
mod rdma;
mod rma;
mod single_machine;
mod tool_interface;
mod tracing;
