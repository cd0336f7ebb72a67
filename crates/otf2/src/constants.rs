//! The values of OTF2's enumerations, which are part of its file format.

/// A reference to no definition, and the rank or root that stands for none or for all.
pub const UNDEFINED: u32 = u32::MAX;
pub const ROOT_SELF: u32 = UNDEFINED - 1;
pub const ROOT_THIS_GROUP: u32 = UNDEFINED - 2;

macro_rules! enumerations {
    ($($name:ident: $type:ty { $($variant:ident = $value:expr),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub $type);

        impl $name {
            $(pub const $variant: Self = Self($value);)+
        }
    )+};
}

enumerations! {
    Type: u8 { UINT64 = 4, CALLING_CONTEXT = 21 }
    Mapping: u8 { GROUP = 4, COMM = 6, RMA_WIN = 8, CALLING_CONTEXT = 10, IO_FILE = 12, IO_HANDLE = 13 }
    Paradigm: u8 { MPI = 4, SAMPLING = 21 }
    ParadigmClass: u8 { PROCESS = 0 }
    IoParadigmClass: u8 { PARALLEL = 1 }
    Domain: u8 { MACHINE = 0, SHARED_MEMORY = 1, NUMA = 2, SOCKET = 3, CACHE = 4, CORE = 5, PU = 6 }
    LocationGroupType: u8 { PROCESS = 1 }
    LocationType: u8 { CPU_THREAD = 1 }
    GroupType: u8 { COMM_LOCATIONS = 4, COMM_GROUP = 5, COMM_SELF = 6 }
    Role: u8 {
        FUNCTION = 1, BARRIER = 15, ONE_TO_ALL = 23, ALL_TO_ONE = 24, ALL_TO_ALL = 25,
        OTHER_COLLECTIVE = 26, FILE_IO = 27, POINT_TO_POINT = 28, RMA = 29, ALLOCATE = 35,
        DEALLOCATE = 36, FILE_IO_METADATA = 38
    }
    ObjectFlags: u32 { NONE = 0, CREATE_DESTROY_EVENTS = 1 }
    MetricType: u8 { OTHER = 0 }
    MetricMode: u8 { ACCUMULATED_START = 0, ABSOLUTE_POINT = 17 }
    MetricOccurrence: u8 { ASYNCHRONOUS = 2 }
    RecorderKind: u8 { CPU = 2 }
    Base: u8 { DECIMAL = 1 }
    CollectiveOp: u8 {
        BARRIER = 0, BCAST = 1, GATHER = 2, GATHERV = 3, SCATTER = 4, SCATTERV = 5, ALLGATHER = 6,
        ALLGATHERV = 7, ALLTOALL = 8, ALLTOALLV = 9, ALLTOALLW = 10, ALLREDUCE = 11, REDUCE = 12,
        REDUCE_SCATTER = 13, SCAN = 14, EXSCAN = 15, REDUCE_SCATTER_BLOCK = 16, CREATE_HANDLE = 17,
        DESTROY_HANDLE = 18, CREATE_HANDLE_AND_ALLOCATE = 21, DESTROY_HANDLE_AND_DEALLOCATE = 22
    }
    SyncLevel: u32 { NONE = 0, PROCESS = 1, PROCESS_AND_MEMORY = 3 }
    SyncType: u8 { MEMORY = 0 }
    LockType: u8 { EXCLUSIVE = 0, SHARED = 1 }
    AtomicType: u8 { ACCUMULATE = 0, COMPARE_AND_SWAP = 3, FETCH_AND_ACCUMULATE = 7 }
    AccessMode: u8 { READ_ONLY = 0, WRITE_ONLY = 1, READ_WRITE = 2 }
    CreationFlags: u32 { CREATE = 1, EXCLUSIVE = 1 << 3, NO_SEEK = 1 << 9, UNIQUE = 1 << 10 }
    StatusFlags: u32 { APPEND = 1 << 1, DELETE_ON_CLOSE = 1 << 8 }
    Whence: u8 { START = 0, CURRENT = 1, END = 2 }
    IoMode: u8 { READ = 0, WRITE = 1, FLUSH = 2 }
    IoFlags: u32 { NONE = 0, NON_BLOCKING = 1, COLLECTIVE = 2 }
}
