//! The wheel, which lays the installation over a Python environment's prefix.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{VERSION, manylinux};
use crate::packages::{self, Sign};
use crate::workspace::{self, files_under};

/// Takes `tree` apart, and returns the wheel's path.
pub fn pack(tree: &Path, scratch: &Path, out: &Path) -> Result<PathBuf> {
    packages::ensure(&[("python3", Sign::Program("python3"))])?;
    let name = format!("weft_mpi-{VERSION}");
    let (data, info) = (format!("{name}.data"), format!("{name}.dist-info"));
    let root = scratch.join("wheel");
    let prefix = root.join(&data).join("data");
    fs::create_dir_all(root.join(&data))?;
    fs::create_dir_all(root.join(&info))?;
    fs::rename(tree, &prefix)?;

    replace_links(&prefix, scratch)?;
    // Where mpi4py looks, when no mpiexec has set the process up.
    forward(
        &prefix.join("lib/libmpi.so.12"),
        "mpich/libmpi.so.12",
        scratch,
    )?;

    let tag = format!("py3-none-{}", manylinux::tag(&prefix)?);
    let metadata = format!(
        "Metadata-Version: 2.1\nName: weft-mpi\nVersion: {VERSION}\n\
         Summary: An MPI 5.0 runtime: mpiexec, the compiler wrappers and libraries for mpi4py\n"
    );
    fs::write(root.join(&info).join("METADATA"), metadata)?;
    let wheel =
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n");
    fs::write(root.join(&info).join("WHEEL"), wheel)?;
    fs::write(
        root.join(&info).join("RECORD"),
        record(&root)? + &info + "/RECORD,,\n",
    )?;

    let wheel = out.join(format!("{name}-{tag}.whl"));
    let mut zip = Command::new("python3");
    zip.args(["-m", "zipfile", "--create"]).arg(&wheel);
    workspace::run(zip.args([data, info]).current_dir(root))?;
    Ok(wheel)
}

/// A wheel holds no links, and a copy of a library could put two MPIs in one process.
fn replace_links(prefix: &Path, scratch: &Path) -> Result<()> {
    let mut files = files_under(prefix)?;
    files.retain(|file| file.is_symlink());
    for link in files {
        let target = fs::read_link(&link)?;
        let target = target.to_str().context("a link is not text")?;
        fs::remove_file(&link)?;
        if link.extension().is_some_and(|extension| extension == "so") {
            // Only the linker uses these names.
            fs::write(&link, format!("INPUT({target})\n"))?;
        } else if target.contains(".so.") {
            forward(&link, target, scratch)?;
        } else {
            fs::copy(link.with_file_name(target), &link)?;
        }
    }
    Ok(())
}

/// Makes `file` an empty library that needs the one at `target`, a path from its own folder.
fn forward(file: &Path, target: &str, scratch: &Path) -> Result<()> {
    let empty_library = |file: &Path| {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-nostdlib", "-o"]).arg(file);
        cc.args(["-x", "c", "/dev/null", "-x", "none"]);
        cc
    };
    // The linker records a library's soname, so a stand-in with the path for a soname does it.
    let stand_in = scratch.join("stand-in.so");
    workspace::run(empty_library(&stand_in).arg(format!("-Wl,-soname,$ORIGIN/{target}")))?;
    workspace::run(empty_library(file).arg("-Wl,--no-as-needed").arg(stand_in))
}

fn record(root: &Path) -> Result<String> {
    let mut lines = String::new();
    for file in files_under(root)? {
        let contents = fs::read(&file)?;
        let hash = BASE64_URL_SAFE_NO_PAD.encode(hmac_sha256::Hash::hash(&contents));
        let name = file.strip_prefix(root)?.display();
        writeln!(lines, "{name},sha256={hash},{}", contents.len())?;
    }
    Ok(lines)
}
