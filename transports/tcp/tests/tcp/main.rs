//! The contract's suite, and what only TCP can get wrong. Everything stays on loopback.

mod connections;
mod ranks;
mod wire;

weft_transport::contract_tests!(ranks::bed);
