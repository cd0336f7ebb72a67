//! The file of `mpiexec -configfile` (MPI 5.0, 11.5).

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::text_file;

const MAX_BYTES: u64 = 16 << 20;

/// The words of each line that has any. Quotes, comments and continued lines are a shell's.
pub fn read(file: &Path) -> Result<Vec<Vec<OsString>>> {
    let lines = text_file::read(file, MAX_BYTES).and_then(|text| parse(&text));
    lines.with_context(|| format!("cannot use the configuration file {}", file.display()))
}

fn parse(text: &[u8]) -> Result<Vec<Vec<OsString>>> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    // The empty part ends a last line that is continued.
    for part in text.split(|&byte| byte == b'\n').chain([&[][..]]) {
        line.extend_from_slice(part);
        if line
            .pop_if(|last| *last == b'\\' && !part.is_empty())
            .is_some()
        {
            continue;
        }
        let unfinished = || format!("{:?} ends in a quote", String::from_utf8_lossy(&line));
        let words = shlex::bytes::split(&line).with_context(unfinished)?;
        if !words.is_empty() {
            lines.push(words.into_iter().map(OsString::from_vec).collect());
        }
        line.clear();
    }
    ensure!(!lines.is_empty(), "it names no program");
    Ok(lines)
}
