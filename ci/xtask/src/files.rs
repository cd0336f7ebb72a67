//! Puts files in place by renaming, which leaves running jobs with the ones that they have mapped.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};

/// As [`put`], with the contents of another file.
pub fn copy(from: &Path, file: &Path, mode: u32, aliases: &[&str]) -> Result<()> {
    let contents = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
    put(file, &contents, mode, aliases)
}

/// Writes a file and links to it. What is right already keeps its date, so make rebuilds nothing.
pub fn put(file: &Path, contents: &[u8], mode: u32, aliases: &[&str]) -> Result<()> {
    if fs::read(file).ok().as_deref() != Some(contents) {
        replace(file, |fresh| {
            fs::write(fresh, contents)?;
            fs::set_permissions(fresh, fs::Permissions::from_mode(mode))
        })?;
    }
    let name = Path::new(file.file_name().context("not a file")?);
    for link in aliases.iter().map(|alias| file.with_file_name(alias)) {
        if fs::read_link(&link).ok().as_deref() != Some(name) {
            replace(&link, |fresh| symlink(name, fresh))?;
        }
    }
    Ok(())
}

fn replace(file: &Path, create: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let fresh = file.with_added_extension(std::process::id().to_string());
    fs::create_dir_all(file.with_file_name(""))
        .and_then(|()| create(&fresh))
        .and_then(|()| fs::rename(&fresh, file))
        .with_context(|| format!("cannot write {}", file.display()))
}
