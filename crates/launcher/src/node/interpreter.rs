//! The `#!` line of a script. The kernel reports its faults as if the script were missing.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::spawn::NotRunnable;

/// As much as Linux reads of the line.
const LINE_LIMIT: usize = 256;

pub fn check(file: &Path) -> Result<(), NotRunnable> {
    let mut start = [0; LINE_LIMIT];
    // A program may be executable without being readable.
    let len = File::open(file).and_then(|mut file| file.read(&mut start));
    let Some(rest) = start[..len.unwrap_or(0)].strip_prefix(b"#!") else {
        return Ok(());
    };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or(rest);
    let mut words = line.split(|byte| b" \t".contains(byte));
    let name = words.find(|word| !word.is_empty()).unwrap_or_default();
    let interpreter = Path::new(OsStr::from_bytes(name));
    // Others, such as `perl -w`, take a carriage return after their options.
    let is_strict = name.ends_with(b"\r") || name.ends_with(b"sh") || interpreter.ends_with("env");
    if line.ends_with(b"\r") && is_strict {
        return Err(NotRunnable::WindowsLineEnds(file.into()));
    }
    if interpreter.is_absolute() && !interpreter.exists() {
        return Err(NotRunnable::NoInterpreter(file.into(), interpreter.into()));
    }
    Ok(())
}
