//! Finds a program on this host, and says why it cannot be run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Access;

use crate::plan::Program;
use crate::prefix::Prefix;

/// As much as Linux reads of a `#!` line.
const LINE_LIMIT: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum NotRunnable {
    #[error("cannot find the program {0:?}; give its path, or name its folder with -path")]
    Missing(OsString),
    #[error("{0:?} is not an executable file")]
    NotExecutable(PathBuf),
    #[error("the script {0:?} has Windows (CRLF) line ends; convert it with dos2unix")]
    WindowsLineEnds(PathBuf),
    #[error("the script {0:?} needs the interpreter {1:?}, which does not exist")]
    NoInterpreter(PathBuf, PathBuf),
}

impl NotRunnable {
    /// As a shell would exit.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Missing(_) => 127,
            _ => 126,
        }
    }
}

/// A program as it is on this host.
pub struct Located<'a> {
    pub words: &'a [OsString],
    pub file: PathBuf,
    pub directory: Option<PathBuf>,
    pub variables: BTreeMap<OsString, OsString>,
}

impl<'a> Located<'a> {
    pub fn new(program: &'a Program) -> Result<Self> {
        let mut variables = BTreeMap::from_iter(program.variables.iter().cloned());
        let value = |name: &str| {
            let given = variables.get(OsStr::new(name)).cloned();
            given.or_else(|| std::env::var_os(name))
        };
        let directory = program.directory.as_ref().map(Path::new).map(|directory| {
            std::fs::canonicalize(directory.join("."))
                .with_context(|| format!("cannot use {directory:?} as the working directory"))
        });
        let directory = directory.transpose()?;
        let search_paths = [program.search_path.clone(), value("PATH")];
        let folders = search_paths
            .iter()
            .flatten()
            .flat_map(std::env::split_paths);
        let file = find(&program.words[0], folders, directory.as_deref())?;
        check_interpreter(&file)?;
        let loader_variables = Prefix::of_this_program()?.loader_variables(value)?;
        variables.extend(
            loader_variables
                .into_iter()
                .map(|(name, value)| (name.into(), value)),
        );
        Ok(Self {
            words: &program.words,
            file,
            directory,
            variables,
        })
    }
}

/// Looks for a bare name in `folders`, then for any name in the ranks' directory and in ours.
fn find(
    name: &OsStr,
    folders: impl Iterator<Item = PathBuf>,
    directory: Option<&Path>,
) -> Result<PathBuf> {
    let is_bare = !name.as_encoded_bytes().contains(&b'/');
    let folders = folders.filter(|_| is_bare).chain(directory.map(Into::into));
    let mut problem = NotRunnable::Missing(name.into());
    for file in folders
        .chain([PathBuf::new()])
        .map(|folder| folder.join(name))
    {
        if file.is_file() && rustix::fs::access(&file, Access::EXEC_OK).is_ok() {
            return Ok(std::path::absolute(file)?);
        } else if file.exists() {
            problem = NotRunnable::NotExecutable(file);
        }
    }
    Err(problem.into())
}

/// The kernel reports the faults of a `#!` line as if the script were missing.
fn check_interpreter(file: &Path) -> Result<(), NotRunnable> {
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
