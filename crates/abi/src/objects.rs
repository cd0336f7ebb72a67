//! The kinds of object that handles name, and what the front end keeps beside each object.

use std::cell::RefCell;

use weft_datatype::Basic;

use crate::bodies::attribute::Attribute;
use crate::bodies::{environment, lifecycle};
use crate::prelude::*;
use crate::table::{CAPACITY, Object};

// The generated code finds the type for each kind of handle here, under the kind's name.
pub use weft_core::Group;
pub use weft_datatype::Datatype;

pub use crate::bodies::errhandler::Errhandler;
pub use crate::bodies::file::File;
pub use crate::bodies::info::Info;
pub use crate::bodies::op::Op;
pub use crate::bodies::probe::Message;
pub use crate::bodies::rma::window::Win;
pub use crate::bodies::session::Session;
pub type Comm = Rc<weft_core::Comm>;

pub struct Meta {
    pub handle: usize,
    pub name: RefCell<Box<[u8]>>,
    /// `None` until the program, or the object's parent, gives it one.
    pub errhandler: RefCell<Option<Errhandler>>,
    /// Oldest first.
    pub attributes: RefCell<Vec<Attribute>>,
    /// Those that the program has set.
    pub hints: RefCell<Option<Info>>,
}

impl Meta {
    pub fn new(handle: usize) -> Self {
        Self {
            handle,
            name: RefCell::default(),
            errhandler: RefCell::default(),
            attributes: RefCell::default(),
            hints: RefCell::default(),
        }
    }
}

/// A type whose values the program names by handles.
pub trait Kind: Clone + 'static {
    const NULL: &Constant;
    /// What an invalid handle raises.
    const ERROR: ErrorClass;
    /// Whether errors in calls on it go to a handler of its own.
    const HAS_ERRHANDLER: bool = false;
    /// Whether calls hand out predefined handles that the program then frees like any other.
    const PREDEFINED_MAY_BE_FREED: bool = false;
    /// Whether its handle is a pointer in the MPICH ABI too.
    const ALWAYS_A_POINTER: bool = false;
    /// Whether to inline the look-up of the handles that the program made, and not of constants.
    const HOT_AND_NEVER_PREDEFINED: bool = false;

    fn table() -> &'static Gated<Table<Self>>;

    /// The object that one of the kind's constants, other than the null handle, stands for.
    fn predefined(_call: &Call, _constant: &Constant) -> Option<Self> {
        None
    }

    /// The name of the constant that stands for this object, which then needs no new handle.
    fn predefined_name(&self) -> Option<&str> {
        None
    }

    fn got_handle(_call: &Call, _object: &Object<Self>) {}

    /// Holds the error handler of the null handle, if the kind has one. It serves invalid handles too.
    fn null_meta(_call: &Call) -> Option<Rc<Meta>> {
        None
    }

    /// `None` if `key` is not predefined for the kind, and `Some(None)` if it has no value.
    fn predefined_attribute(&self, _call: &Call, _key: Int) -> Option<Option<*mut u8>> {
        None
    }
}

/// Makes the predefined object that has this handle, if there is one.
pub fn define<T: Kind>(call: &Call, handle: usize) -> Option<&Object<T>> {
    let constant = Constant::find(T::NULL.c_type, handle as i64, call.abi());
    let constant = constant.filter(|constant| constant.name != T::NULL.name)?;
    let object = T::table()
        .get(call)
        .define(handle, T::predefined(call, constant)?);
    let name = object.value.predefined_name().unwrap_or(constant.name);
    object.meta().name.replace(name.as_bytes().into());
    T::got_handle(call, object);
    Some(object)
}

pub fn new_handle<T: Kind>(call: &Call, value: T) -> Result<usize> {
    let constant = value.predefined_name().and_then(Constant::named);
    if let Some(handle) = constant.and_then(|constant| constant.get(call.abi())) {
        return Ok(handle as usize);
    }
    let Some(object) = T::table().get(call).insert(value, T::ERROR as u8) else {
        return Err(error!(
            Other,
            "all {CAPACITY} {} handles are in use",
            T::NULL.c_type
        ));
    };
    T::got_handle(call, &object);
    Ok(object.handle)
}

/// What the front end keeps for a communicator that the engine names, such as a request's.
pub fn meta_of(comm: &weft_core::Comm) -> Option<Rc<Meta>> {
    comm.attachment.get()?.clone().downcast().ok()
}

impl Kind for Comm {
    const NULL: &Constant = MPI_COMM_NULL;
    const ERROR: ErrorClass = ErrorClass::Comm;
    const HAS_ERRHANDLER: bool = true;

    #[inline(always)]
    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Comm>> = Gated::new(Table::new());
        &TABLE
    }

    fn predefined(call: &Call, constant: &Constant) -> Option<Self> {
        let runtime = lifecycle::world(call)?;
        let is_world = constant.name == MPI_COMM_WORLD.name;
        Some(
            if is_world {
                runtime.world()
            } else {
                runtime.self_()
            }
            .clone(),
        )
    }

    /// A new communicator inherits the handler of the one that it was made from (MPI 5.0, 10.3).
    fn got_handle(call: &Call, object: &Object<Self>) {
        let meta = object.meta();
        object.value.attachment.get_or_init(|| meta.clone());
        let is_new = Self::table().get(call).predefined(meta.handle).is_none();
        if is_new && let Some(parent) = call.subject() {
            meta.errhandler.replace(parent.errhandler.borrow().clone());
        }
    }

    fn predefined_attribute(&self, call: &Call, key: Int) -> Option<Option<*mut u8>> {
        environment::attribute(call, key).map(Some)
    }
}

impl Kind for Group {
    const NULL: &Constant = MPI_GROUP_NULL;
    const ERROR: ErrorClass = ErrorClass::Group;
    const PREDEFINED_MAY_BE_FREED: bool = true;

    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Group>> = Gated::new(Table::new());
        &TABLE
    }

    fn predefined(_: &Call, _: &Constant) -> Option<Self> {
        Some(Self::empty())
    }

    fn predefined_name(&self) -> Option<&str> {
        (self.size() == 0).then_some(MPI_GROUP_EMPTY.name)
    }
}

impl Kind for Datatype {
    const NULL: &Constant = MPI_DATATYPE_NULL;
    const ERROR: ErrorClass = ErrorClass::Type;

    #[inline(always)]
    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Datatype>> = Gated::new(Table::new());
        &TABLE
    }

    /// Compares values, because some types have two names.
    fn predefined(call: &Call, constant: &Constant) -> Option<Self> {
        let value = |constant: &Constant| constant.get(call.abi());
        let is_it =
            |basic: &&Basic| Constant::named(basic.name()).and_then(value) == value(constant);
        Basic::ALL.iter().find(is_it).copied().map(Self::basic)
    }

    fn predefined_name(&self) -> Option<&str> {
        self.as_basic().map(Basic::name)
    }
}
