//! `cargo xtask test`: every check that CI runs.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::packages::{self, Package, Sign};
use crate::workspace::{self, cargo, command, files_under};
use crate::{demo, install, python, soak};

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the linters, and the tests of build systems, prebuilt programs and the cluster
    #[arg(long)]
    quick: bool,
}

const LINTERS: &[Package] = &[("shellcheck", Sign::Program("shellcheck"))];

/// Tests that need more than a C compiler: their module in tests/suite, and their packages.
const TIERS: &[(&str, &[Package])] = &[
    (
        "build_systems",
        &[
            ("g++", Sign::Program("c++")),
            ("cmake", Sign::Program("cmake")),
            ("meson", Sign::Program("meson")),
            ("ninja-build", Sign::Program("ninja")),
        ],
    ),
    (
        "cluster",
        &[
            ("slurmctld", Sign::Program("slurmctld")),
            ("slurmd", Sign::Program("slurmd")),
            ("slurm-client", Sign::Program("srun")),
            ("munge", Sign::Program("munged")),
            ("iproute2", Sign::Program("ip")),
            ("libpmix-dev", Sign::Library("pmix")),
            ("openssh-server", Sign::Program("sshd")),
            ("openssh-client", Sign::Program("ssh")),
        ],
    ),
    ("faults::valgrind", &[soak::VALGRIND]),
    (
        "fortran",
        &[
            ("gfortran", Sign::Program("gfortran")),
            ("mpich", Sign::Program("mpifort.mpich")),
            ("libmpich-dev", Sign::Library("mpich")),
        ],
    ),
    (
        "installing",
        &[
            ("environment-modules", Sign::Program("modulecmd")),
            ("git", Sign::Program("git")),
            python::VENV,
        ],
    ),
    ("mpi4py", &[python::PIP]),
    (
        "prebuilt",
        &[
            ("netpipe-mpich2", Sign::Program("NPmpich2")),
            packages::SCALAPACK,
            python::PIP,
        ],
    ),
    (
        "rdma",
        &[
            ("qemu-system-x86", Sign::Program("qemu-system-x86_64")),
            (
                "busybox-static",
                Sign::File("/usr/share/doc/busybox-static"),
            ),
            ("cpio", Sign::Program("cpio")),
            ("kmod", Sign::Program("depmod")),
            ("iproute2", Sign::Program("rdma")),
            (
                "ibverbs-providers",
                Sign::File("/etc/libibverbs.d/rxe.driver"),
            ),
        ],
    ),
    (
        "tracing",
        &[
            ("otf2-tools", Sign::Program("otf2-print")),
            (
                "python3-otf2",
                Sign::File("/usr/lib/python3/dist-packages/otf2"),
            ),
            // Debian's python3-otf2 imports this, and does not depend on it.
            (
                "python3-six",
                Sign::File("/usr/lib/python3/dist-packages/six.py"),
            ),
            ("chromium", Sign::Program("chromium")),
        ],
    ),
];

pub fn run(options: &Options) -> Result<()> {
    packages::ensure(packages::BUILD)?;
    for (_, needs) in packages::FABRICS {
        packages::ensure(needs)?;
    }
    let mut skipped = Skipped(Vec::new());

    workspace::run(cargo().args(["fmt", "--all", "--check"]))?;
    if !options.quick {
        let everything = ["--workspace", "--all-targets", "--all-features"];
        workspace::run(
            cargo()
                .arg("clippy")
                .args(everything)
                .args(["--", "-D", "warnings"]),
        )?;
        if skipped.can_run("shellcheck", packages::ensure(LINTERS))? {
            workspace::run(command("shellcheck").args(shell_scripts()?))?;
        }
        if skipped.can_run("Python's linters", packages::ensure(&[python::VENV]))? {
            python::lint()?;
        }
    }

    let mut tests = cargo();
    tests.args([
        "test",
        "--workspace",
        "--all-features",
        "--no-fail-fast",
        "--",
    ]);
    for (module, _) in TIERS {
        if options.quick || !skipped.can_run(module, prepare(module))? {
            tests.args(["--skip", &format!("{module}::")]);
        }
    }
    workspace::run(tests.env("TEST_MPI_PREFIX", install::for_development()?))?;
    demo::run()?;

    for note in &skipped.0 {
        eprintln!("SKIPPED {note}");
    }
    match options.quick {
        true => eprintln!("The quick checks passed. `cargo xtask test` runs the rest too."),
        false => eprintln!("All checks that could run here passed."),
    }
    Ok(())
}

/// Installs what one of [`TIERS`] needs.
pub fn prepare(tier: &str) -> Result<()> {
    // Checked first, so that no daemons are installed for a user who cannot run them.
    let is_root = rustix::process::geteuid().is_root();
    ensure!(tier != "cluster" || is_root, "it needs root");
    let mut rows = TIERS.iter().filter(|(name, _)| *name == tier);
    rows.try_for_each(|(_, packages)| packages::ensure(packages))
}

/// The tiers that could not run here, and why.
struct Skipped(Vec<String>);

impl Skipped {
    /// Whether a tier can run. With CI=true it is an error if not.
    fn can_run(&mut self, tier: &str, readiness: Result<()>) -> Result<bool> {
        let Err(reason) = readiness else {
            return Ok(true);
        };
        if std::env::var_os("CI").is_some_and(|value| value == "true") {
            bail!("the tier {tier} cannot run: {reason:#}");
        }
        self.0.push(format!("{tier}: {reason:#}"));
        Ok(false)
    }
}

fn shell_scripts() -> Result<Vec<PathBuf>> {
    let is_script = |file: &PathBuf| {
        let text = fs::read_to_string(file).unwrap_or_default();
        let first_line = text.lines().next().unwrap_or_default();
        first_line.starts_with("#!") && first_line.ends_with("sh")
    };
    let mut files = Vec::new();
    for folder in [".ci", "ci", "benches", "examples", "tests"] {
        files.extend(files_under(&workspace::root().join(folder))?);
    }
    Ok(files.into_iter().filter(is_script).collect())
}
