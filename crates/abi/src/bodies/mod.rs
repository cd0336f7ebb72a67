//! What each procedure does once its arguments are checked. The table names the body of each.

pub mod attribute;
pub mod buffered;
pub mod collective;
pub mod communicator;
pub mod completion;
pub mod conversion;
pub mod datatype;
pub mod environment;
pub mod errhandler;
pub mod error_code;
pub mod extension;
pub mod generalized;
pub mod group;
pub mod hints;
pub mod info;
pub mod lifecycle;
pub mod memory;
pub mod name;
pub mod op;
pub mod p2p;
pub mod pack;
pub mod probe;
pub mod request;
pub mod rma;
pub mod status;
pub mod topology;
