//! `--trace`, `--profile` and `weft report`. Traces are judged by OTF2's own readers.

mod archive;
mod browser;
mod contents;
mod profile;
mod report;

use weft_tests::{Finished, repository};

use crate::launch::shell::Shell;

/// `build NAME` compiles `tests/c/NAME.c` with debug information. `valid DIR` has `otf2-print` read
/// all of an archive, and `list DIR` has the Python bindings check and list it.
const FUNCTIONS: &str = r#"
set -e -o pipefail
build() { mpicc -g -D_GNU_SOURCE -pthread -I "$TESTS/c" "$TESTS/c/$1.c" -lm -o "${1##*/}"; }
valid() { otf2-print -Werror --silent "$1/traces.otf2" >/dev/null; }
list() { valid "$1"; /usr/bin/python3 "$TESTS/python/read_trace.py" "$1/traces.otf2" "${@:2}"; }
"#;

fn shell(script: &str) -> Shell {
    Shell::new(&format!("{FUNCTIONS}{script}")).env("TESTS", repository().join("tests"))
}

#[track_caller]
fn run(script: &str) -> Finished {
    shell(script).run()
}

/// The words of the printed profile's row for a call.
#[track_caller]
fn profile_row<'a>(job: &'a Finished, call: &str) -> Vec<&'a str> {
    let mut rows = (job.stderr.lines()).map(|line| Vec::from_iter(line.split_whitespace()));
    let row = rows.find(|row| row.first() == Some(&call));
    row.unwrap_or_else(|| panic!("no row for {call}: {job}"))
}
