//! Groups, communicators and topologies (MPI 5.0, chapters 7 and 8).

use weft_tests::{Program, c_tests};

c_tests! {
    groups: "comm/groups.c", 4;
    constructors: "comm/constructors.c", 5;
    constructors_alone: "comm/constructors.c", 1;
    intercommunicators: "comm/inter.c", 5;
    topologies: "comm/topologies.c", 7;
    threads: "comm/threads.c", 3;
}

#[test]
fn splits_follow_the_hardware() {
    let program = Program::new("comm/hardware.c");
    let job = program
        .job(4)
        .env("HWLOC_SYNTHETIC", "package:2 core:2 pu:1");
    job.passes();
}
