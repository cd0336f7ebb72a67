//! The tool information interface, `MPI_T` (MPI 5.0, 16.3).

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use weft_tests::{Program, c_tests, output_of, repository};

c_tests! {
    variables_and_categories: "tool_interface/variables.c", 2;
    events: "tool_interface/events.c", 2;
}

#[test]
fn the_manual_lists_exactly_what_is_declared() {
    let program = Program::new("tool_interface/catalogue.c");
    let declared = output_of(Command::new(program.path()).env_clear());
    let manual = fs::read_to_string(repository().join("docs/settings.md")).unwrap();
    let declared = BTreeSet::from_iter(declared.lines());
    let listed = BTreeSet::from_iter(manual.lines().filter(|line| line.starts_with("| `")));
    let lines = |rows: BTreeSet<&str>| Vec::from_iter(rows).join("\n");
    assert!(
        listed == declared,
        "docs/settings.md lacks these rows:\n{}\nand should not have these:\n{}",
        lines(&declared - &listed),
        lines(&listed - &declared)
    );
}
