//! Weft and its peers: where each is installed, how to build for it, and its best settings.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::groups::{Group, Link, Timed};
use super::prebuilt::{self, Program};
use crate::workspace;

/// One way of running one MPI.
struct Recipe {
    name: &'static str,
    /// The conda-forge package, whose name is also its folder among the peers.
    package: &'static str,
    version: &'static str,
    flags: &'static str,
    /// Added for each kind of link. None if the recipe has no use for that one.
    node_flags: Option<&'static str>,
    tcp_flags: Option<&'static str>,
    ucx_flags: Option<&'static str>,
    ofi_flags: Option<&'static str>,
    /// Added when each rank has a core, and when it has not.
    roomy_flags: &'static str,
    /// None if it never yields its core, and so takes a time slice for each step.
    crowded_flags: Option<&'static str>,
}

const OPEN_MPI: Recipe = Recipe {
    name: "Open MPI",
    package: "openmpi",
    version: "5.0.11",
    flags: "--allow-run-as-root",
    node_flags: Some(""),
    tcp_flags: Some("--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo"),
    ucx_flags: None,
    // With the provider `tcp` alone, its endpoint fails to open.
    ofi_flags: Some("--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp;ofi_rxm"),
    roomy_flags: "--bind-to core",
    crowded_flags: Some("--oversubscribe --bind-to none --mca mpi_yield_when_idle 1"),
};

const MPICH_OFI: &str =
    "-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp";
const MPICH_UCX: &str =
    "-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ucx -genv UCX_TLS tcp,self";

const MPICH: Recipe = Recipe {
    name: "MPICH",
    package: "mpich",
    version: "5.0.2",
    flags: "",
    node_flags: Some(""),
    tcp_flags: Some(MPICH_OFI),
    ucx_flags: None,
    ofi_flags: Some(MPICH_OFI),
    roomy_flags: "-bind-to core",
    crowded_flags: None,
};

const INTEL: Recipe = Recipe {
    name: "Intel MPI",
    package: "impi_rt",
    version: "2021.17.0",
    flags: "",
    node_flags: Some("-genv I_MPI_FABRICS shm"),
    tcp_flags: Some("-genv I_MPI_FABRICS ofi -genv FI_PROVIDER tcp"),
    ucx_flags: None,
    ofi_flags: None,
    roomy_flags: "",
    crowded_flags: Some(""),
};

const PEERS: &[Recipe] = &[
    OPEN_MPI,
    Recipe {
        name: "Open MPI + UCX",
        flags: "--allow-run-as-root --mca pml ucx --mca osc ucx \
                --mca pml_ucx_tls any --mca pml_ucx_devices any",
        tcp_flags: Some("-x UCX_TLS=tcp,self"),
        ucx_flags: Some("-x UCX_TLS=tcp,self"),
        ofi_flags: None,
        ..OPEN_MPI
    },
    MPICH,
    Recipe {
        name: "MPICH + UCX",
        node_flags: None,
        tcp_flags: Some(MPICH_UCX),
        ucx_flags: Some(MPICH_UCX),
        ofi_flags: None,
        ..MPICH
    },
    INTEL,
    Recipe {
        name: "MVAPICH",
        package: "mvapich",
        version: "4.1",
        tcp_flags: None,
        ofi_flags: None,
        ..MPICH
    },
];

/// Weft gets its defaults.
const WEFT: Recipe = Recipe {
    name: "Weft",
    package: "weft",
    version: "",
    flags: "",
    node_flags: Some(""),
    tcp_flags: Some("-x WEFT_TRANSPORTS=tcp"),
    ucx_flags: Some("-x WEFT_TRANSPORTS=ucx -x UCX_TLS=tcp,self"),
    ofi_flags: Some("-x WEFT_TRANSPORTS=ofi -x FI_PROVIDER=tcp"),
    roomy_flags: "",
    crowded_flags: Some(""),
};

/// Installs into `folder` the peers that it lacks.
pub fn install_peers(folder: &Path) -> Result<()> {
    for recipe in PEERS {
        let package = format!("{}={}", recipe.package, recipe.version);
        install_from_conda(&folder.join(recipe.package), &[&package])?;
    }
    Ok(())
}

/// Installs `packages` and an MPI at `prefix`, unless that has one.
pub fn install_from_conda(prefix: &Path, packages: &[&str]) -> Result<()> {
    if prefix.join("bin/mpiexec").exists() {
        return Ok(());
    }
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--quiet", "--yes", "--channel", "conda-forge"]);
    workspace::run(micromamba.arg("--prefix").arg(prefix).args(packages))
}

/// An installed MPI with its settings.
pub struct Contender {
    recipe: &'static Recipe,
    prefix: PathBuf,
    /// Where it finds the peers' UCX and libfabric, if they are not its own.
    fabrics: Option<PathBuf>,
}

impl Contender {
    pub fn weft(prefix: PathBuf, peers: &Path) -> Self {
        Self {
            recipe: &WEFT,
            prefix,
            fabrics: Some(peers.join(OPEN_MPI.package).join("lib")),
        }
    }

    /// The peers found in `folder`. Says which are not there.
    pub fn peers(folder: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        for recipe in PEERS {
            let prefix = folder.join(recipe.package);
            if prefix.join("bin/mpiexec").exists() {
                found.push(Self {
                    recipe,
                    prefix,
                    fabrics: None,
                });
            } else {
                let (name, prefix) = (recipe.name, prefix.display());
                eprintln!("Leaving out {name}: it is not in {prefix}. See --install-peers.");
            }
        }
        found
    }

    pub fn name(&self) -> &'static str {
        self.recipe.name
    }

    pub fn takes_part_in(&self, group: &Group) -> bool {
        let needs_to_yield = group.is_crowded() && group.timed != Timed::WholeJob;
        let needs_mpich_abi = matches!(group.timed, Timed::Prebuilt(it) if it != prebuilt::MPI4PY);
        self.flags_for(group.link).is_some()
            && !(needs_mpich_abi && self.recipe.package == OPEN_MPI.package)
            && (!needs_to_yield || self.recipe.crowded_flags.is_some())
    }

    /// None if it does not take part in groups with this link.
    fn flags_for(&self, link: Link) -> Option<&'static str> {
        match link {
            Link::Node => self.recipe.node_flags,
            Link::Tcp => self.recipe.tcp_flags,
            Link::Ucx => self.recipe.ucx_flags,
            Link::Ofi => self.recipe.ofi_flags,
        }
    }

    fn is_intel(&self) -> bool {
        self.recipe.package == INTEL.package
    }

    fn program(&self, group: &Group, built: &Path) -> PathBuf {
        built.join(format!("{}-{}", group.source, self.recipe.package))
    }

    /// Compiles the group's program from `sources` into the folder `built`.
    pub fn build(&self, group: &Group, sources: &Path, built: &Path) -> Result<()> {
        if let Timed::Prebuilt(_) = group.timed {
            return Ok(());
        }
        if let Timed::RustAgainst(_) = group.timed {
            let build = ["rustc", "--release", "--package", "weft-benches"];
            // As the C programs are built, so that their loops over the data are alike.
            workspace::run(
                workspace::cargo()
                    .args(build)
                    .args(["--", "-Ctarget-cpu=native"]),
            )?;
            let program = workspace::target()?.join("release/rust-rows");
            return Ok(std::fs::copy(program, self.program(group, built)).map(drop)?);
        }
        let mut compiler = if self.is_intel() {
            // Intel's package has neither a wrapper nor a header, but it shares MPICH's ABI.
            let mut compiler = Command::new("cc");
            let mpich = self.prefix.with_file_name(MPICH.package);
            compiler.arg("-I").arg(mpich.join("include"));
            compiler
        } else {
            Command::new(self.prefix.join("bin/mpicc"))
        };
        compiler
            .envs([("MPICH_CC", "cc"), ("OMPI_CC", "cc")])
            // gcc takes MPI_STATUSES_IGNORE, which is not null in MPICH's ABI, for an empty array.
            .args(["-O3", "-march=native", "-Wall", "-Wno-stringop-overflow"])
            .arg("-o")
            .arg(self.program(group, built))
            .arg(sources.join(group.source).with_extension("c"));
        if group.timed != Timed::WholeJob {
            compiler.arg(sources.join("harness.c")).arg("-lm");
        }
        let libraries = self.prefix.join("lib");
        compiler.arg(format!("-Wl,-rpath,{}", libraries.display()));
        if self.is_intel() {
            compiler.arg(libraries.join("libmpi.so.12"));
        }
        workspace::run(&mut compiler)
    }

    /// The command that runs the group's program, and ends it after `seconds`.
    pub fn job(&self, group: &Group, built: &Path, seconds: u32) -> Command {
        let mut job = self.launcher(group, built, seconds);
        job.arg(self.program(group, built));
        job
    }

    /// [`Self::job`] for a program that names another MPI. Weft's launcher sees to that itself.
    pub fn prebuilt_job(
        &self,
        group: &Group,
        (program, peers): (&Program, &Path),
        built: &Path,
        seconds: u32,
    ) -> Command {
        let mut job = self.launcher(group, built, seconds);
        job.args(["env", "OMP_NUM_THREADS=1"]);
        if self.recipe.package != WEFT.package {
            let library = self.prefix.join("lib/libmpi.so").display().to_string();
            let mut preloaded = format!("LD_PRELOAD={library}");
            if self.recipe.package != OPEN_MPI.package {
                preloaded += &format!(":{}", self.prefix.join("lib/libmpifort.so").display());
            }
            job.args([preloaded, format!("MPI4PY_LIBMPI={library}")]);
        }
        job.args(program.words(peers));
        job
    }

    fn launcher(&self, group: &Group, built: &Path, seconds: u32) -> Command {
        let placement = if group.is_crowded() {
            self.recipe.crowded_flags.unwrap_or_default()
        } else {
            self.recipe.roomy_flags
        };
        let mut job = Command::new("timeout");
        job.args(["--foreground", "--kill-after=5", &seconds.to_string()])
            .arg(self.prefix.join("bin/mpiexec"))
            .args(self.recipe.flags.split_whitespace())
            .args(
                self.flags_for(group.link)
                    .unwrap_or_default()
                    .split_whitespace(),
            )
            .args(placement.split_whitespace());
        if let (Link::Ucx | Link::Ofi, Some(folder)) = (group.link, &self.fabrics)
            && group.timed != Timed::AgainstLibrary
        {
            job.args(["-x", &format!("LD_LIBRARY_PATH={}", folder.display())]);
        }
        job.args(["-n", &group.ranks.to_string()])
            .current_dir(built);
        if self.is_intel() {
            job.env("I_MPI_ROOT", &self.prefix);
        }
        job
    }
}
