//! The definitions and events of `tracing/tour.c`.

use std::fs;

use weft_tests::{Finished, Program, outside, repository};

use super::{run, shell};

/// Debian's Python bindings, 3.0.2, cannot read the definition of an intercommunicator.
const CASES: &str = "messages collectives communicators one_sided files threads callbacks";

/// As `read_trace.py` lists them.
const EXPECTED: &str = include_str!("tour.txt");

/// Each expected line is there, as often as it is expected.
#[track_caller]
fn has_the_expected_lines(listing: &Finished) {
    let count = |text: &str, line| text.lines().filter(|&it| it == line).count();
    for line in EXPECTED.lines().filter(|line| !line.is_empty()) {
        let (found, expected) = (count(&listing.stdout, line), count(EXPECTED, line));
        assert_eq!(found, expected, "{line:?} in {listing}");
    }
}

#[test]
fn every_kind_of_call_is_recorded_with_its_source_line() {
    let script = format!("build tracing/tour; mpiexec --trace t -n 4 ./tour {CASES}; list t");
    let machine = "package:2 [numa] l3:1 core:2 pu:1";
    let listing = shell(&script).env("HWLOC_SYNTHETIC", machine).run();
    let listing = listing.succeeded();
    has_the_expected_lines(&listing);

    let source = fs::read_to_string(repository().join("tests/c/tracing/tour.c")).unwrap();
    let line = 1 + source.lines().position(|it| it.contains("HERE")).unwrap();
    listing
        .printed(&format!("\n3 MPI_Sendrecv from messages tour.c:{line}\n"))
        .printed("\n3 MPI_Finalize MPI_Allreduce from on_delete tour.c:")
        .printed("MPI Rank 3 in MACHINE SHARED_MEMORY SOCKET NUMA CACHE CORE PU\n")
        .printed("\n2 metric posted_receives 0\n");
}

#[test]
fn a_binary_for_mpich_without_debug_information_gives_the_same() {
    let Some(program) = Program::for_each_abi("tracing/tour.c").into_iter().nth(1) else {
        return;
    };
    let script =
        format!(r#"strip -g "$TOUR" -o tour; mpiexec --trace t -n 4 ./tour {CASES}; list t"#);
    let listing = shell(&script).env("TOUR", program.path()).run().succeeded();
    has_the_expected_lines(&listing);
    listing.printed("\n3 MPI_Sendrecv from messages (tour+0x");
}

#[test]
fn ranks_on_an_intercommunicator_lead_to_the_other_group() {
    run(
        "build tracing/tour; mpiexec --trace t -n 4 ./tour intercommunicators; valid t
         otf2-print -A t/traces.otf2 | grep bridge | sed -E 's/ +/ /g; s/bridge. <[0-9]+>/bridge/'",
    )
    .succeeded()
    .printed("INTER_COMM ")
    .printed(r#"Receiver: 0 ("Main thread" <3>), Communicator: "bridge, Tag: 9, Length: 36"#)
    .printed(r#"Sender: 1 ("Main thread" <1>), Communicator: "bridge, Tag: 9, Length: 36"#)
    .printed("Root: SELF, Sent: 16, Received: 0")
    .printed("Root: THIS_GROUP, Sent: 0, Received: 0")
    .printed(r#"Root: 2 ("Main thread" <2>), Sent: 0, Received: 16"#);
}

#[test]
fn fortran_calls_have_the_lines_of_the_program() {
    if !outside::can_run("the trace of a Fortran program", &["gfortran", "--version"]) {
        return;
    }
    let listing = run(r#"
        printf '%s\n' 'use mpi_f08; integer :: a(4)' 'call MPI_Init()' 'do i = 1, 3' \
            'call MPI_Barrier(MPI_COMM_WORLD)' 'call MPI_Barrier(MPI_COMM_SELF)' \
            'end do' 'call MPI_Bcast(a(::2), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)' \
            'call MPI_Finalize()' 'end' >steps.f90
        mpifort -g steps.f90 -o steps; mpiexec --trace t -n 1 ./steps
        list t | grep ' from .*:' | awk '{ printf "%s %s, ", $2, $NF }'"#);
    let barriers = "MPI_Barrier steps.f90:4, MPI_Barrier steps.f90:5, ".repeat(3);
    (listing.succeeded()).printed(&format!(
        "{barriers}MPI_Bcast steps.f90:7, MPI_Finalize steps.f90:8"
    ));
}
