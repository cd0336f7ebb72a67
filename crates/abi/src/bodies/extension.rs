//! MPICH's `MPIX_` extensions, which existing binaries import.

use crate::prelude::*;

pub fn refuse_stream(_: &Call) -> Result<()> {
    Err(error!(
        UnsupportedOperation,
        "Weft has no GPU streams; use the standard's calls on host memory"
    ))
}

pub fn refuse(_: &Call) -> Result<()> {
    Err(error!(
        UnsupportedOperation,
        "this is an extension of MPICH that Weft does not have"
    ))
}

pub fn supports_gpu() -> bool {
    false
}

pub fn gpu_query_support(_: &Call, _gpu_type: Int) -> Result<bool> {
    Ok(supports_gpu())
}
