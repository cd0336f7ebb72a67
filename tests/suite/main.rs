//! Weft as its users meet it. Each area is a module here, with its C programs in `tests/c`.

mod p2p;
