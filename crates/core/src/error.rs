//! Errors: one of the standard's classes (MPI 5.0, 10.4) and a message that names the cause.

use std::fmt;

/// The result of an MPI operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The standard's error classes. `ErrorClass::RmaRange` is `MPI_ERR_RMA_RANGE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum ErrorClass {
    Buffer, Count, Type, Tag, Comm, Rank, Request, Root, Group, Op, Topology, Dims, Arg, Unknown,
    Truncate, Other, Intern, Pending, InStatus, Access, Amode, Assert, BadFile, Base, Conversion,
    Disp, DupDatarep, FileExists, FileInUse, File, InfoKey, InfoNokey, InfoValue, Info, Io, Keyval,
    Locktype, Name, NoMem, NotSame, NoSpace, NoSuchFile, Port, Quota, ReadOnly, RmaAttach,
    RmaConflict, RmaRange, RmaShared, RmaSync, Service, Size, Spawn, UnsupportedDatarep,
    UnsupportedOperation, Win, RmaFlavor, ProcAborted, ValueTooLarge, Session, Errhandler, Abi,
}

/// A failed operation. One word wide, so that `Result<()>` travels in a register.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorClass, String)>);

impl Error {
    /// The front end adds the call and the rank; `message` names the argument and its value.
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new((class, message.to_string())))
    }

    pub fn class(&self) -> ErrorClass {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl From<weft_datatype::Error> for Error {
    #[cold]
    fn from(error: weft_datatype::Error) -> Self {
        use weft_datatype::ErrorKind;
        let class = match error.kind() {
            ErrorKind::Arg => ErrorClass::Arg,
            ErrorKind::Count => ErrorClass::Count,
            ErrorKind::Op => ErrorClass::Op,
            ErrorKind::Truncate => ErrorClass::Truncate,
            ErrorKind::Type => ErrorClass::Type,
        };
        Self::new(class, error)
    }
}

/// Builds an [`Error`]: `error!(Rank, "dest = {dest} is not below {size}")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($message)+))
    };
}
