//! A call as the tools see it.
//!
//! Arguments are read from the program's memory when they are asked for, so an output has its new
//! value once the call has run. A null pointer or an address constant gives `None`. As in the
//! front end, any other pointer is taken to lead to as many elements as the other arguments say.

use std::ffi::CStr;
use std::rc::Rc;

use weft_core::{Comm, Group, Peer, RequestId, Status, Window};
use weft_datatype::Datatype;
use weft_io::File;
use weft_spec::{Abi, Direction, Form, Parameter, Procedure, procedures};

pub use weft_spec::MAX_ARGUMENTS;

use crate::{Frame, FrontEnd, Object, Operator, Site, Tools};

/// Linux maps nothing below this address, and the ABIs' address constants lie there or below zero.
pub(crate) const FIRST_PAGE_END: isize = 4096;

/// How one C function passes a parameter.
#[derive(Clone, Copy)]
struct Passing {
    parameter: &'static Parameter,
    /// Its place among the C arguments, unless only the large-count form has it.
    slot: Option<u8>,
    by_value: bool,
    /// Whether the integer or handle has 64 bits.
    wide: bool,
}

/// How one C function passes all of its parameters.
pub struct Signature {
    index: usize,
    procedure: &'static Procedure,
    passings: Vec<Passing>,
    /// The slots of the output statuses, and of their number if there are several.
    statuses: Option<(usize, Option<usize>)>,
}

impl Signature {
    /// `index` is the procedure's, in [`procedures`].
    pub fn new(index: usize, abi: Abi, large: bool) -> Self {
        let procedure = &procedures()[index];
        let mut slots = 0..;
        let passings: Vec<_> = (procedure.fixed_parameters())
            .map(|parameter| Passing {
                parameter,
                slot: (large || !parameter.large_only).then(|| slots.next().unwrap_or_default()),
                by_value: parameter.is_value(),
                wide: !matches!(parameter.kind.rust_type(abi, large), "i32" | "u32"),
            })
            .collect();
        let output = |name| {
            let is_it = |it: &Parameter| {
                (it.name, it.kind.form, it.direction) == (name, Form::Status, Direction::Out)
            };
            procedure.parameters.iter().position(is_it)
        };
        // Whatever completes several requests takes their number first.
        let several = output("array_of_statuses").map(|slot| (slot, Some(0)));
        Self {
            index,
            procedure,
            passings,
            statuses: several.or(output("status").map(|slot| (slot, None))),
        }
    }

    pub fn procedure(&self) -> &'static Procedure {
        self.procedure
    }

    /// Which of the C `arguments` takes the statuses that the call gives, and how many it may give.
    /// The front end puts its own in place of `MPI_STATUS_IGNORE`, so that tools always see them.
    #[inline]
    pub fn statuses(&self, arguments: &[usize]) -> Option<(usize, usize)> {
        let (slot, count) = self.statuses?;
        let count = count.map_or(1, |count| arguments[count] as i32);
        Some((slot, count.try_into().ok()?))
    }
}

pub struct Call<'a> {
    signature: &'a Signature,
    arguments: &'a [usize; MAX_ARGUMENTS],
    frame: Frame,
    tools: &'a Tools,
    front_end: &'a dyn FrontEnd,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `arguments` are those of a call in progress, with this `signature` and `frame`.
    #[inline]
    pub unsafe fn new(
        signature: &'a Signature,
        arguments: &'a [usize; MAX_ARGUMENTS],
        frame: Frame,
        tools: &'a Tools,
        front_end: &'a dyn FrontEnd,
    ) -> Self {
        Self {
            signature,
            arguments,
            frame,
            tools,
            front_end,
        }
    }

    #[inline]
    pub fn procedure(&self) -> &'static Procedure {
        self.signature.procedure
    }

    /// The procedure's place in [`procedures`], for a tool's own tables.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.signature.index
    }

    /// Where the program made the call, outside Weft's own libraries.
    #[inline]
    pub(crate) fn site(&self) -> Site {
        // SAFETY: the call is in progress.
        unsafe { self.tools.callers.site(self.frame) }
    }

    #[inline]
    pub(crate) fn front_end(&self) -> &'a dyn FrontEnd {
        self.front_end
    }

    /// The argument for the parameter at this place in the table's line.
    #[inline]
    pub(crate) fn at(&self, position: usize) -> Argument<'a> {
        let passing = self.signature.passings[position];
        Argument {
            passing,
            bits: passing.slot.map_or(0, |slot| self.arguments[slot as usize]),
            front_end: self.front_end,
        }
    }

    /// The argument for the parameter that has this name in the table.
    pub(crate) fn named(&self, name: &str) -> Option<Argument<'a>> {
        self.procedure().position(name).map(|at| self.at(at))
    }

    pub(crate) fn arguments(&self) -> impl Iterator<Item = Argument<'a>> {
        (0..self.signature.passings.len()).map(|position| self.at(position))
    }
}

/// One argument. A method without an index serves a value, and equally a pointer to one.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    passing: Passing,
    bits: usize,
    front_end: &'a dyn FrontEnd,
}

macro_rules! objects {
    ($($method:ident: $variant:ident -> $type:ty;)*) => {$(
        #[inline]
        pub fn $method(self) -> Option<$type> {
            match self.object_at(0)? {
                Object::$variant(object) => Some(object),
                _ => None,
            }
        }
    )*};
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn parameter(self) -> &'static Parameter {
        self.passing.parameter
    }

    /// The pointer itself, of a buffer or of anything else that is passed by address.
    #[inline]
    pub fn address(self) -> *mut u8 {
        self.bits as *mut u8
    }

    #[inline]
    pub fn is_in_place(self) -> bool {
        self.bits as i64 == self.front_end.constants().in_place
    }

    #[inline]
    fn pointer(self) -> Option<*mut u8> {
        (self.bits as isize >= FIRST_PAGE_END).then_some(self.address())
    }

    #[inline]
    pub fn int(self) -> Option<i64> {
        self.int_at(0)
    }

    #[inline]
    pub fn int_at(self, index: usize) -> Option<i64> {
        let Passing { by_value, wide, .. } = self.passing;
        // SAFETY: see the module.
        Some(unsafe {
            match (by_value, wide) {
                (true, true) => self.bits as i64,
                (true, false) => (self.bits as i32).into(),
                (false, true) => self.pointer()?.cast::<i64>().add(index).read_unaligned(),
                (false, false) => {
                    i64::from(self.pointer()?.cast::<i32>().add(index).read_unaligned())
                }
            }
        })
    }

    /// `None` if it is negative.
    #[inline]
    pub fn count(self) -> Option<usize> {
        self.int()?.try_into().ok()
    }

    /// A source or a destination. A rank may be out of range.
    #[inline]
    pub fn peer(self) -> Option<Peer> {
        let constants = self.front_end.constants();
        Some(match self.int()? {
            rank if rank == constants.any_source => Peer::Any,
            rank if rank == constants.proc_null => Peer::Null,
            rank => Peer::Rank(rank as i32),
        })
    }

    /// `None` for `MPI_ANY_TAG`.
    #[inline]
    pub fn tag(self) -> Option<i32> {
        let any = self.front_end.constants().any_tag;
        self.int().filter(|&tag| tag != any).map(|tag| tag as i32)
    }

    /// Whether an integer or a handle is the constant of this name.
    pub fn is(self, constant: &str) -> bool {
        let value = match self.parameter().kind.form {
            Form::Integer => self.int(),
            _ => self.handle().map(|handle| handle as i64),
        };
        value.is_some() && value == self.front_end.constant(constant)
    }

    /// The bits of a handle, which tell it from all other live ones of its kind.
    #[inline]
    pub fn handle(self) -> Option<usize> {
        self.handle_at(0)
    }

    #[inline]
    fn handle_at(self, index: usize) -> Option<usize> {
        let bits = self.int_at(index)?;
        Some(match self.passing.wide {
            true => bits as usize,
            false => bits as u32 as usize,
        })
    }

    #[inline]
    pub fn object_at(self, index: usize) -> Option<Object> {
        let kind = self.parameter().kind.name;
        self.front_end.object(kind, self.handle_at(index)?)
    }

    objects! {
        comm: Comm -> Rc<Comm>;
        datatype: Datatype -> Datatype;
        group: Group -> Group;
        window: Window -> Rc<Window>;
        file: File -> Rc<File>;
        operator: Operator -> Operator;
    }

    #[inline]
    pub fn datatype_at(self, index: usize) -> Option<Datatype> {
        match self.object_at(index)? {
            Object::Datatype(datatype) => Some(datatype),
            _ => None,
        }
    }

    /// The name of a communicator, window or datatype.
    pub fn object_name(self) -> Option<String> {
        self.front_end
            .name(self.parameter().kind.name, self.handle()?)
    }

    /// `None` for `MPI_REQUEST_NULL`. The id may be stale.
    #[inline]
    pub fn request_at(self, index: usize) -> Option<RequestId> {
        self.front_end.request(self.handle_at(index)?)
    }

    /// An output status is there even if the program ignores it.
    #[inline]
    pub fn status_at(self, index: usize) -> Option<Status> {
        // SAFETY: see the module.
        unsafe { self.front_end.status(self.pointer()?, index) }
    }

    /// An input string.
    pub fn text(self) -> Option<&'a CStr> {
        // SAFETY: see the module. An input string is terminated, and lasts for the call.
        Some(unsafe { CStr::from_ptr(self.pointer()?.cast()) })
    }
}
