//! The two binary interfaces, compared with MPICH's headers and libraries, and the front end.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use weft_spec::Abi;
use weft_tests::{c_tests, installed, output_of, outside};

c_tests! {
    attributes_and_names: "abi/attributes.c", 2;
    error_handlers_and_codes: "abi/errors.c", 2;
    handles_and_statuses: "abi/handles.c", 2;
    info_objects: "abi/info.c", 2;
    generalized_requests: "abi/generalized.c", 1;
    sessions: "abi/sessions.c", 3;
}

/// C that compiles only if the `mpi.h` before it has the table's prototypes and status layout, and
/// that prints each constant whose value differs.
fn comparison(abi: Abi, left_out: &[&str]) -> String {
    let mut source = String::from("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n");
    // MPICH's header for the standard ABI has neither type.
    source += "typedef int MPI_Fint;\n";
    if abi == Abi::Standard {
        source += "typedef MPI_Status MPI_F08_status;\n";
    }
    let is_compared = |line: &&str| !left_out.iter().any(|name| line.contains(name));
    for line in weft_spec::prototypes(abi).lines().filter(is_compared) {
        // Parentheses keep a macro of the same name from expanding.
        let (head, parameters) = line.split_once('(').unwrap();
        source += &format!("{})({parameters}\n", head.replace(' ', " ("));
    }
    for field in ["SOURCE", "TAG", "ERROR"] {
        source +=
            &format!("_Static_assert(offsetof(MPI_Status, MPI_{field}) == 4 * MPI_F_{field});\n");
    }
    source += "_Static_assert(sizeof(MPI_Status) == 4 * MPI_F_STATUS_SIZE);\nint main(void) {\n";
    for constant in weft_spec::constants() {
        if let Some(value) = constant.value(abi) {
            let weft_spec::Constant { name, c_type, .. } = constant;
            source += &format!("if ({name} != ({c_type}){value}) puts(\"{name}\");\n");
        }
    }
    source + "}\n"
}

fn agrees_with_the_table(abi: Abi, include: &Path, flags: &[&str], left_out: &[&str]) {
    let folder = TempDir::new().unwrap();
    let (source, program) = (
        folder.path().join("compare.c"),
        folder.path().join("compare"),
    );
    fs::write(&source, comparison(abi, left_out)).unwrap();
    let mut compile = Command::new("cc");
    compile.args(flags).arg("-Werror").arg("-I").arg(include);
    output_of(compile.arg(&source).arg("-o").arg(&program));
    assert_eq!(output_of(&mut Command::new(program)), "");
}

#[test]
fn the_table_agrees_with_the_real_headers() {
    agrees_with_the_table(Abi::Standard, &installed("include"), &[], &[]);
    if let Some(mpich) = outside::mpich() {
        let include = mpich.join("include");
        // The table lists no parameters for the extensions that Weft refuses.
        agrees_with_the_table(Abi::Mpich, &include, &[], &["MPIX_"]);
        // MPICH's copy of the standard header gives these two an `MPI_Count` (docs/abi.md).
        let partitioned = ["MPI_Psend_init(", "MPI_Precv_init("];
        agrees_with_the_table(Abi::Standard, &include, &["-DMPI_ABI"], &partitioned);
    }
}

#[test]
fn the_header_is_strict_c_and_cxx() {
    for (language, standard) in [("c", "-std=c89"), ("c", "-std=c17"), ("c++", "-std=c++11")] {
        output_of(
            Command::new("cc")
                .args(["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"])
                .args([standard, "-x", language])
                .arg(installed("include/mpi.h")),
        );
    }
}

pub fn symbols(library: &Path) -> BTreeSet<String> {
    let listing = output_of(
        Command::new("nm")
            .args(["-D", "--defined-only", "-j"])
            .arg(library),
    );
    listing.lines().map(str::to_owned).collect()
}

/// The names that a library exports for programs, and not for its own Fortran or tool layers.
fn public_symbols(library: &Path) -> BTreeSet<String> {
    let prefixes = ["MPI_", "PMPI_", "MPIX_", "PMPIX_", "MPIR_Dup_fn"];
    let is_public = |name: &String| prefixes.iter().any(|prefix| name.starts_with(prefix));
    symbols(library).into_iter().filter(is_public).collect()
}

#[test]
fn every_symbol_that_a_binary_may_import_is_exported() {
    let Some(mpich) = outside::mpich() else {
        return;
    };
    let mpich_abi = public_symbols(&mpich.join("lib/libmpi.so.12"));
    // Its library for the standard ABI also exports names that no header of that ABI declares.
    let header = fs::read_to_string(mpich.join("include/mpi_abi.h")).unwrap();
    let mut standard_abi = public_symbols(&mpich.join("lib/libmpi_abi.so.1"));
    standard_abi.retain(|name| header.contains(&format!(" {name}(")));
    for (theirs, ours) in [
        (mpich_abi, "lib/mpich/libmpi.so.12"),
        (standard_abi, "lib/libmpi_abi.so.1"),
    ] {
        let lacking = &theirs - &public_symbols(&installed(ours));
        assert!(
            theirs.len() > 1300 && lacking.is_empty(),
            "{ours} lacks {lacking:?}"
        );
    }
}

#[test]
fn no_call_is_missing() {
    let listed = output_of(Command::new(installed("bin/weft")).args(["info", "--missing"]));
    assert_eq!(listed, "");
}
