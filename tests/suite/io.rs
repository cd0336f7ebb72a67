//! MPI-IO (MPI 5.0, chapter 14). `cluster` runs these across nodes, and `prebuilt` under libraries.

use std::process::Command;

use weft_tests::{Finished, Job, Program, c_tests, outside};

c_tests! {
    arrays: "io/arrays.c", 3;
    pointers: "io/pointers.c", 4;
    handles: "io/handles.c", 2;
    faults: "io/faults.c", 3;
    representations: "io/representations.c", 3;
}

#[test]
fn random_views() {
    let program = Program::new("io/views.c");
    program.job(1).passes();
    program.job(4).passes();
}

const ON_LOOPBACK: [&str; 7] = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    "ip link set lo up && exec \"$@\"",
    "sh",
];

/// Runs a program on three ranks, in a file system that `mount` makes with these options.
#[track_caller]
fn passes_on_own_file_system(source: &str, options: &str) {
    let namespace = ["unshare", "--map-root-user", "--mount"];
    let probe = [&namespace[..], &["true"]].concat();
    if !outside::can_run("a file system of the test's own", &probe) {
        return;
    }
    let mount = format!(r#"mkdir disk && mount {options} none disk && cd disk && exec "$@""#);
    let program = Program::new(source);
    let job = program.job(3).under(namespace);
    job.under(["sh", "-c", &mount, "sh"]).passes();
}

#[test]
fn a_full_disk() {
    passes_on_own_file_system("io/full_disk.c", "-t tmpfs -o size=512k");
}

/// Weft does not count ramfs as local, and so treats it as it does Lustre and GPFS.
#[test]
fn the_methods_for_remote_file_systems() {
    for source in ["io/views.c", "io/arrays.c"] {
        passes_on_own_file_system(source, "-t ramfs");
    }
}

#[test]
fn files_pass_between_weft_and_mpich() {
    // MPICH listens on every interface.
    let is_isolated =
        outside::can_run("MPICH on loopback", &[&ON_LOOPBACK[..], &["true"]].concat());
    let Some(mpich) = outside::mpich().filter(|_| is_isolated) else {
        return;
    };
    let programs = Program::for_each_abi("io/exchange.c");
    let folders = [(); 2].map(|()| tempfile::tempdir().expect("a temporary folder"));
    let [weft_wrote, mpich_wrote] = folders.each_ref().map(|folder| folder.path());
    let on_weft = |case, folder| {
        let job = Job::new(programs[0].path(), 3).args([case]);
        job.in_folder(folder).passes();
    };
    let on_mpich = |case, folder| {
        let mut command = Command::new("timeout");
        command
            .arg("120")
            .args(ON_LOOPBACK)
            .arg(mpich.join("bin/mpiexec"));
        command.env("LD_LIBRARY_PATH", mpich.join("lib"));
        command.args(["-n", "2"]).arg(programs[1].path()).arg(case);
        let finished = Finished::of(command.current_dir(folder)).succeeded();
        finished.printed("passed on 2 ranks of MPICH");
    };
    on_weft("store", weft_wrote);
    on_mpich("load", weft_wrote);
    on_mpich("store", mpich_wrote);
    on_weft("load", mpich_wrote);
    for name in ["native", "external32"] {
        let [ours, theirs] = [weft_wrote, mpich_wrote].map(|it| std::fs::read(it.join(name)));
        assert!(ours.unwrap() == theirs.unwrap(), "the {name} files differ");
    }
}
