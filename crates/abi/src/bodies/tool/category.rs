//! Categories (MPI 5.0, 16.3.9). The first holds the others.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use weft_core::counters::{self, Measure};

use super::{control, entry, event, give, give_text, index_of};
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq)]
enum Category {
    All,
    Settings,
    Queues,
    Activity,
}

/// What a category can hold.
#[derive(Clone, Copy)]
pub enum Member {
    Category,
    Control,
    Performance,
    Event,
}

const ALL: [(Category, &str, &str); 4] = [
    (Category::All, "weft", "All that Weft offers to tools."),
    (Category::Settings, "settings", "The WEFT_ settings."),
    (Category::Queues, "queues", "What the process holds now."),
    (Category::Activity, "activity", "What the process has done."),
];
pub const COUNT: usize = ALL.len();

fn members(category: Category, member: Member) -> Vec<usize> {
    let counters = |levels| {
        let is_in = |&index: &usize| (counters::ALL[index].measure == Measure::Level) == levels;
        (0..counters::ALL.len()).filter(is_in).collect()
    };
    match (category, member) {
        (Category::All, Member::Category) => (1..COUNT).collect(),
        (Category::Settings, Member::Control) => (0..control::COUNT).collect(),
        (Category::Queues, Member::Performance) => counters(true),
        (Category::Activity, Member::Performance) => counters(false),
        (Category::Activity, Member::Event) => (0..event::COUNT).collect(),
        _ => Vec::new(),
    }
}

pub fn get_index(call: &Call, name: &CStr) -> Result<usize> {
    index_of(call, &ALL, |(_, it, _)| it.as_bytes() == name.to_bytes())
}

pub fn get_info(
    call: &Call,
    index: Int,
    name: Text,
    name_len: IntPlace,
    desc: Text,
    desc_len: IntPlace,
    controls: IntPlace,
    counters: IntPlace,
    categories: IntPlace,
) -> Result<()> {
    let &(category, own_name, help) = entry(call, &ALL, index)?;
    give_text(own_name, name, name_len)?;
    give_text(help, desc, desc_len)?;
    give(members(category, Member::Control).len(), controls)?;
    give(members(category, Member::Performance).len(), counters)?;
    give(members(category, Member::Category).len(), categories)
}

pub fn get_num_events(call: &Call, index: Int) -> Result<usize> {
    Ok(members(entry(call, &ALL, index)?.0, Member::Event).len())
}

pub fn list(call: &Call, member: Member, index: Int, len: usize, indices: Ints) -> Result<()> {
    let members = members(entry(call, &ALL, index)?.0, member);
    indices.write(members.into_iter().take(len))
}
