//! The standard's error classes (MPI 5.0, 10.4).

use weft_core::ErrorClass::{self, *};

use crate::constants::*;

/// Each class with its constant and its meaning.
#[rustfmt::skip]
pub static CLASSES: &[(ErrorClass, &Constant, &str)] = &[
    (Buffer, MPI_ERR_BUFFER, "invalid buffer"),
    (Count, MPI_ERR_COUNT, "invalid count"),
    (Type, MPI_ERR_TYPE, "invalid datatype"),
    (Tag, MPI_ERR_TAG, "invalid tag"),
    (Comm, MPI_ERR_COMM, "invalid communicator"),
    (Rank, MPI_ERR_RANK, "invalid rank"),
    (Request, MPI_ERR_REQUEST, "invalid request"),
    (Root, MPI_ERR_ROOT, "invalid root"),
    (Group, MPI_ERR_GROUP, "invalid group"),
    (Op, MPI_ERR_OP, "invalid operation"),
    (Topology, MPI_ERR_TOPOLOGY, "invalid topology"),
    (Dims, MPI_ERR_DIMS, "invalid dimensions"),
    (Arg, MPI_ERR_ARG, "invalid argument"),
    (Unknown, MPI_ERR_UNKNOWN, "unknown error"),
    (Truncate, MPI_ERR_TRUNCATE, "message truncated"),
    (Other, MPI_ERR_OTHER, "error of no other class"),
    (Intern, MPI_ERR_INTERN, "internal error"),
    (Pending, MPI_ERR_PENDING, "request still pending"),
    (InStatus, MPI_ERR_IN_STATUS, "the error is in a status"),
    (Access, MPI_ERR_ACCESS, "access refused"),
    (Amode, MPI_ERR_AMODE, "invalid file access mode"),
    (Assert, MPI_ERR_ASSERT, "invalid assertion"),
    (BadFile, MPI_ERR_BAD_FILE, "invalid file name"),
    (Base, MPI_ERR_BASE, "invalid base address"),
    (Conversion, MPI_ERR_CONVERSION, "data conversion failed"),
    (Disp, MPI_ERR_DISP, "invalid displacement"),
    (DupDatarep, MPI_ERR_DUP_DATAREP, "representation already defined"),
    (FileExists, MPI_ERR_FILE_EXISTS, "the file exists"),
    (FileInUse, MPI_ERR_FILE_IN_USE, "the file is in use"),
    (File, MPI_ERR_FILE, "invalid file handle"),
    (InfoKey, MPI_ERR_INFO_KEY, "invalid info key"),
    (InfoNokey, MPI_ERR_INFO_NOKEY, "no such info key"),
    (InfoValue, MPI_ERR_INFO_VALUE, "invalid info value"),
    (Info, MPI_ERR_INFO, "invalid info object"),
    (Io, MPI_ERR_IO, "input or output failed"),
    (Keyval, MPI_ERR_KEYVAL, "invalid attribute key"),
    (Locktype, MPI_ERR_LOCKTYPE, "invalid lock type"),
    (Name, MPI_ERR_NAME, "no such service name"),
    (NoMem, MPI_ERR_NO_MEM, "out of memory"),
    (NotSame, MPI_ERR_NOT_SAME, "arguments differ between ranks"),
    (NoSpace, MPI_ERR_NO_SPACE, "out of storage space"),
    (NoSuchFile, MPI_ERR_NO_SUCH_FILE, "no such file"),
    (Port, MPI_ERR_PORT, "invalid port name"),
    (Quota, MPI_ERR_QUOTA, "over the storage quota"),
    (ReadOnly, MPI_ERR_READ_ONLY, "the file is read-only"),
    (RmaAttach, MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    (RmaConflict, MPI_ERR_RMA_CONFLICT, "accesses to a window conflict"),
    (RmaRange, MPI_ERR_RMA_RANGE, "access outside the window"),
    (RmaShared, MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    (RmaSync, MPI_ERR_RMA_SYNC, "wrong window synchronization"),
    (Service, MPI_ERR_SERVICE, "invalid service name"),
    (Size, MPI_ERR_SIZE, "invalid size"),
    (Spawn, MPI_ERR_SPAWN, "processes could not be started"),
    (UnsupportedDatarep, MPI_ERR_UNSUPPORTED_DATAREP, "unsupported representation"),
    (UnsupportedOperation, MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    (Win, MPI_ERR_WIN, "invalid window"),
    (RmaFlavor, MPI_ERR_RMA_FLAVOR, "wrong kind of window"),
    (ProcAborted, MPI_ERR_PROC_ABORTED, "a peer has aborted"),
    (ValueTooLarge, MPI_ERR_VALUE_TOO_LARGE, "value too large"),
    (Session, MPI_ERR_SESSION, "invalid session"),
    (Errhandler, MPI_ERR_ERRHANDLER, "invalid error handler"),
    (Abi, MPI_ERR_ABI, "ABI error"),
];

pub fn constant_of(class: ErrorClass) -> &'static Constant {
    let row = CLASSES.iter().find(|row| row.0 == class);
    row.map_or(MPI_ERR_UNKNOWN, |row| row.1)
}
