//! Reduction operations (MPI 5.0, 6.9), and their binding to a type.

mod kernels;
mod number;
mod strided;
mod table;

use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::buffer::STAGING_BYTES;
use crate::error::error;
use crate::{Basic, Buffer, Datatype, Error, Result};
use kernels::Kernel;

/// A predefined operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Builtin {
    Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Minloc, Maxloc, Replace, NoOp,
}

impl Builtin {
    /// Every operation, so that `ALL[op as usize] == op`.
    #[rustfmt::skip]
    pub const ALL: &[Builtin] = &[
        Self::Max, Self::Min, Self::Sum, Self::Prod, Self::Land, Self::Band, Self::Lor, Self::Bor,
        Self::Lxor, Self::Bxor, Self::Minloc, Self::Maxloc, Self::Replace, Self::NoOp,
    ];

    #[rustfmt::skip]
    pub const fn name(self) -> &'static str {
        [
            "MPI_MAX", "MPI_MIN", "MPI_SUM", "MPI_PROD", "MPI_LAND", "MPI_BAND", "MPI_LOR",
            "MPI_BOR", "MPI_LXOR", "MPI_BXOR", "MPI_MINLOC", "MPI_MAXLOC", "MPI_REPLACE", "MPI_NO_OP",
        ][self as usize]
    }

    #[inline]
    const fn is_one_sided(self) -> bool {
        matches!(self, Self::Replace | Self::NoOp)
    }

    /// Binds the operation to elements of `basic` in packed form, where a pair has no padding.
    /// This is the form that one-sided accumulation uses, so `Replace` and `NoOp` are valid.
    #[inline]
    pub fn bind_packed(self, basic: Basic) -> Result<Reducer> {
        let kernel = table::packed(self, basic).ok_or_else(|| self.undefined_for(&basic.into()))?;
        Ok(Reducer {
            function: Function::Kernel(kernel),
            datatype: basic.into(),
            commutes: !self.is_one_sided(),
        })
    }

    /// Whether a collective may reduce this type with it.
    #[inline]
    pub fn applies_to(self, basic: Basic) -> bool {
        table::in_memory(self, basic).is_some()
    }

    #[cold]
    fn undefined_for(self, datatype: &Datatype) -> Error {
        let name = self.name();
        match datatype.predefined() {
            _ if self.is_one_sided() => {
                error!(Op, "{name} is only for one-sided accumulation of data")
            }
            Some(basic) => error!(Op, "{name} is not defined for {}", basic.name()),
            None => error!(
                Op,
                "{name} is not defined for derived datatypes; use MPI_Op_create"
            ),
        }
    }
}

/// Sets `inout[i] = input[i] op inout[i]` for `count` elements: `(input, inout, count)`.
type UserFunction = Arc<dyn Fn(*const u8, *mut u8, usize) + Send + Sync>;

/// A reduction operation.
#[derive(Clone)]
pub enum Op {
    Builtin(Builtin),
    User {
        function: UserFunction,
        commutes: bool,
    },
}

impl From<Builtin> for Op {
    #[inline]
    fn from(builtin: Builtin) -> Self {
        Self::Builtin(builtin)
    }
}

impl Op {
    /// `function(input, inout, count)` sets `inout[i] = input[i] op inout[i]`, for elements laid
    /// out as the type that the operation is bound to.
    pub fn user(
        commutes: bool,
        function: impl Fn(*const u8, *mut u8, usize) + Send + Sync + 'static,
    ) -> Self {
        Self::User {
            function: Arc::new(function),
            commutes,
        }
    }

    #[inline]
    pub fn commutes(&self) -> bool {
        match self {
            Self::Builtin(builtin) => !builtin.is_one_sided(),
            Self::User { commutes, .. } => *commutes,
        }
    }

    /// Binds the operation for a collective or local reduction, if it is defined for the type.
    #[inline]
    pub fn bind(&self, datatype: &Datatype) -> Result<Reducer> {
        match self {
            Self::Builtin(builtin) => {
                let basic = datatype.as_basic().or_else(|| datatype.predefined());
                match basic.and_then(|basic| Some((basic, table::in_memory(*builtin, basic)?))) {
                    Some((basic, kernel)) => Ok(Reducer {
                        function: Function::Kernel(kernel),
                        datatype: basic.into(),
                        commutes: true,
                    }),
                    None => Err(builtin.undefined_for(datatype)),
                }
            }
            Self::User { function, commutes } => Ok(Reducer {
                function: Function::User(function.clone()),
                datatype: datatype.clone(),
                commutes: *commutes,
            }),
        }
    }
}

/// An operation bound to a type. Its operands are arrays of that type as they lie in memory, an
/// extent apart, or packed if it came from [`Builtin::bind_packed`]. Predefined operations need no
/// alignment and leave gaps alone.
#[derive(Clone)]
pub struct Reducer {
    function: Function,
    datatype: Datatype,
    commutes: bool,
}

#[derive(Clone)]
enum Function {
    Kernel(Kernel),
    User(UserFunction),
}

impl Reducer {
    #[inline]
    pub fn commutes(&self) -> bool {
        self.commutes
    }

    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// Sets `inout[i] = input[i] op inout[i]`.
    ///
    /// # Safety
    /// Both hold `count` elements, writable in `inout`, and do not overlap.
    #[inline]
    pub unsafe fn apply(&self, input: *const u8, inout: *mut u8, count: usize) {
        match &self.function {
            // SAFETY: passed on from the caller.
            Function::Kernel(kernel) => unsafe { kernel(input, inout, inout, count) },
            Function::User(function) => function(input, inout, count),
        }
    }

    /// Sets `out[i] = a[i] op b[i]`.
    ///
    /// # Safety
    /// Each holds `count` elements of a committed type, writable in `out`, which either is `a` or
    /// `b` or overlaps neither.
    #[inline]
    pub unsafe fn combine(&self, a: *const u8, b: *const u8, out: *mut u8, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            match &self.function {
                Function::Kernel(kernel) => kernel(a, b, out, count),
                Function::User(function) => self.combine_by(function, a, b, out, count),
            }
        }
    }

    /// # Safety
    /// As for [`Self::combine`].
    unsafe fn combine_by(
        &self,
        function: &UserFunction,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        count: usize,
    ) {
        let buffer = |base| Buffer::new(base, count, &self.datatype).expect("the operands exist");
        let copy = |to: *mut u8, from: *const u8| {
            let to = buffer(to);
            // SAFETY: each call below copies between distinct arrays of `count` elements.
            unsafe { to.copy_from(&buffer(from), to.len()) }
        };
        if std::ptr::eq(out, b) {
            function(a, out, count);
        } else if !std::ptr::eq(out, a) {
            copy(out, b);
            function(a, out, count);
        } else {
            // The user's function overwrites its right operand, so that needs a copy. The copy is
            // aligned as the original is, and has room for the padding that C may assign with it.
            let span = buffer(std::ptr::null()).span();
            let margin = self.datatype.extent().unsigned_abs().min(span.len());
            let mut room = Vec::<u8>::with_capacity(span.len() + 2 * margin + MAX_ALIGNMENT);
            let base = room
                .as_mut_ptr()
                .wrapping_add(margin)
                .wrapping_offset(span.start.wrapping_neg());
            let scratch = base.wrapping_add(b.addr().wrapping_sub(base.addr()) % MAX_ALIGNMENT);
            copy(scratch, b);
            function(a, scratch, count);
            copy(out, scratch);
        }
    }

    /// Reduces `len` packed bytes at `from` into those of `target` from `offset` on.
    ///
    /// # Safety
    /// As for [`Buffer::unpack`]. The reducer came from [`Builtin::bind_packed`], and `len` is a
    /// multiple of its type's size.
    pub unsafe fn accumulate(&self, from: *const u8, target: &Buffer, offset: usize, len: usize) {
        let size = self.datatype.size();
        if let Some(start) = target.contiguous() {
            // SAFETY: passed on from the caller.
            return unsafe { self.apply(from, start.wrapping_add(offset), len / size) };
        }
        let mut staging = MaybeUninit::<[u8; STAGING_BYTES]>::uninit();
        let staging = staging.as_mut_ptr().cast::<u8>();
        let step = STAGING_BYTES / size * size;
        for done in (0..len).step_by(step) {
            let part = step.min(len - done);
            // SAFETY: the part is whole elements, lies within `len` and fits in `staging`.
            unsafe {
                target.pack(offset + done, staging, part);
                self.apply(from.add(done), staging, part / size);
                target.unpack(offset + done, staging, part);
            }
        }
    }
}

/// The strictest alignment that a user's function can expect: that of a 512-bit vector.
const MAX_ALIGNMENT: usize = 64;
