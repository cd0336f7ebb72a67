//! The file of `mpiexec -configfile` (MPI 5.0, 11.5).

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_BYTES: u64 = 16 << 20;

/// The words of each line that has any. Quotes, comments and continued lines are a shell's.
pub fn read(file: &Path) -> Result<Vec<Vec<OsString>>> {
    let read = || {
        let mut text = String::new();
        (File::open(file)?.take(MAX_BYTES + 1)).read_to_string(&mut text)?;
        ensure!(
            text.len() as u64 <= MAX_BYTES,
            "it is longer than {MAX_BYTES} bytes"
        );
        parse(&text)
    };
    read().with_context(|| format!("cannot use the configuration file {}", file.display()))
}

fn parse(text: &str) -> Result<Vec<Vec<OsString>>> {
    let text = text.replace("\r\n", "\n").replace("\\\n", "");
    let mut lines = Vec::new();
    for line in text.lines() {
        let words = shlex::split(line).with_context(|| format!("{line:?} ends in a quote"))?;
        if !words.is_empty() {
            lines.push(words.into_iter().map(Into::into).collect());
        }
    }
    ensure!(!lines.is_empty(), "it names no program");
    Ok(lines)
}
