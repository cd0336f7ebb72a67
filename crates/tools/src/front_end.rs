//! What a front end tells the tools about handles and constants.

use std::rc::Rc;

use weft_core::{Comm, Group, RequestId, Status, Window};
use weft_datatype::{Builtin, Datatype};
use weft_io::File;

/// The values, in the program's ABI, of the constants that most calls need.
pub struct Constants {
    pub any_source: i64,
    pub any_tag: i64,
    pub proc_null: i64,
    pub root: i64,
    pub in_place: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Builtin(Builtin),
    /// `function` is its address in this process.
    User {
        function: usize,
        commutes: bool,
    },
}

/// What a valid handle stands for.
#[derive(Clone)]
pub enum Object {
    Comm(Rc<Comm>),
    Datatype(Datatype),
    Group(Group),
    Window(Rc<Window>),
    File(Rc<File>),
    Operator(Operator),
    /// The communicator that it was matched on. `MPI_MESSAGE_NO_PROC` has none.
    Message(Option<Rc<Comm>>),
}

/// A `kind` is the name of one in the table, such as `comm`.
pub trait FrontEnd {
    fn constants(&self) -> &Constants;

    /// The value of any constant, such as `MPI_LOCK_SHARED`. It is searched for.
    fn constant(&self, name: &str) -> Option<i64>;

    /// `None` for a null, stale or invalid handle, and for the kinds that [`Object`] lacks.
    fn object(&self, kind: &str, handle: usize) -> Option<Object>;

    /// Whether the program made the handle, which is then no constant.
    fn is_dynamic(&self, handle: usize) -> bool;

    /// The name of a communicator, window or datatype, if it has one.
    fn name(&self, kind: &str, handle: usize) -> Option<String>;

    /// `None` for the null handle, and for what cannot be a request. The id may be stale.
    fn request(&self, handle: usize) -> Option<RequestId>;

    /// `None` for `MPI_STATUS_IGNORE`.
    ///
    /// # Safety
    /// `statuses` is null, a constant, or an array with an element at `index`.
    unsafe fn status(&self, statuses: *mut u8, index: usize) -> Option<Status>;
}
