//! The checkout's folders, and running commands in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

pub fn root() -> &'static Path {
    let manifest_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest_folder
        .ancestors()
        .nth(2)
        .expect("this is ci/xtask")
}

/// Cargo's target folder, wherever that is configured to be: this program is TARGET/debug/xtask.
pub fn target() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let target = program.ancestors().nth(2);
    Ok(target.context("run this as `cargo xtask`")?.into())
}

/// A command that runs in the checkout's root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

pub fn cargo() -> Command {
    let mut cargo = command(env!("CARGO"));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time the user switched between `cargo xtask` and plain `cargo`.
    for (name, _) in std::env::vars_os() {
        let describes_xtask = |prefix| name.to_string_lossy().starts_with(prefix);
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .into_iter()
            .any(describes_xtask)
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Runs a command, which must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let text = Vec::from_iter(words.map(OsStr::to_string_lossy)).join(" ");
    let status = command
        .status()
        .with_context(|| format!("cannot run `{text}`"))?;
    ensure!(status.success(), "`{text}` failed: {status}");
    Ok(())
}

/// Whether a command runs and succeeds. Its output is dropped.
pub fn succeeds(program: impl AsRef<OsStr>, arguments: &[&str]) -> bool {
    let output = command(program).args(arguments).output();
    output.is_ok_and(|output| output.status.success())
}

/// The files and links under `folder`, in order.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries: Result<Vec<_>, _> = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .collect();
    let files = entries?.into_iter().filter(|it| !it.file_type().is_dir());
    Ok(files.map(DirEntry::into_path).collect())
}
