//! A program that starts its own ranks.
//!
//! The launcher needs a process to itself, with one thread, which a test binary never has by the
//! time a test runs. So the program is run again under another name, and turns into the launcher
//! before `main`. It does the same for a job that it spawns.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, ExitCode, Termination};

use weft_core::error;

use crate::{Comm, Error, Result, environment, run};

const LAUNCHER_NAME: &str = "weft-own-mpiexec";
/// Names the test that a process is a rank of. A whole test binary under mpiexec is none.
const TEST_VARIABLE: &str = "RUST_WEFT_TEST";
/// Each rank of a test prints this, so that a job which ran no test cannot pass.
const PASSED: &str = "weft: this rank has passed";

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = become_launcher;

extern "C" fn become_launcher() {
    weft_bootstrap::spawn_through_own_program();
    let mut words = env::args_os();
    let is_own_job = words.next().is_some_and(|name| name == LAUNCHER_NAME);
    if !is_own_job && !weft_launcher::is_called_by_weft() {
        return;
    }
    // SAFETY: ignoring a signal runs no code. Rust's runtime does this only just before `main`.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let status = if is_own_job {
        let options = Vec::from_iter(words.by_ref().take_while(|word| word != "--"));
        weft_launcher::run_program(&options, &Vec::from_iter(words))
    } else {
        weft_launcher::mpiexec()
    };
    process::exit(status.into());
}

pub(crate) fn this_program() -> Result<PathBuf> {
    env::current_exe().map_err(|cause| error!(Spawn, "cannot find this program: {cause}"))
}

/// The command that runs this program as a job on this host. Its arguments are yet to be added.
fn job(ranks: usize) -> Result<Command> {
    let program = this_program()?;
    let mut command = Command::new(&program);
    command.arg0(LAUNCHER_NAME).args(["-n", &ranks.to_string()]);
    // Tests run side by side, and would all be bound to the same cores.
    command.args(["--host=localhost", "--bind-to=none", "--"]);
    command.arg(program);
    Ok(command)
}

/// As [`run`], but a program started alone makes itself a job of `ranks` on this host, with no
/// mpiexec installed. Under mpiexec or srun, their number of ranks holds.
///
/// Each rank runs the program from its start, with the same arguments, so call this first thing.
/// The process that was started alone does not return: it exits as mpiexec would.
///
/// ```
/// weft::launch(3, |world| {
///     assert_eq!(world.size(), 3);
///     world.barrier()
/// })?;
/// # Ok::<(), weft::Error>(())
/// ```
pub fn launch<T, E: From<Error>>(
    ranks: usize,
    body: impl FnOnce(&Comm) -> Result<T, E>,
) -> Result<T, E> {
    if weft_bootstrap::is_launched() {
        return run(body);
    }
    let cause = job(ranks)?.args(env::args_os().skip(1)).exec();
    Err(error!(Spawn, "cannot start this program's ranks: {cause}").into())
}

/// Runs the test at `path` as a job of each size, or this rank's part of it.
pub fn test<R: Termination>(
    path: &str,
    sizes: &[usize],
    timeout: u32,
    variables: &[(&str, &str)],
    body: fn(&Comm) -> R,
) {
    if env::var_os(TEST_VARIABLE).is_some_and(|test| test == path) {
        let outcome = run(|world| match body(world).report() {
            ExitCode::SUCCESS => Result::<()>::Ok(()),
            _ => process::exit(1),
        });
        outcome.expect("the rank joins and leaves its job");
        if environment().is_ok_and(|it| it.parent.is_none()) {
            println!("\n{PASSED}");
        }
        process::exit(0);
    }
    // The test runner leaves the crate's name out.
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    for &size in sizes {
        let output = job(size)
            .expect("a test binary has a path")
            .args([
                name,
                "--exact",
                "--include-ignored",
                "--nocapture",
                "--quiet",
            ])
            .env("MPIEXEC_TIMEOUT", timeout.to_string())
            .env(TEST_VARIABLE, path)
            .envs(variables.iter().copied())
            .output()
            .expect("the test binary can be run again");
        let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let is_the_tests = |line: &&str| !["", "running 1 test", PASSED].contains(line);
        (out.lines().filter(is_the_tests)).for_each(|line| println!("{line}"));
        let passed = out.lines().filter(|line| *line == PASSED).count();
        assert!(
            output.status.success() && passed == size,
            "a job of {size} ranks failed ({}):\n{errors}",
            output.status
        );
        eprint!("{errors}");
    }
}
