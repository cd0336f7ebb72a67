//! Handles, statuses and constants, as the tools see them.

use weft_core::Status;
use weft_tools::{Constants, FrontEnd, Object, Operator};

use crate::bodies::op::UserFunction;
use crate::bodies::p2p::peer;
use crate::objects::{self, File, Message, Win};
use crate::prelude::*;
use crate::table::DYNAMIC;

pub struct View<'c> {
    call: &'c Call,
    constants: Constants,
}

impl<'c> View<'c> {
    #[inline]
    pub fn new(call: &'c Call) -> Self {
        let abi = call.abi();
        let constants = Constants {
            any_source: MPI_ANY_SOURCE.of(abi),
            any_tag: MPI_ANY_TAG.of(abi),
            proc_null: MPI_PROC_NULL.of(abi),
            root: MPI_ROOT.of(abi),
            in_place: MPI_IN_PLACE.of(abi),
        };
        Self { call, constants }
    }

    fn get<T: Kind>(&self, raw: usize) -> Option<T> {
        let handle = Handle::<T>::new(self.call, "", raw);
        // A null handle is common, and its refusal is slow.
        if handle.is_null() {
            return None;
        }
        handle.get().ok().cloned()
    }

    fn name_of<T: Kind>(&self, raw: usize) -> Option<String> {
        let handle = Handle::<T>::new(self.call, "", raw);
        let name = handle.meta().ok()?.name.borrow();
        (!name.is_empty()).then(|| String::from_utf8_lossy(&name).into_owned())
    }
}

fn operator(op: Op) -> Operator {
    match op {
        Op::Builtin(builtin) => Operator::Builtin(builtin),
        Op::User { function, commutes } => Operator::User {
            function: match function {
                UserFunction::Int(function) => function as usize,
                UserFunction::Large(function) => function as usize,
            },
            commutes,
        },
    }
}

impl FrontEnd for View<'_> {
    fn constants(&self) -> &Constants {
        &self.constants
    }

    fn constant(&self, name: &str) -> Option<i64> {
        Constant::named(name)?.get(self.call.abi())
    }

    fn object(&self, kind: &str, handle: usize) -> Option<Object> {
        Some(match kind {
            "comm" => Object::Comm(self.get(handle)?),
            "datatype" => Object::Datatype(self.get(handle)?),
            "group" => Object::Group(self.get(handle)?),
            "win" => Object::Window(Rc::clone(&*self.get::<Win>(handle)?)),
            "file" => Object::File(self.get::<File>(handle)?),
            "op" => Object::Operator(operator(self.get(handle)?)),
            "message" => Object::Message(match self.get(handle)? {
                Message::Matched(comm, _) => Some(comm),
                Message::NoProcess => None,
            }),
            _ => return None,
        })
    }

    fn is_dynamic(&self, handle: usize) -> bool {
        handle as u32 & DYNAMIC == DYNAMIC
    }

    fn name(&self, kind: &str, handle: usize) -> Option<String> {
        match kind {
            "comm" => self.name_of::<objects::Comm>(handle),
            "datatype" => self.name_of::<Datatype>(handle),
            "win" => self.name_of::<Win>(handle),
            _ => None,
        }
    }

    fn request(&self, handle: usize) -> Option<RequestId> {
        Request::new(self.call, "", handle).id_or_null().ok()?
    }

    unsafe fn status(&self, statuses: *mut u8, index: usize) -> Option<Status> {
        let abi = self.call.abi();
        // SAFETY: the caller's promise.
        let fields = unsafe { Statuses::at_address(statuses.cast(), abi) }?.at(index)?;
        let tag = fields.public(MPI_F_TAG);
        Some(Status {
            source: peer(fields.public(MPI_F_SOURCE), abi),
            tag: (tag >= 0).then_some(tag),
            bytes: fields.bytes(),
            cancelled: fields.cancelled(),
        })
    }
}
