//! Files that users write, read alike whichever editor or system saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

/// The text, with no byte order mark and with `\n` as its only line end.
pub fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let len = (File::open(path)?.take(max_bytes + 1)).read_to_end(&mut bytes)?;
    ensure!(
        len as u64 <= max_bytes,
        "it is longer than {max_bytes} bytes"
    );
    normalize(&bytes)
}

pub fn normalize(bytes: &[u8]) -> Result<Vec<u8>> {
    ensure!(
        !bytes.contains(&0),
        "it is not plain text; save it as UTF-8"
    );
    let mut text = Vec::from(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    let mut previous = 0;
    text.retain_mut(|byte| {
        let ends_a_pair = (std::mem::replace(&mut previous, *byte), *byte) == (b'\r', b'\n');
        if *byte == b'\r' {
            *byte = b'\n';
        }
        !ends_a_pair
    });
    Ok(text)
}
