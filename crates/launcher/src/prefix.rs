//! The folder that Weft is installed in, found from the running program so that it can be moved.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result};

const VALGRIND: &str = "VALGRIND_OPTS";

pub struct Prefix(PathBuf);

impl Prefix {
    pub fn of_this_program() -> Result<Self> {
        let program = std::env::current_exe().context("cannot find this program's own path")?;
        let prefix = program.ancestors().nth(2);
        Ok(Self(
            prefix
                .context("this program is not in a bin folder")?
                .into(),
        ))
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.0.join(path)
    }

    /// The variables that make a program load Weft, given a way to read their present values.
    ///
    /// MPICH-ABI programs often carry DT_RPATH, which beats every search path, so an audit
    /// library redirects their library names instead.
    pub fn loader_variables(
        &self,
        present: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Vec<(&'static str, OsString)>> {
        let entries = [
            ("LD_AUDIT", self.join("lib/mpich/libweft_audit.so")),
            ("LD_LIBRARY_PATH", self.join("lib")),
        ];
        // A launcher installed without the C libraries serves Rust programs, which need neither.
        let installed = entries.into_iter().filter(|(_, entry)| entry.exists());
        installed
            .map(|(name, entry)| Ok((name, prepend(entry, &present(name).unwrap_or_default())?)))
            .chain(
                self.valgrind_options(present(VALGRIND))
                    .map(|it| Ok((VALGRIND, it))),
            )
            .collect()
    }

    /// Keeps valgrind from reporting what is no fault of the program.
    fn valgrind_options(&self, present: Option<OsString>) -> Option<OsString> {
        let file = Some(self.join("share/weft/valgrind.supp")).filter(|file| file.exists())?;
        // Valgrind splits the variable at every space.
        let file = file
            .to_str()
            .filter(|it| !it.contains(char::is_whitespace))?;
        let (ours, present) = (
            format!("--suppressions={file}"),
            present.unwrap_or_default(),
        );
        let others = present
            .to_str()?
            .split_whitespace()
            .filter(|it| *it != ours);
        Some(Vec::from_iter(others.chain([&*ours])).join(" ").into())
    }
}

/// Puts `entry` at the front of a list separated by colons, once.
pub fn prepend(entry: PathBuf, list: &OsStr) -> Result<OsString> {
    // An empty list has no entries, though an empty entry would mean the working directory.
    let others = std::env::split_paths(list).filter(|other| !list.is_empty() && *other != entry);
    std::env::join_paths(std::iter::once(entry.clone()).chain(others))
        .with_context(|| format!("{} cannot go on a search path", entry.display()))
}
