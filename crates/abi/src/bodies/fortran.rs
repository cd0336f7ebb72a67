//! What the library assumes of the Fortran compiler (MPI 5.0, 20.4).
//!
//! The datatype engine fixes these properties to the defaults that Linux compilers share, so a
//! program can read them, and setting them is the error that a second setting would be.

use weft_datatype::Basic;

use crate::Abi;
use crate::prelude::*;

const LOGICAL_SIZES: [usize; 5] = [1, 2, 4, 8, 16];

pub fn get_info(call: &Call) -> Result<Option<Info>> {
    // Which optional types a binary has handles for depends on the MPICH that it was built with.
    if call.abi() == Abi::Mpich {
        return Ok(None);
    }
    let size = |name: &str| {
        let basic = Basic::ALL
            .iter()
            .find(|basic| basic.name().eq_ignore_ascii_case(name));
        basic.map(|basic| basic.size())
    };
    let info = Info::default();
    for name in ["logical", "integer", "real", "double_precision"].map(|name| format!("mpi_{name}"))
    {
        info.set(format!("{name}_size"), size(&name).unwrap_or(0).to_string());
    }
    let optional = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 \
        integer8 integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 \
        double_complex";
    for name in optional.split(' ').map(|name| format!("mpi_{name}")) {
        info.set(
            format!("{name}_supported"),
            size(&name).is_some().to_string(),
        );
    }
    Ok(Some(info))
}

pub fn get_booleans(_: &Call, size: Int, truth: Address, falsehood: Address) -> Result<bool> {
    let len = size.get()?;
    if !LOGICAL_SIZES.contains(&len) {
        return Err(error!(Arg, "{size} is not the size of a Fortran LOGICAL"));
    }
    for (place, value) in [(truth, 1u128), (falsehood, 0)] {
        place.require()?;
        // SAFETY: the program passes room for a LOGICAL of this size.
        unsafe { place.pointer.copy_from(value.to_le_bytes().as_ptr(), len) };
    }
    Ok(true)
}

fn already_set() -> Error {
    error!(Abi, "the properties of Fortran's types are set already")
}

pub fn set_info(_: &Call, _: &Info) -> Result<()> {
    Err(already_set())
}

pub fn set_booleans(_: &Call, _size: Int, _truth: Address, _falsehood: Address) -> Result<()> {
    Err(already_set())
}
