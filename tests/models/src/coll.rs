//! Collectives on a node.

#![allow(dead_code, reason = "the models use a part of each file")]

pub mod node;
#[path = "../../../crates/core/src/coll/span.rs"]
mod span;

mod team {
    use super::node::Board;
    use crate::Engine;

    pub(super) struct Channel<'a> {
        pub engine: &'a Engine,
        pub blocking: bool,
    }

    pub(super) struct Team<'a> {
        pub channel: Channel<'a>,
        pub board: &'a Board,
    }

    impl<'a> Team<'a> {
        pub fn board(&self) -> &'a Board {
            self.board
        }
    }
}
