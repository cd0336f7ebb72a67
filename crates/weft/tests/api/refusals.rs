//! The programs in `tests/refused` would be unsound, and the compiler must say so.
//!
//! Each line that ends in `// CODES` gets those errors, and no other line gets any. A `compile_fail`
//! doctest would pass on any error at all.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn is_refused(name: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/refused")
        .join(name);
    let libraries = env::current_exe().unwrap().with_file_name("");
    let files = fs::read_dir(&libraries)
        .unwrap()
        .map(|file| file.unwrap().path());
    let is_weft = |name: &str| name.starts_with("libweft-") && name.ends_with(".rlib");
    let weft = files
        .filter(|file| is_weft(&file.file_name().unwrap().to_string_lossy()))
        .max_by_key(|file| file.metadata().unwrap().modified().unwrap())
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata"])
        .args(["--error-format=short", "-Awarnings"])
        .arg(format!("--out-dir={}", folder.path().display()))
        .arg(format!("--extern=weft={}", weft.display()))
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(&source)
        .output()
        .unwrap();

    let (text, report) = (
        fs::read_to_string(source).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    );
    let marks = (1..).zip(text.lines());
    let expected = marks.filter_map(|(number, line)| Some((number, line.split_once(" // ")?.1)));
    let expected =
        expected.flat_map(|(number, codes)| codes.split(' ').map(move |code| (number, code)));
    let found = report.lines().filter_map(|line| {
        let (place, error) = line.split_once(": error")?;
        let code = error.split(':').next()?.trim_matches(['[', ']']);
        let number: u32 = place.rsplit(':').nth(1)?.parse().ok()?;
        Some((number, if code.is_empty() { "error" } else { code }))
    });
    let (expected, found) = (BTreeSet::from_iter(expected), BTreeSet::from_iter(found));
    assert!(!expected.is_empty());
    assert_eq!(found, expected, "{report}");
}

#[test]
fn buffers_cannot_be_touched_while_an_operation_has_them() {
    is_refused("borrows.rs");
}

#[test]
fn only_types_that_take_any_bytes_are_received() {
    is_refused("types.rs");
}
