//! `cargo xtask dist`: a tarball and a wheel that need only glibc where they are unpacked.

mod manylinux;
mod wheel;

use std::env::consts::ARCH;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{install, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The starts of the names of the libraries that every system has.
const SYSTEM: [&str; 8] = [
    "ld-linux",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libm.",
    "libpthread.",
    "librt.",
    "libutil.",
];

fn is_on_every_system(library: &str) -> bool {
    SYSTEM.iter().any(|start| library.starts_with(start))
}

#[derive(clap::Args)]
pub struct Options {
    /// Where to write them [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Pack this folder, which holds only an installed Weft, instead of building one
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let out = match &options.out {
        Some(folder) => path::absolute(folder)?,
        None => workspace::target()?.join("dist"),
    };
    let scratch = out.join(format!("scratch-{}", std::process::id()));
    fs::create_dir_all(&scratch).with_context(|| format!("cannot write in {}", out.display()))?;
    let packed = pack(options, &scratch, &out);
    fs::remove_dir_all(scratch)?;
    packed
}

fn pack(options: &Options, scratch: &Path, out: &Path) -> Result<()> {
    let name = format!("weft-{VERSION}");
    let tree = scratch.join(&name);
    match &options.prefix {
        Some(prefix) => workspace::run(
            Command::new("cp")
                .arg("-RP")
                .arg(prefix.join("."))
                .arg(&tree),
        )?,
        None => install::run(&tree)?,
    }
    bundle_libraries(&tree)?;

    let tarball = out.join(format!("{name}-linux-{ARCH}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]);
    workspace::run(tar.arg(&tarball).arg(&name).current_dir(scratch))?;
    println!("{}", tarball.display());
    println!("{}", wheel::pack(&tree, scratch, out)?.display());
    Ok(())
}

/// Copies hwloc, and what it needs, to a folder that only Weft's own programs search.
fn bundle_libraries(tree: &Path) -> Result<()> {
    let listed = Command::new("ldd").arg(tree.join("bin/mpiexec")).output();
    let listed = String::from_utf8(listed.context("cannot run ldd")?.stdout)?;
    let (libraries, notices) = (tree.join("lib/weft"), tree.join("share/doc/weft"));
    fs::create_dir_all(&libraries)?;
    fs::create_dir_all(&notices)?;
    for (name, place) in listed
        .lines()
        .filter_map(|line| line.trim().split_once(" => "))
    {
        if is_on_every_system(name) {
            continue;
        }
        let (file, _address) = place.rsplit_once(" (").unwrap_or((place, ""));
        // Through memory, since the file may be that of an earlier bundle in this very place.
        let contents = fs::read(file).with_context(|| format!("cannot read {name}: {file}"))?;
        fs::write(libraries.join(name), contents)?;
        // Debian names a library's package after its soname.
        let package = name.replace(".so.", "");
        let notice = Path::new("/usr/share/doc").join(&package).join("copyright");
        if fs::copy(notice, notices.join(format!("{package}.copyright"))).is_err() {
            eprintln!("The licence of {name} was not found. Add it before you pass these on.");
        }
    }
    Ok(())
}
