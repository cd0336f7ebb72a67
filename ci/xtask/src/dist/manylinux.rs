//! The platform tag that says which glibc a folder of programs and libraries needs (PEP 600).

use std::collections::BTreeSet;
use std::env::consts::ARCH;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::is_on_every_system;
use crate::workspace::files_under;

/// Rust's standard library needs glibc 2.17.
const OLDEST_MINOR: u32 = 17;
/// Packed relocations have a version of their own, which came with glibc 2.36.
const PACKED_RELOCATIONS: (&str, u32) = ("GLIBC_ABI_DT_RELR", 36);

/// Fails if a file needs a library that is neither in `folder` nor on every system.
pub fn tag(folder: &Path) -> Result<String> {
    let (files, mut minor) = (files_under(folder)?, OLDEST_MINOR);
    let own: BTreeSet<_> = files.iter().filter_map(|file| file.file_name()).collect();
    for file in files.iter().filter(|file| is_elf(file)) {
        let headers = headers(file)?;
        for library in needed_libraries(&headers) {
            let is_own = (Path::new(library).file_name()).is_some_and(|name| own.contains(name));
            ensure!(
                is_own || is_on_every_system(library),
                "{} needs {library}, which a manylinux wheel cannot count on",
                file.display()
            );
        }
        minor = glibc_minors(&headers).fold(minor, u32::max);
    }
    Ok(format!("manylinux_2_{minor}_{ARCH}"))
}

fn is_elf(file: &Path) -> bool {
    let mut magic = [0; 4];
    let read = File::open(file).and_then(|mut file| file.read_exact(&mut magic));
    read.is_ok() && magic == *b"\x7fELF"
}

fn headers(file: &Path) -> Result<String> {
    let output = Command::new("objdump").arg("-p").arg(file).output();
    let output = output.context("cannot run objdump: install binutils")?;
    ensure!(
        output.status.success(),
        "objdump cannot read {}",
        file.display()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn needed_libraries(headers: &str) -> impl Iterator<Item = &str> {
    let lines = headers.lines().map(str::trim);
    lines.filter_map(|line| Some(line.strip_prefix("NEEDED")?.trim()))
}

/// The `N` of each symbol version `GLIBC_2.N`.
fn glibc_minors(headers: &str) -> impl Iterator<Item = u32> {
    headers.split_whitespace().filter_map(|word| match word {
        _ if word == PACKED_RELOCATIONS.0 => Some(PACKED_RELOCATIONS.1),
        _ => word
            .strip_prefix("GLIBC_2.")?
            .split('.')
            .next()?
            .parse()
            .ok(),
    })
}
