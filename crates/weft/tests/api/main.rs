//! The crate as its users meet it. Most tests are jobs of several processes.

#![forbid(unsafe_code)]

mod collectives;
mod disagreements;
mod endings;
mod files;
mod futures;
mod intercommunicators;
mod messages;
mod refusals;
mod windows;

use weft::{Data, ErrorClass, Result};

/// It has padding, and the compiler reorders its fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Particle {
    kind: u8,
    position: [f64; 3],
    id: u32,
}

impl Particle {
    fn new(id: usize) -> Self {
        Self {
            kind: id as u8,
            position: [id as f64, -1.0, 0.5],
            id: id as u32,
        }
    }
}

/// Expects an error of `class` whose message has `text`.
#[track_caller]
fn fails<T>(result: Result<T>, class: ErrorClass, text: &str) {
    let Err(error) = result else {
        panic!("expected an error of class {class:?}");
    };
    assert_eq!(error.class(), class, "{error}");
    assert!(error.message().contains(text), "{error}");
}
