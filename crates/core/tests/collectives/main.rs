//! Every algorithm, on simulated machines, against what the standard defines.

mod algorithms;
mod bounds;
mod case;
mod machines;
mod mismatches;
mod order;
mod selection;
