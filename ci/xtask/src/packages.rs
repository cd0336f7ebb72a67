//! The system packages that building and testing need.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};

use crate::workspace::{run, succeeds};

/// How to tell that a package is there, on any distribution.
pub enum Sign {
    Program(&'static str),
    /// Known to pkg-config.
    Library(&'static str),
    PythonModule(&'static str),
    File(&'static str),
    /// Known to the dynamic loader, by the start of its name.
    SharedObject(&'static str),
}

/// Debian's name for a package, and its sign.
pub type Package = (&'static str, Sign);

pub const BUILD: &[Package] = &[
    ("gcc", Sign::Program("cc")),
    ("pkg-config", Sign::Program("pkg-config")),
    ("libhwloc-dev", Sign::Library("hwloc")),
    ("libudev-dev", Sign::Library("libudev")),
];

/// The transports that are features of the core, and what building each needs.
pub const FABRICS: &[(&str, &[Package])] = &[
    (
        "verbs",
        &[
            ("libibverbs-dev", Sign::Library("libibverbs >= 1.14")),
            LIBCLANG,
        ],
    ),
    (
        "ucx",
        &[("libucx-dev", Sign::Library("ucx >= 1.13")), LIBCLANG],
    ),
    (
        "ofi",
        &[
            ("libfabric-dev", Sign::Library("libfabric >= 1.12")),
            LIBCLANG,
        ],
    ),
];

pub const SCALAPACK: Package = (
    "scalapack-mpi-test",
    Sign::Program("/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests/xdlu"),
);

/// What bindgen reads headers with.
const LIBCLANG: Package = ("libclang-dev", Sign::SharedObject("libclang"));

impl Sign {
    pub fn is_present(&self) -> bool {
        match self {
            Self::Library(name) => succeeds("pkg-config", &["--exists", name]),
            Self::File(path) => Path::new(path).exists(),
            Self::SharedObject(name) => {
                let cache = Command::new("/sbin/ldconfig").arg("-p").output();
                let cache = cache.map(|it| it.stdout).unwrap_or_default();
                let mut files = str::from_utf8(&cache)
                    .unwrap_or_default()
                    .split_whitespace();
                files.any(|file| file.starts_with(name) && !file.contains("-cpp"))
            }
            Self::PythonModule(name) => succeeds("python3", &["-c", &format!("import {name}")]),
            Self::Program(name) => {
                let path = std::env::var_os("PATH").unwrap_or_default();
                let mut folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
                folders.any(|folder| folder.join(name).is_file())
            }
        }
    }
}

pub fn missing(packages: &[Package]) -> Vec<&'static str> {
    let missing = packages.iter().filter(|(_, sign)| !sign.is_present());
    missing.map(|(name, _)| *name).collect()
}

/// Installs the packages that are missing, or fails with the one command that would.
pub fn ensure(packages: &[Package]) -> Result<()> {
    let missing = missing(packages);
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    if !Path::new("/etc/debian_version").exists() {
        bail!("install your system's equivalents of these Debian packages: {names}");
    }
    let is_root = rustix::process::geteuid().is_root();
    if !is_root && !succeeds("sudo", &["--non-interactive", "true"]) {
        bail!("packages are missing. Run: sudo apt-get install --no-install-recommends {names}");
    }

    eprintln!("Installing {names}");
    if missing.contains(&"openssh-server") {
        // Debian starts a server on every interface unless this file exists.
        const SWITCH: &str = "/etc/ssh/sshd_not_to_be_run";
        std::fs::create_dir_all("/etc/ssh")?;
        std::fs::write(
            SWITCH,
            "Weft's tests installed sshd. Remove this file to let it run.\n",
        )?;
        eprintln!("Created {SWITCH}, so that this machine does not start accepting logins");
    }
    let apt_get = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        command
    };
    run(apt_get().arg("update"))?;
    run(apt_get()
        .args(["install", "--no-install-recommends"])
        .args(missing))
}
