//! The compiler wrappers: run a compiler with the flags for Weft, or tell a build system of them.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use weft_bootstrap::variables;
use weft_launcher::Prefix;

pub struct Language {
    wrapper: &'static str,
    compiler: &'static str,
    /// The variable and the option that name another compiler.
    variable: &'static str,
    option: &'static str,
    libraries: &'static [&'static str],
}

pub const C: Language = Language {
    wrapper: "mpicc",
    compiler: "cc",
    variable: variables::CC,
    option: "-cc=",
    libraries: &["mpi_abi"],
};

pub const CXX: Language = Language {
    wrapper: "mpicxx",
    compiler: "c++",
    variable: variables::CXX,
    option: "-cxx=",
    libraries: C.libraries,
};

pub const FORTRAN: Language = Language {
    wrapper: "mpifort",
    compiler: "gfortran",
    variable: variables::FC,
    option: "-fc=",
    libraries: &["mpifort_abi", "mpi_abi"],
};

pub const LANGUAGES: &[Language] = &[C, CXX, FORTRAN];

impl Language {
    /// The wrapper's own options, for its manual page. The compiler parses the command line.
    pub fn command(&self) -> clap::Command {
        let Self {
            wrapper,
            compiler,
            variable,
            option,
            ..
        } = self;
        let [_, mpich, open_mpi] = self.variables();
        clap::Command::new(wrapper)
            .about(format!("Runs {compiler} with the flags for Weft"))
            .override_usage(format!("{wrapper} [{option}COMMAND] [-show] ARGUMENTS..."))
            .long_about(format!(
                "All arguments go to {compiler}, with the flags that compile and link for Weft.\n\n\
                 {option}COMMAND names another compiler, as does the first that is set of \
                 {variable}, {mpich} and {open_mpi}.\n\n\
                 -show prints the command instead of running it. --showme:compile and \
                 --showme:link print only the flags."
            ))
            .disable_help_flag(true)
    }

    /// Build scripts that were written for MPICH or Open MPI set those MPIs' variables.
    fn variables(&self) -> [String; 3] {
        ["WEFT", "MPICH", "OMPI"].map(|mpi| self.variable.replace("WEFT", mpi))
    }

    pub fn wrap(&self) -> ExitCode {
        let Err(error) = self.run(std::env::args_os().skip(1).collect()) else {
            return ExitCode::SUCCESS;
        };
        eprintln!("{}: {error:#}", self.wrapper);
        ExitCode::FAILURE
    }

    fn run(&self, mut arguments: Vec<OsString>) -> Result<()> {
        let prefix = Prefix::of_this_program()?;
        let (include, lib) = (prefix.join("include"), prefix.join("lib"));
        let compile = vec![flag("-I", &include)];
        let link = link_flags(&lib, self.libraries);
        let compiler = self.take_compiler(&mut arguments)?;
        let query = take_query(&mut arguments);
        let only_shows = query.is_some() && arguments.is_empty();
        let links = only_shows || links(&arguments);
        let command = |link: &[OsString]| [&compiler, &compile, &arguments, link].concat();
        let whole_command = command(if links { &link } else { &[] });

        // The spellings of MPICH and of Open MPI, which CMake, meson and rsmpi try in turn.
        let answer = match query.as_deref() {
            None => {
                let error = Command::new(&compiler[0]).args(&whole_command[1..]).exec();
                return Err(error).context(format!(
                    "cannot run the compiler {:?} ({} names another)",
                    compiler[0], self.variable
                ));
            }
            Some("show" | "showme") => whole_command,
            Some("compile-info") => command(&[]),
            Some("link-info") => command(&link),
            Some("showme:command") => compiler,
            Some("showme:compile" | "show-compile-info") => compile,
            Some("showme:link" | "show-link-info") => link,
            Some("showme:incdirs") => vec![include.into()],
            Some("showme:libdirs") => vec![lib.into()],
            Some("showme:libs") => self.libraries.iter().map(Into::into).collect(),
            Some("showme:version") => vec!["Weft".into(), env!("CARGO_PKG_VERSION").into()],
            Some(other) => bail!("unknown query -{other}"),
        };
        let words: Vec<_> = answer.iter().map(quote).collect();
        Ok(writeln!(io::stdout(), "{}", words.join(" "))?)
    }

    /// The compiler's command, which may have several words, as in `ccache gcc`.
    fn take_compiler(&self, arguments: &mut Vec<OsString>) -> Result<Vec<OsString>> {
        let value = |word: &OsString| Some(word.to_str()?.strip_prefix(self.option)?.to_owned());
        let given = arguments.iter().rev().find_map(value);
        arguments.retain(|word| value(word).is_none());
        let names = self.variables();
        let set = names.iter().filter_map(|name| std::env::var(name).ok());
        let mut commands = given.into_iter().chain(set);
        let command = commands.find(|command| !command.trim().is_empty());
        let command = command.as_deref().unwrap_or(self.compiler);
        let words = shlex::split(command).filter(|words| !words.is_empty());
        let words = words.with_context(|| format!("{command:?} is not a command"))?;
        Ok(words.into_iter().map(Into::into).collect())
    }
}

/// Removes the option that asks for flags instead of a compilation, and normalizes its name.
fn take_query(arguments: &mut Vec<OsString>) -> Option<String> {
    let query = |word: &OsString| {
        let name = word.to_str()?.strip_prefix('-')?;
        let name = name.trim_start_matches('-').replace('_', "-");
        let info = name.strip_prefix("show-").unwrap_or(&name);
        let known = matches!(info, "show" | "compile-info" | "link-info");
        (known || name.starts_with("showme")).then_some(name)
    };
    let index = arguments.iter().position(|word| query(word).is_some())?;
    query(&arguments.remove(index))
}

/// Whether the compiler will run the linker. It would take a library for an input otherwise.
fn links(arguments: &[OsString]) -> bool {
    const STOPS: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
    let is_input = |word: &OsString| {
        let word = word.as_encoded_bytes();
        word == b"-" || !word.starts_with(b"-") || word.starts_with(b"-l")
    };
    let stops = |word: &OsString| STOPS.iter().any(|stop| word == stop);
    arguments.iter().any(is_input) && !arguments.iter().any(stops)
}

fn link_flags(lib: &Path, libraries: &[&str]) -> Vec<OsString> {
    // -Wl, is what build systems understand best, but it splits its value at commas.
    let run_path = match lib.as_os_str().as_encoded_bytes().contains(&b',') {
        false => vec!["-Wl,-rpath".into(), flag("-Wl,", lib)],
        true => vec![
            "-Xlinker".into(),
            "-rpath".into(),
            "-Xlinker".into(),
            lib.into(),
        ],
    };
    let libraries = libraries.iter().map(|name| flag("-l", name.as_ref()));
    [vec![flag("-L", lib)], run_path, libraries.collect()].concat()
}

fn flag(option: &str, value: &Path) -> OsString {
    [option.as_ref(), value.as_os_str()].into_iter().collect()
}

/// Quotes a word for a shell in the one way that CMake parses too: `-I"/a folder"`.
fn quote(word: &OsString) -> String {
    let word = word.to_string_lossy();
    let is_plain = |c: char| c.is_alphanumeric() || "+,-./:=@_%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let option = ["-I", "-L", "-Wl,"]
        .into_iter()
        .find(|o| word.starts_with(o));
    let (option, value) = word.split_at(option.map_or(0, str::len));
    let escape = |text: String, special| text.replace(special, &format!("\\{special}"));
    let value = ['\\', '"', '$', '`'].into_iter().fold(value.into(), escape);
    format!("{option}\"{value}\"")
}
