//! The constants that Fortran passes as the addresses of variables (MPI 5.0, 2.5.4).
//!
//! Each has one variable for `mpif.h` and `use mpi`, and one for `mpi_f08`. Every entry point knows
//! both, since a program may hand one from a routine of one kind to a routine of the other.

use std::ffi::CStr;

use crate::{Place, abi};

/// The address of a variable, which the program may have defined in this library's place.
macro_rules! variable {
    ($symbol:literal $(+ $offset:expr)?) => {{
        unsafe extern "C" {
            #[link_name = $symbol]
            static mut VARIABLE: u8;
        }
        (&raw mut VARIABLE)$(.wrapping_add($offset))?
    }};
}

#[inline(always)]
fn is_any<const N: usize>(place: Place, variables: [Place; N]) -> bool {
    variables.contains(&place)
}

#[inline(always)]
pub fn f08_buffer_automatic() -> Place {
    variable!("__mpi_f08_link_constants_MOD_mpi_buffer_automatic")
}

#[inline(always)]
pub fn buffer(place: Place) -> Place {
    let bottom = [variable!("mpipriv1_"), variable!("MPIR_F08_MPI_BOTTOM")];
    let in_place = [
        variable!("mpipriv1_" + 4),
        variable!("MPIR_F08_MPI_IN_PLACE"),
    ];
    if is_any(place, in_place) {
        abi::IN_PLACE.address()
    } else if is_any(place, bottom) {
        std::ptr::null_mut()
    } else {
        place
    }
}

/// Memory that the program hands over, perhaps for buffered sends.
pub fn attached(place: Place) -> Place {
    match is_any(place, [variable!("mpifcmba_"), f08_buffer_automatic()]) {
        true => in_c(c"MPI_BUFFER_AUTOMATIC"),
        false => buffer(place),
    }
}

/// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`, and then those of `mpi_f08`.
#[inline(always)]
pub fn ignored_statuses() -> [Place; 4] {
    [
        variable!("mpipriv1_" + 8),
        variable!("mpipriv2_"),
        variable!("MPIR_F08_MPI_STATUS_IGNORE_OBJ"),
        variable!("MPIR_F08_MPI_STATUSES_IGNORE_OBJ"),
    ]
}

/// A status has one layout in all languages, so a real one is passed as it is.
#[inline(always)]
pub fn status(place: Place) -> Place {
    match is_any(place, ignored_statuses()) {
        true => abi::STATUS_IGNORE.address(),
        false => place,
    }
}

pub fn array(place: Place) -> Place {
    let constants = [
        (
            c"MPI_UNWEIGHTED",
            variable!("mpifcmb5_"),
            variable!("__mpi_f08_link_constants_MOD_mpi_unweighted"),
        ),
        (
            c"MPI_WEIGHTS_EMPTY",
            variable!("mpifcmb9_"),
            variable!("__mpi_f08_link_constants_MOD_mpi_weights_empty"),
        ),
        (
            c"MPI_ERRCODES_IGNORE",
            variable!("mpipriv2_" + abi::status_bytes()),
            variable!("__mpi_f08_link_constants_MOD_mpi_errcodes_ignore"),
        ),
    ];
    let found = (constants.into_iter()).find(|&(_, older, f08)| is_any(place, [older, f08]));
    found.map_or(place, |(name, ..)| in_c(name))
}

/// Whether it is `MPI_ARGVS_NULL` or `MPI_ARGV_NULL`.
pub fn is_no_arguments(place: Place) -> bool {
    let variables = [
        variable!("mpiprivc_"),
        variable!("mpiprivc_" + 1),
        variable!("__mpi_f08_link_constants_MOD_mpi_argvs_null"),
        variable!("__mpi_f08_link_constants_MOD_mpi_argv_null"),
    ];
    is_any(place, variables)
}

fn in_c(name: &CStr) -> Place {
    abi::constant(name) as Place
}
