//! `cargo xtask install`: builds Weft and lays it out in a prefix.
//!
//! Nothing installed holds the prefix's path, so the folder can be moved.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::{copy, put};
use crate::{fortran, packages, workspace};

const CRATES: &[&str] = &[
    "weft-launcher",
    "weft-cli",
    "weft-abi-standard",
    "weft-abi-mpich",
    "weft-abi-cxx",
    "weft-abi-audit",
    "weft-abi-fortran",
];

/// Each file that cargo builds, its place in the prefix, and its other names in that folder.
const BUILT: &[(&str, &str, &[&str])] = &[
    ("mpiexec", "bin/mpiexec", &["mpirun"]),
    ("mpicc", "bin/mpicc", &[]),
    ("mpicxx", "bin/mpicxx", &["mpic++", "mpiCC"]),
    ("weft", "bin/weft", &[]),
    ("libmpi_abi.so", "lib/libmpi_abi.so.1", &["libmpi_abi.so"]),
    (
        "libmpi.so",
        "lib/mpich/libmpi.so.12",
        &["libmpi.so", "libmpich.so.12"],
    ),
    (
        "libmpicxx.so",
        "lib/mpich/libmpicxx.so.12",
        &["libmpichcxx.so.12"],
    ),
    ("libweft_audit.so", "lib/mpich/libweft_audit.so", &[]),
];

const PKG_CONFIG: &str = concat!(
    "prefix=${pcfiledir}/../..
libdir=${prefix}/lib
includedir=${prefix}/include

Name: Weft
Description: MPI 5.0, with the standard ABI
Cflags: -I${includedir}
Libs: -L${libdir} -Wl,-rpath,${libdir} -lmpi_abi
Version: ",
    env!("CARGO_PKG_VERSION"),
    "\n"
);

pub fn run(prefix: &Path) -> Result<()> {
    packages::ensure(packages::BUILD)?;
    let crates = CRATES.iter().flat_map(|name| ["--package", name]);
    let mut build = workspace::cargo();
    build.args(["build", "--release"]).args(crates);
    for (fabric, needs) in packages::FABRICS {
        match packages::missing(needs).join(" ").as_str() {
            "" => {
                eprintln!("Building with the transport {fabric}");
                build.args(["--features", &format!("weft-core/{fabric}")]);
            }
            names => eprintln!("Leaving out the transport {fabric}, which needs {names}"),
        }
    }
    workspace::run(&mut build)?;

    let release = workspace::target()?.join("release");
    for (built, place, aliases) in BUILT {
        copy(&release.join(built), &prefix.join(place), 0o755, aliases)?;
    }
    let module = concat!("share/modulefiles/weft/", env!("CARGO_PKG_VERSION"));
    put(
        &prefix.join(module),
        include_bytes!("modulefile.tcl"),
        0o644,
        &[],
    )?;
    let suppressions = prefix.join("share/weft/valgrind.supp");
    put(&suppressions, include_bytes!("valgrind.supp"), 0o644, &[])?;
    let mut weft = std::process::Command::new(prefix.join("bin/weft"));
    workspace::run(weft.arg("manuals").arg(prefix.join("share")))?;
    let header = weft_spec::header();
    put(&prefix.join("include/mpi.h"), header.as_bytes(), 0o644, &[])?;
    let aliases = ["mpi.pc", "mpi-c.pc", "mpi-cxx.pc"];
    let pkg_config = prefix.join("lib/pkgconfig/weft.pc");
    put(&pkg_config, PKG_CONFIG.as_bytes(), 0o644, &aliases)?;
    fortran::install(prefix, PKG_CONFIG)?;
    eprintln!("Weft is installed in {}", prefix.display());
    Ok(())
}

/// Installs into the target folder, for the other tasks, and returns the prefix.
pub fn for_development() -> Result<PathBuf> {
    let prefix = workspace::target()?.join("prefix");
    run(&prefix)?;
    Ok(prefix)
}
