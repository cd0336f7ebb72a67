//! UCX and libfabric over their TCP back ends, each job in a network namespace with only loopback.

use std::path::PathBuf;

use weft_tests::{Job, Program, installed, outside};

use super::loopback::{has_namespaces, isolated};

/// A transport, on one version of its library.
struct Library {
    transport: &'static str,
    /// None for the system's own.
    prefix: Option<PathBuf>,
    /// How `weft info` begins to name it.
    title: &'static str,
}

impl Library {
    /// Debian's and conda-forge's. Without a namespace none, as they listen on every interface.
    fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for (transport, title, package, version, file, newer_title) in [
            (
                "ucx",
                "UCX 1.",
                "ucx",
                "1.22",
                "lib/libucp.so.0",
                "UCX 1.22",
            ),
            (
                "ofi",
                "libfabric ",
                "libfabric",
                "2.6",
                "lib/libfabric.so.1",
                "libfabric 2.6",
            ),
        ] {
            let newer = outside::conda(package, version, file).map(|it| (Some(it), newer_title));
            let versions = [(None, title)].into_iter().chain(newer);
            all.extend(versions.map(|(prefix, title)| Self {
                transport,
                prefix,
                title,
            }));
        }
        all.retain(|_| has_namespaces());
        all
    }

    fn carry(&self, job: Job) -> Job {
        let job = isolated(job).env("WEFT_TRANSPORTS", self.transport);
        let job = job.env("UCX_TLS", "tcp").env("FI_PROVIDER", "tcp");
        match &self.prefix {
            Some(prefix) => job.env("LD_LIBRARY_PATH", prefix.join("lib")),
            None => job,
        }
    }
}

#[cfg(feature = "fabrics")]
#[test]
fn the_contract_holds() {
    for library in Library::all() {
        let job =
            Job::new(env!("CARGO_BIN_EXE_fabric_contract"), 1).args([library.transport, "40000"]);
        let job = library.carry(job).time_limit(600).run().succeeded();
        job.printed("all passed");
    }
}

#[test]
fn the_portable_programs_pass() {
    let libraries = Library::all();
    for &(source, ranks) in super::PORTABLE {
        let program = Program::light(source);
        for library in &libraries {
            library.carry(program.job(ranks)).passes();
        }
    }
}

/// These jobs mostly sleep, so they run side by side.
#[test]
fn a_peer_that_is_only_slow_is_waited_for() {
    let [link, session] = ["network/link.c", "network/slow_session.c"].map(Program::new);
    std::thread::scope(|threads| {
        for library in Library::all() {
            let job = library.carry(session.job(2));
            threads.spawn(|| job.run().succeeded().printed("rank 1 is done"));
            for case in ["compute_past_the_time_limit", "flood_a_sleeper"] {
                let job = library.carry(link.job(2)).env("WEFT_OFI_TIMEOUT", "3");
                threads.spawn(move || job.args([case]).passes());
            }
        }
    });
}

#[test]
fn signals_stay_with_the_program() {
    let programs = ["network/signals.c", "network/sockets.c"].map(Program::new);
    for library in Library::all() {
        let job = library.carry(programs[0].job(2)).env("WEFT_VERBOSE", "1");
        let job = job.passes();
        job.reported(&format!("transports: {}\n", library.transport));
        let job = programs[1].job(2).args(["signals_stay_with_the_program"]);
        library.carry(job).passes();
    }
}

#[test]
fn the_checker_does_not_take_a_librarys_threads_for_the_programs() {
    let program = Program::new("checker/cycle.c");
    for library in Library::all() {
        crate::check::finds_the_cycle(library.carry(program.job(12)));
    }
}

#[test]
fn weft_info_names_the_library_or_why_it_cannot_open() {
    let info = || Job::new(installed("bin/weft"), 1).args(["info"]);
    for library in Library::all() {
        let (name, title) = (library.transport, library.title);
        let job = library.carry(info()).run().succeeded();
        job.printed(&format!("{name}    chosen for all ranks: {title}"));
        let job = without_devices(library.carry(info())).run().succeeded();
        job.printed(&format!("{name}    cannot open: {title}"));
    }
}

fn without_devices(job: Job) -> Job {
    job.env("UCX_TLS", "self").env("FI_PROVIDER", "nonesuch")
}

#[test]
fn a_named_transport_that_cannot_open_is_an_error() {
    let program = Program::new("network/link.c");
    for library in Library::all() {
        let (name, title) = (library.transport, library.title);
        let job = without_devices(library.carry(program.job(2).args(["greet"])));
        let job = job.env("WEFT_TRANSPORTS", format!("{name},tcp")).run();
        job.failed()
            .reported(&format!("cannot open the network: {name}: {title}"));
    }
}
