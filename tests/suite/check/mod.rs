//! `mpiexec --check`.

mod generator;
mod twins;

use weft_tests::{Job, Program};

use self::generator::{Twins, Verdict};

const PREFIX: &str = "weft check: ";

fn checked(job: Job) -> Job {
    job.launcher_flags(["--check"])
}

/// No correct twin gets a finding, and each wrong one gets its own, with the right lines.
fn tells_apart(twins: &[Twins]) {
    let (source, marks) = generator::source(twins);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("twins.c");
    std::fs::write(&path, &source).unwrap();
    let program = Program::new(path.to_str().unwrap());
    let correct = checked(program.job(3)).run().succeeded();
    assert!(!correct.stderr.contains(PREFIX), "{correct}");

    let mut misses = String::new();
    for (index, (Twins { verdict, body }, lines)) in twins.iter().zip(marks).enumerate() {
        let wrong = checked(program.job(3)).args([index.to_string()]).run();
        let (start, is_error) = match verdict {
            Verdict::Error(class) => (format!("{PREFIX}error: {class}: "), true),
            Verdict::Warning(class) => (format!("{PREFIX}warning: {class}: "), false),
        };
        let names = |finding: &str, line| finding.contains(&format!("(twins.c:{line})"));
        let is_it = |it: &str| it.starts_with(&start) && lines.iter().all(|line| names(it, line));
        if lines.is_empty()
            || !wrong.stderr.lines().any(is_it)
            || wrong.status.success() == is_error
        {
            misses += &format!("expected {start:?} at lines {lines:?} for\n{body}\n{wrong}\n");
        }
    }
    assert!(misses.is_empty(), "{misses}");
}

macro_rules! twin_tests {
    ($($class:ident),*) => {$(
        #[test]
        fn $class() {
            tells_apart(&twins::$class());
        }
    )*};
}

twin_tests!(
    invalid_parameters,
    leaks,
    request_misuse,
    type_mismatches,
    collective_mismatches,
    deadlocks,
    buffers_in_use,
    wildcard_races,
    rma_errors
);
