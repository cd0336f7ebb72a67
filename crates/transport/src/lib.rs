//! The contract that every transport implements.
