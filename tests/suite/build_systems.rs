//! Real build systems find a Weft that has been moved to a folder with a space in its name.

use weft_tests::{installed, outside, repository};

use crate::launch::shell::{Expect, Shell};

/// Runs `script`, which must make the programs `c` and `cxx` in `build`, and then runs those.
#[track_caller]
fn builds(script: &str) {
    let script = format!(
        r#"
        set -e
        cp -a "$PREFIX" 'moved weft'; cp "$PROJECT"/* .; mkdir build
        (eval "$('moved weft/bin/weft' env)"; unset LD_LIBRARY_PATH; {script}) >&2
        for program in build/c build/cxx; do
            env -u LD_LIBRARY_PATH ldd $program | grep -c 'moved weft.*/libmpi_abi.so.1'
            'moved weft/bin/mpirun' -n 2 $program
        done"#
    );
    Shell::new(&script)
        .env("PREFIX", installed("."))
        .env("PROJECT", repository().join("tests/projects"))
        .run()
        .succeeded()
        .printed_lines(&["1", "2 ranks of Weft", "2 ranks of Weft"].repeat(2));
}

#[test]
fn the_wrappers_compile_and_link() {
    builds("mpicc -Werror -c hello.c; mpicc hello.o -o build/c; mpicxx hello.cc -o build/cxx");
}

#[test]
fn the_shown_commands_work_in_a_shell() {
    builds(
        r#"eval "$(mpicc -show hello.c -o build/c)"; eval "$(mpic++ --showme hello.cc -o build/cxx)""#,
    );
}

#[test]
fn cmake() {
    builds("cmake -G Ninja -B build; cmake --build build");
}

#[test]
fn meson() {
    builds("meson setup build; meson compile -C build");
}

#[test]
fn pkg_config() {
    builds(
        r#"eval "cc hello.c -o build/c $(pkg-config --cflags --libs mpi-c)"
        eval "c++ hello.cc -o build/cxx $(pkg-config --cflags --libs weft)""#,
    );
}

#[test]
fn another_compiler_can_be_chosen() {
    Shell::new(
        "WEFT_CC='echo first' mpicc --version; mpicc -cc=echo -c x.c; WEFT_CXX=nothing mpicxx",
    )
    .run()
    .exited_with(1)
    .printed("first -I")
    .printed("include -c x.c\n")
    .reported("cannot run the compiler \"nothing\"");
}

#[test]
fn the_compiler_variables_of_other_mpis_count_after_our_own() {
    Shell::new(
        "export OMPI_CC=third OMPI_CXX=other; mpicc --showme:command; mpicxx --showme:command
        export MPICH_CC=second; WEFT_CC= mpicc --showme:command; WEFT_CC=first mpicc --showme:command",
    )
    .run()
    .printed("third\nother\nsecond\nfirst\n");
}

#[test]
fn weft_env_moves_an_mpich_program_to_weft_without_mpiexec() {
    let Some(mpich) = outside::mpich() else {
        return;
    };
    Shell::new(r#"MPICH_CC=cc "$MPICC" "$SOURCE" && eval "$(weft env)" && ./a.out"#)
        .env("MPICC", mpich.join("bin/mpicc"))
        .env("SOURCE", repository().join("tests/projects/hello.c"))
        .run()
        .printed_lines(&["1 ranks of Weft"]);
}
