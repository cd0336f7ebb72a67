//! The objects that the program has made and not freed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::findings::{Class, Findings, Place};
use crate::{Argument, Call, Direction, Form, Parameter};

/// The kinds of handle that are followed, and their names.
const KINDS: [(&str, &str); 7] = [
    ("comm", "communicator"),
    ("datatype", "datatype"),
    ("file", "file"),
    ("group", "group"),
    ("message", "message"),
    ("op", "operation"),
    ("win", "window"),
];

/// These give handles that the program need not free.
const LENDERS: [&str; 4] = [
    "MPI_Comm_get_parent",
    "MPI_Type_create_f90_complex",
    "MPI_Type_create_f90_integer",
    "MPI_Type_create_f90_real",
];

/// The name of its kind, and its bits.
type Handle = (&'static str, usize);

fn handles<'a>(call: &Call<'a>, direction: Direction) -> impl Iterator<Item = Handle> {
    let is_it = move |(_, it): &(_, &Parameter)| {
        (it.kind.form, it.direction, it.length) == (Form::Handle, direction, None)
    };
    let handle = |argument: Argument| {
        let kind = KINDS
            .iter()
            .find(|it| it.0 == argument.parameter().kind.name)?;
        Some((kind.1, argument.handle()?))
    };
    let parameters = call.procedure().parameters.iter().enumerate();
    (parameters.filter(is_it)).filter_map(move |(position, _)| handle(call.at(position)))
}

/// The handle that a call which is about to run may free.
pub fn handle_to_free(call: &Call) -> Option<Handle> {
    handles(call, Direction::InOut).next()
}

#[derive(Default)]
pub struct Objects(FxHashMap<Handle, Place>);

impl Objects {
    /// After a call that succeeded. `before` is what [`handle_to_free`] gave for it.
    pub fn follow(&mut self, call: &Call, before: Option<Handle>, place: impl Fn() -> Place) {
        if let Some(handle) = before.filter(|_| handle_to_free(call) != before) {
            self.0.remove(&handle);
        }
        for handle in handles(call, Direction::Out) {
            if call.front_end().is_dynamic(handle.1) && !LENDERS.contains(&call.procedure().name) {
                self.0.insert(handle, place());
            }
        }
    }

    pub fn audit(&self, findings: &mut Findings) {
        let objects = self.0.iter().map(|(&(kind, _), &place)| (place, kind));
        report(objects, findings);
    }
}

/// One finding for each call site and kind of object.
pub fn report(objects: impl Iterator<Item = (Place, &'static str)>, findings: &mut Findings) {
    let mut counts = BTreeMap::<_, usize>::new();
    objects.for_each(|object| *counts.entry(object).or_default() += 1);
    for ((place, kind), count) in counts {
        let (plural, verb) = if count == 1 {
            ("", "was")
        } else {
            ("s", "were")
        };
        let text = format_args!("{count} {kind}{plural} from {place} {verb} never freed");
        findings.report(Class::Leak, (place, kind), text);
    }
}
