//! Starting another job from this one (MPI 5.0, 11.8).

use std::ffi::OsString;

use weft_core::error;

use crate::envelope::check_rank;
use crate::launch::this_program;
use crate::{Comm, InterComm, Result};

/// One of the programs of a job to [spawn](Comm::spawn).
///
/// ```
/// use weft::Program;
///
/// # weft::run(|world| {
/// let solver = Program::new("./solver", 2).args(["--fast"]).options(["--wdir=/"]);
/// let error = world.spawn([solver], 0).unwrap_err();
/// assert!(error.message().contains("solver"), "{error}");
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    ranks: usize,
    options: Vec<OsString>,
    words: Vec<OsString>,
}

impl Program {
    /// `ranks` processes of the program `name`, which is found as mpiexec would find it.
    pub fn new(name: impl Into<OsString>, ranks: usize) -> Self {
        Self {
            ranks,
            options: Vec::new(),
            words: vec![name.into()],
        }
    }

    /// `ranks` more processes of this program, with its arguments.
    pub fn this(ranks: usize) -> Result<Self> {
        Ok(Self::new(this_program()?, ranks).args(std::env::args_os().skip(1)))
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.words.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds options of mpiexec, each as one word, such as `--host=a,b` or `--env=NAME=VALUE`.
    #[must_use]
    pub fn options(mut self, options: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }

    fn checked(self) -> Result<weft_bootstrap::Program> {
        match u32::try_from(self.ranks) {
            Ok(ranks @ 1..) => Ok(weft_bootstrap::Program {
                ranks,
                options: self.options,
                words: self.words,
            }),
            _ => Err(error!(Arg, "a program cannot have {} ranks", self.ranks)),
        }
    }
}

impl Comm {
    /// Starts the root's `programs` as one job, whose ranks find the other end of the result in
    /// [`Environment::parent`](crate::Environment::parent). It needs no mpiexec installed.
    /// Collective (`MPI_Comm_spawn_multiple`).
    ///
    /// ```
    /// # weft::launch(1, |world| {
    /// match &weft::environment()?.parent {
    ///     Some(parent) => parent.send(&(10 * world.rank()), 0, 0)?,
    ///     None => {
    ///         let workers = world.spawn([weft::Program::this(2)?], 0)?;
    ///         for rank in 0..workers.remote_size() {
    ///             assert_eq!(workers.receive_value::<usize>(rank, 0)?.0, 10 * rank);
    ///         }
    ///     }
    /// }
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn spawn(
        &self,
        programs: impl IntoIterator<Item = Program>,
        root: usize,
    ) -> Result<InterComm> {
        let programs = Vec::from_iter(programs);
        self.set_up("spawn", root, |stay, workshop| {
            let root = check_rank("root", root, self.size())?;
            let checked = || match programs.is_empty() {
                true => Err(error!(Arg, "there is no program to spawn")),
                false => programs.into_iter().map(Program::checked).collect(),
            };
            (stay.runtime().spawn(workshop, root, checked)).map(Comm::new)
        })
    }
}
