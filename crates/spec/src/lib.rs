//! The table of MPI procedures and constants, and its generator.
