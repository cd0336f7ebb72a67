//! The procedures that have no counterpart in C. The linker script gives the `weft_` functions the
//! names that Fortran knows them by.

use crate::Place;
use crate::arguments::report;

/// It only has to be opaque to the Fortran compiler (MPI 5.0, 19.1.7).
pub fn sync_reg(_: Place) -> i32 {
    0
}

unsafe extern "C" {
    /// A status has one layout in C and in both Fortran bindings.
    #[link_name = "PMPI_Status_f2c"]
    pub fn copy_status(from: Place, to: Place) -> i32;
}

/// Defines an attribute's copy callback for values of this many bytes, or that declines if 0.
macro_rules! copy_callback {
    ($name:ident, $bytes:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            _object: Place,
            _key: Place,
            _extra_state: Place,
            value: Place,
            copy: Place,
            flag: &mut i32,
            ierror: &mut i32,
        ) {
            // SAFETY: see the crate.
            unsafe { copy.copy_from(value, $bytes) };
            (*flag, *ierror) = (($bytes > 0).into(), 0);
        }
    };
}
copy_callback!(weft_copy_nothing, 0);
copy_callback!(weft_copy_integer, 4);
copy_callback!(weft_copy_address, 8);

#[unsafe(no_mangle)]
extern "C" fn weft_delete_nothing(_: Place, _: Place, _: Place, _: Place, ierror: &mut i32) {
    *ierror = 0;
}

/// `MPI_CONVERSION_FN_NULL`. Only its address is used.
#[unsafe(no_mangle)]
extern "C" fn weft_convert_nothing() {}

// What programs import from MPICH's modules. Weft's own modules hold theirs.

#[unsafe(no_mangle)]
extern "C" fn weft_same_handle(left: &u32, right: &u32) -> i32 {
    (left == right).into()
}

#[unsafe(no_mangle)]
extern "C" fn weft_other_handle(left: &u32, right: &u32) -> i32 {
    (left != right).into()
}

macro_rules! size_of {
    ($($name:ident = $bytes:literal),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_: Place, size: &mut i32, ierror: Place) {
            *size = $bytes;
            // SAFETY: see the crate.
            unsafe { report(ierror, 0) };
        }
    )*};
}
size_of!(
    weft_size_of_1 = 1,
    weft_size_of_2 = 2,
    weft_size_of_4 = 4,
    weft_size_of_8 = 8,
    weft_size_of_16 = 16,
    weft_size_of_32 = 32
);
