//! The Fortran bindings: Weft's own, and programs that MPICH's wrapper built with its modules.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use weft_tests::{Abi, Job, installed, output_of, outside, repository};

use crate::abi::symbols;
use crate::launch::shell::{Expect, Shell};

const BINDINGS: [&str; 3] = ["-DMPIF_H", "-DUSE_MPI", "-DUSE_MPI_F08"];

/// Debian's MPICH, since a compiler reads only the modules of its own release.
fn wrapper(abi: Abi, name: &str) -> PathBuf {
    match abi {
        Abi::Standard => installed(&format!("bin/{name}")),
        Abi::Mpich => format!("{name}.mpich").into(),
    }
}

/// Builds one program from `tests/fortran` for each ABI and binding, and gives `run` its job.
fn for_each(sources: &[&str], bindings: &[&str], run: impl Fn(Job)) {
    for abi in [Abi::Standard, Abi::Mpich] {
        for binding in bindings {
            let folder = TempDir::new().unwrap();
            let tool = |name| {
                let mut command = Command::new(wrapper(abi, name));
                command.current_dir(&folder);
                command
            };
            let mut link = tool("mpifort");
            link.args(["-O2", "-cpp", "-ffree-line-length-none", binding]);
            link.args((abi == Abi::Standard).then_some("-DSTANDARD_ABI"));
            // MPICH's `use mpi` declares no procedure that has a buffer.
            let is_checked =
                *binding == BINDINGS[2] || (*binding, abi) == (BINDINGS[1], Abi::Standard);
            link.args((!is_checked).then_some("-fallow-argument-mismatch"));
            for source in sources {
                let path = repository().join("tests/fortran").join(source);
                if source.ends_with(".c") {
                    output_of(tool("mpicc").arg("-c").arg(path).args(["-o", "c.o"]));
                    link.arg("c.o");
                } else {
                    link.arg(path);
                }
            }
            output_of(link.args(["-o", "program"]));
            run(Job::new(folder.path().join("program"), 3).in_folder(folder.path()));
        }
    }
}

fn passes(job: Job) {
    job.passes();
}

#[test]
fn arguments() {
    for_each(&["arguments.F90"], &BINDINGS, passes);
}

#[test]
fn callbacks_and_attributes() {
    for_each(&["callbacks.F90", "other_language.c"], &BINDINGS, passes);
}

#[test]
fn array_sections() {
    for_each(&["sections.F90"], &BINDINGS[2..], passes);
}

#[test]
fn a_profiler_sees_each_call_once() {
    for_each(&["profiled.F90", "profiler.c"], &BINDINGS, passes);
}

#[test]
fn spawning() {
    for_each(&["spawning.F90"], &BINDINGS[1..], passes);
}

#[test]
fn fixed_form() {
    for_each(&["fixed_form.f"], &BINDINGS[..1], |job| {
        let finished = job.env("WEFT_VERBOSE", "1").run().succeeded();
        finished.printed("3 ranks").reported("Weft");
    });
}

#[test]
fn the_modules_refuse_a_wrong_argument() {
    for module in ["mpi", "mpi_f08"] {
        Shell::new(&format!(
            "printf 'use {module}\\ncall MPI_Barrier(1.5, i)\\nend' > wrong.f90; mpif90 -c wrong.f90"
        ))
        .run()
        .exited_with(1)
        .reported("MPI_Barrier(1.5, i)");
    }
}

#[test]
fn every_procedure_of_mpichs_library_is_exported() {
    let Some(mpich) = outside::mpich() else {
        return;
    };
    let ours = symbols(&installed("lib/mpich/libmpifort.so.12"));
    let mut theirs = symbols(&mpich.join("lib/libmpifort.so.12"));
    // Its extensions, its own glue, and the tables that gfortran makes for `class(*)`.
    let left_out = [
        "mpix",
        "stream",
        "_cdesc",
        "c_interface",
        "_MOD___",
        "status_c",
        "f082c",
        "assign_c",
        "mpi_f_arg",
        "mpi_f_err",
    ];
    theirs.retain(|name| {
        let lower = name.to_lowercase();
        let is_public = ["mpi_", "pmpi", "__mpi_"]
            .iter()
            .any(|start| lower.starts_with(start));
        is_public
            && !left_out
                .iter()
                .any(|part| lower.contains(&part.to_lowercase()))
    });
    let lacking = &theirs - &ours;
    assert!(theirs.len() > 3000 && lacking.is_empty(), "{lacking:?}");
}

/// Runs `script`, which must build the example as `build/heat`.
fn builds_the_example(script: &str) {
    let script = format!(
        r#"
        set -e
        cp "$SOURCES"/tests/fortran/project/* "$SOURCES"/examples/heat.f90 .; mkdir build
        (eval "$(weft env)"; unset LD_LIBRARY_PATH; {script}) >&2
        ldd build/heat | grep -q libmpifort_abi.so.1
        mpiexec -n 3 build/heat"#
    );
    let finished = Shell::new(&script).env("SOURCES", repository()).run();
    finished
        .succeeded()
        .printed("3 ranks: the heat fell to 0.8107");
}

#[test]
fn the_wrapper_builds_the_example() {
    builds_the_example("mpifort -O2 -std=f2018 -Wall -Werror heat.f90 -o build/heat");
}

#[test]
fn pkg_config() {
    builds_the_example("gfortran heat.f90 -o build/heat $(pkg-config --cflags --libs mpi-fort)");
}

/// The name puts these in the tier that installs CMake and meson.
mod build_systems {
    #[test]
    fn cmake() {
        super::builds_the_example("cmake -G Ninja -B build; cmake --build build");
    }

    #[test]
    fn meson() {
        super::builds_the_example("meson setup build; meson compile -C build");
    }
}
