//! Predefined types that a program selects by their properties (MPI 5.0, 6.9.4 and 19.1.9).

use std::cell::RefCell;
use std::collections::BTreeMap;

use weft_datatype::{Basic, Constructor};

use crate::objects::new_handle;
use crate::prelude::*;

/// A type class, a precision and a range.
type Selection = (&'static str, Option<i32>, Option<i32>);

/// The program cannot free a Fortran kind, so asking again must not make another handle.
static HANDLES: Gated<RefCell<BTreeMap<Selection, usize>>> =
    Gated::new(RefCell::new(BTreeMap::new()));

fn fortran_kind(call: &Call, selection: Selection, constructor: Constructor) -> Result<RawHandle> {
    let mut handles = HANDLES.get(call).borrow_mut();
    if let Some(&handle) = handles.get(&selection) {
        return Ok(RawHandle(handle));
    }
    let handle = new_handle(call, Datatype::new(constructor)?)?;
    handles.insert(selection, handle);
    Ok(RawHandle(handle))
}

pub(super) fn is_fortran_kind(call: &Call, datatype: &Handle<Datatype>) -> Result<bool> {
    let selected = datatype
        .get()?
        .constructor()
        .is_some_and(Constructor::is_fortran_kind);
    Ok(selected
        && HANDLES
            .get(call)
            .borrow()
            .values()
            .any(|&handle| handle == datatype.raw))
}

fn unless_undefined(argument: Int) -> Result<Option<i32>> {
    (!argument.is(MPI_UNDEFINED))
        .then(|| argument.get())
        .transpose()
}

pub fn f90_integer(call: &Call, r: Int) -> Result<RawHandle> {
    let range =
        unless_undefined(r)?.ok_or_else(|| error!(Arg, "r = MPI_UNDEFINED selects no kind"))?;
    fortran_kind(
        call,
        ("integer", None, Some(range)),
        Constructor::F90Integer { range },
    )
}

pub fn f90_real(call: &Call, p: Int, r: Int) -> Result<RawHandle> {
    let (precision, range) = (unless_undefined(p)?, unless_undefined(r)?);
    fortran_kind(
        call,
        ("real", precision, range),
        Constructor::F90Real { precision, range },
    )
}

pub fn f90_complex(call: &Call, p: Int, r: Int) -> Result<RawHandle> {
    let (precision, range) = (unless_undefined(p)?, unless_undefined(r)?);
    fortran_kind(
        call,
        ("complex", precision, range),
        Constructor::F90Complex { precision, range },
    )
}

pub fn match_size(_: &Call, typeclass: Int, size: usize) -> Result<Datatype> {
    use Basic::*;
    let classes: [(&Constant, &[Basic]); 4] = [
        (
            MPI_TYPECLASS_INTEGER,
            &[Integer1, Integer2, Integer4, Integer8, Integer16],
        ),
        (MPI_TYPECLASS_REAL, &[Real2, Real4, Real8, Real16]),
        (
            MPI_TYPECLASS_COMPLEX,
            &[Complex4, Complex8, Complex16, Complex32],
        ),
        (
            MPIX_TYPECLASS_LOGICAL,
            &[Logical1, Logical2, Logical4, Logical8, Logical16],
        ),
    ];
    let Some((class, types)) = classes.into_iter().find(|class| typeclass.is(class.0)) else {
        return Err(error!(Arg, "{typeclass} is not an MPI_TYPECLASS_ constant"));
    };
    let matching = types.iter().find(|basic| basic.size() == size);
    matching
        .map(|&basic| basic.into())
        .ok_or_else(|| error!(Arg, "{} has no type of size = {size}", class.name))
}

/// Only the named pairs can be reduced, and for any others the standard asks for the null handle.
pub fn value_index(_: &Call, value: &Datatype, index: &Datatype) -> Result<Option<Datatype>> {
    let members = value.as_basic().zip(index.as_basic());
    Ok(members
        .and_then(|(value, index)| Basic::pair_of(value, index))
        .map(Datatype::basic))
}
