//! Reduction operations (MPI 5.0, 6.9.2, 6.9.5 and 6.9.7).

use std::ffi::c_int;

use weft_datatype::{Builtin, Reducer};

use crate::call::GATE;
use crate::prelude::*;

#[derive(Clone, Copy)]
pub enum Op {
    Builtin(Builtin),
    User {
        function: UserFunction,
        commutes: bool,
    },
}

/// Its arguments are the input, the input and output, the count and the datatype's handle.
#[derive(Clone, Copy)]
pub enum UserFunction {
    Int(unsafe extern "C" fn(*const u8, *mut u8, *mut c_int, *mut usize)),
    Large(unsafe extern "C" fn(*const u8, *mut u8, *mut i64, *mut usize)),
}

impl Kind for Op {
    const NULL: &Constant = MPI_OP_NULL;
    const ERROR: ErrorClass = ErrorClass::Op;

    #[inline(always)]
    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Op>> = Gated::new(Table::new());
        &TABLE
    }

    fn predefined(_: &Call, constant: &Constant) -> Option<Self> {
        let named = Builtin::ALL
            .iter()
            .find(|builtin| builtin.name() == constant.name);
        named.copied().map(Self::Builtin)
    }
}

impl Op {
    /// Takes the datatype as a handle, because a user's function is told which one the call named.
    #[inline]
    pub fn bind(&self, datatype: &Handle<Datatype>) -> Result<Reducer> {
        match *self {
            Self::Builtin(builtin) => {
                Ok(weft_datatype::Op::Builtin(builtin).bind(datatype.get()?)?)
            }
            Self::User { function, commutes } => function.bind(commutes, datatype),
        }
    }
}

/// Keeps a datatype's handle valid for an operation's function, though the program frees it.
struct PinnedType(usize);

impl PinnedType {
    fn new(handle: usize) -> Self {
        if let Some(object) = Datatype::table().during(&GATE.enter()).get(handle) {
            object.pins.update(|pins| pins + 1);
        }
        Self(handle)
    }

    fn handle(&self) -> usize {
        self.0
    }
}

impl Drop for PinnedType {
    fn drop(&mut self) {
        Datatype::table().during(&GATE.enter()).remove(self.0);
    }
}

impl UserFunction {
    fn bind(self, commutes: bool, datatype: &Handle<Datatype>) -> Result<Reducer> {
        let (extent, pinned) = (datatype.get()?.extent(), PinnedType::new(datatype.raw));
        // SAFETY: a reducer is given `count` elements of the datatype on each side.
        let reduce = move |input, inout, count| unsafe {
            self.run(input, inout, count, pinned.handle(), extent)
        };
        Ok(weft_datatype::Op::user(commutes, reduce).bind(datatype.get()?)?)
    }

    /// # Safety
    /// Each side holds `count` elements of the datatype that has this handle and extent.
    unsafe fn run(
        self,
        input: *const u8,
        inout: *mut u8,
        count: usize,
        handle: usize,
        extent: isize,
    ) {
        // A pointer to the handle also serves as a pointer to one of 32 bits.
        const { assert!(cfg!(target_endian = "little")) };
        const MOST: usize = c_int::MAX as usize;
        // SAFETY: the program passed the function as an operation of this count width.
        unsafe {
            match self {
                Self::Large(function) => {
                    function(input, inout, &mut (count as i64), &mut { handle })
                }
                Self::Int(function) => {
                    for first in (0..count).step_by(MOST) {
                        let (skipped, mut part) =
                            (first as isize * extent, MOST.min(count - first) as c_int);
                        function(
                            input.wrapping_offset(skipped),
                            inout.wrapping_offset(skipped),
                            &mut part,
                            &mut { handle },
                        );
                    }
                }
            }
        }
    }
}

pub fn create(_: &Call, user_fn: Callback, commutes: bool) -> Result<Op> {
    // SAFETY: these are the parameter's types in the two forms of the call.
    let function = unsafe {
        match user_fn.large {
            true => UserFunction::Large(user_fn.require()?),
            false => UserFunction::Int(user_fn.require()?),
        }
    };
    Ok(Op::User { function, commutes })
}

pub fn free(_: &Call, op: HandlePlace<Op>) -> Result<()> {
    op.free().map(drop)
}

pub fn commutative(_: &Call, op: &Op) -> Result<bool> {
    Ok(match *op {
        Op::Builtin(builtin) => weft_datatype::Op::Builtin(builtin).commutes(),
        Op::User { commutes, .. } => commutes,
    })
}

pub fn reduce_local(
    _: &Call,
    inbuf: Address,
    inoutbuf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    op: &Op,
) -> Result<()> {
    let reducer = op.bind(datatype)?;
    inbuf.buffer(count, datatype.get()?)?;
    if inoutbuf.buffer(count, datatype.get()?)?.is_empty() {
        return Ok(());
    }
    if inbuf.pointer == inoutbuf.pointer {
        return Err(error!(Buffer, "{inbuf} is also inoutbuf"));
    }
    // SAFETY: the program vouches for both buffers.
    unsafe { reducer.apply(inbuf.pointer, inoutbuf.pointer, count) };
    Ok(())
}
