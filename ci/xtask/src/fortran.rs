//! The Fortran part of `cargo xtask install`: the modules, and a library for each ABI.
//!
//! Cargo builds the entry points as an archive. They are linked here, because rustc exports only
//! the names that Rust defines, and these libraries have other names and gfortran's code too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use weft_spec::{Abi, fortran};

use crate::files::{self, put};
use crate::workspace;

const MODULES: [&str; 3] = ["weft_mpi_types.mod", "mpi.mod", "mpi_f08.mod"];

/// `c_pkg_config` is the text of C's file for pkg-config.
pub fn install(prefix: &Path, c_pkg_config: &str) -> Result<()> {
    let target = workspace::target()?;
    let build = Build {
        folder: target.join("fortran"),
        release: target.join("release"),
    };
    let copy = |from: &Path, place: &str, mode, aliases: &[&str]| {
        files::copy(from, &prefix.join(place), mode, aliases)
    };

    // Programs that were built for MPICH need no compiler here.
    let data = build.write("mpich.c", &fortran::mpich_data())?;
    let library = build.link(Abi::Mpich, "libmpifort.so.12", &data, "libmpi.so")?;
    let aliases = ["libmpifort.so", "libmpichfort.so.12"];
    copy(&library, "lib/mpich/libmpifort.so.12", 0o755, &aliases)?;

    let compiler = std::env::var("FC").unwrap_or("gfortran".into());
    let Some(version) = gfortran_version(&compiler) else {
        eprintln!(
            "mpifort and the Fortran modules are left out: `{compiler}` is missing or is not \
             gfortran. FC names another."
        );
        return Ok(());
    };
    let object = build.compile_modules(&compiler, &version)?;
    let name = "libmpifort_abi.so.1";
    let library = build.link(Abi::Standard, name, &object, "libmpi_abi.so")?;
    copy(
        &library,
        &format!("lib/{name}"),
        0o755,
        &["libmpifort_abi.so"],
    )?;
    for module in MODULES {
        let place = format!("include/{module}");
        copy(&build.folder.join(module), &place, 0o644, &[])?;
    }
    let wrapper = build.release.join("mpifort");
    copy(&wrapper, "bin/mpifort", 0o755, &["mpif90", "mpif77"])?;
    let header = fortran::include_file();
    put(
        &prefix.join("include/mpif.h"),
        header.as_bytes(),
        0o644,
        &[],
    )?;
    let flags = c_pkg_config.replace("-lmpi_abi", "-lmpifort_abi -lmpi_abi");
    let pkg_config = prefix.join("lib/pkgconfig/weft-fort.pc");
    put(&pkg_config, flags.as_bytes(), 0o644, &["mpi-fort.pc"])
}

fn gfortran_version(compiler: &str) -> Option<String> {
    let output = Command::new(compiler).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let line = text.lines().next()?;
    line.starts_with("GNU Fortran").then(|| line.to_owned())
}

struct Build {
    folder: PathBuf,
    release: PathBuf,
}

impl Build {
    /// The file keeps its date if it holds this text already.
    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let file = self.folder.join(name);
        put(&file, text.as_bytes(), 0o644, &[])?;
        Ok(file)
    }

    /// Runs a compiler on `inputs` and then `rest`, unless its output is newer than the inputs.
    fn make(&self, tool: &str, output: &str, inputs: &[&Path], rest: &[&str]) -> Result<PathBuf> {
        let output = self.folder.join(output);
        let date = |file: &Path| fs::metadata(file).and_then(|data| data.modified()).ok();
        if inputs.iter().any(|input| date(input) > date(&output)) {
            // An interrupted run must not leave a file that looks up to date.
            let partial = output.with_added_extension("part");
            let mut command = Command::new(tool);
            command.current_dir(&self.folder).args(inputs).args(rest);
            workspace::run(command.arg("-o").arg(&partial))?;
            fs::rename(partial, &output)?;
        }
        Ok(output)
    }

    fn compile_modules(&self, compiler: &str, version: &str) -> Result<PathBuf> {
        // The first line makes another release of the compiler build them again.
        let text = format!("! {version}\n{}", fortran::modules());
        let source = self.write("modules.f90", &text)?;
        let flags = ["-c", "-O2", "-fPIC", "-ffree-line-length-none"];
        self.make(compiler, "modules.o", &[&source], &flags)
    }

    /// `variables` defines the sentinels, and whatever else the ABI's modules hold.
    fn link(&self, abi: Abi, soname: &str, variables: &Path, c_library: &str) -> Result<PathBuf> {
        let script = self.write(&format!("{soname}.ld"), &fortran::linker_script(abi))?;
        let archive = self.release.join("libweft_fortran.a");
        let flags = [
            &format!("-L{}", self.release.display()),
            &format!("-l:{c_library}"),
            "-shared",
            "-fPIC",
            "-pthread",
            "-Wl,--gc-sections,--no-undefined,--strip-debug,-rpath,$ORIGIN",
            // The C library keeps addresses in this one.
            "-Wl,-z,nodelete",
            &format!("-Wl,-soname,{soname}"),
        ];
        self.make("cc", soname, &[&script, variables, &archive], &flags)
    }
}
