//! Parallel files (MPI 5.0, chapter 14).
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine a buffer that is borrowed for a blocking call, or for
//! the scope that completes the request.

use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use weft_core::{RequestId, error};
use weft_datatype::Datatype;
use weft_io::Direction::{self, Read, Write};
use weft_io::Scope::{Collective, Independent};
use weft_io::{Displacement, Mode, Representation, Start, ViewArguments};

use crate::buffer::Raw;
use crate::comm::in_background;
use crate::data::items_in;
use crate::rank::{Gated, call, inside};
use crate::{Buffer, BufferMut, Comm, Data, Layout, Receive, Request, Result, Scope};

type Inner = Rc<weft_io::File>;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// For reading.
    Read,
    /// For reading and writing. It must exist.
    Update,
    /// For reading and writing. It is made if it is missing, and emptied if not.
    Create,
    /// For reading and writing. It must not exist.
    CreateNew,
}

/// Where an access starts. A `usize` is an [`Offset`](Self::Offset).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// This many bytes into the file, or items into its [view](File::set_view).
    Offset(usize),
    /// Where this rank's last access at `Next` ended.
    Next,
    /// Where any rank's last access at `Shared` ended. In a collective access, ranks go in order.
    Shared,
}

impl From<usize> for Position {
    fn from(offset: usize) -> Self {
        Self::Offset(offset)
    }
}

/// A file that the ranks of a communicator have opened together.
///
/// Items are stored as they are sent: in this machine's format, without padding. Either all ranks
/// [`close`](Self::close) it, or all drop it, which does not wait and reports no error. Ranks that
/// make different collective calls on it all get an error.
///
/// ```
/// use weft::{Access, File, Layout};
///
/// # weft::launch(2, |world| {
/// # let id = world.all_reduce_value(std::process::id(), weft::op::Max)?;
/// # let path = std::env::temp_dir().join(format!("weft-matrix-{id}"));
/// // Each rank writes its column of a 3 by 2 matrix.
/// let mut file = File::open(world, &path, Access::Create)?;
/// file.set_view(0, &Layout::<u8>::subarray([3, 2], [3, 1], [0, world.rank()])?)?;
/// file.write_all(0, &[world.rank() as u8; 3])?;
/// file.close()?;
/// assert_eq!(std::fs::read(&path).unwrap(), [0, 1, 0, 1, 0, 1]);
/// # world.barrier()?; let _ = std::fs::remove_file(path);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub struct File {
    inner: Gated<Inner>,
    is_closed: bool,
}

/// The engine's arguments for an access.
#[inline]
fn describe(
    direction: Direction,
    scope: weft_io::Scope,
    at: Position,
    buffer: Raw,
) -> (Start, Result<weft_io::Data>) {
    let mut data = Ok(weft_io::Data {
        direction,
        buffer,
        // These serve only to convert to other representations.
        base: std::ptr::null_mut(),
        datatype: Datatype::BYTE,
        handle: 0,
    });
    let start = match at {
        Position::Offset(offset) => Start::Offset(i64::try_from(offset).unwrap_or_else(|_| {
            data = Err(error!(Arg, "the offset {offset} is beyond any file"));
            0
        })),
        Position::Next => Start::Individual,
        Position::Shared if scope == Collective => Start::Ordered,
        Position::Shared => Start::Shared,
    };
    (start, data)
}

/// ```
/// use weft::{Access, File, Position};
///
/// # weft::run(|world| {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("letters");
/// let mut file = File::open_with_hints(world, path, Access::CreateNew, &[("cb_nodes", "1")])?;
/// file.write(Position::Next, "abc")?;
/// weft::scope(|scope| file.start_write(scope, Position::Next, "def").map(drop))?;
/// file.set_size(5)?;
/// file.sync()?;
///
/// let [mut first, mut second, mut third] = [[0u8; 2]; 3];
/// file.read(0, &mut first)?;
/// weft::scope(|scope| file.start_read(scope, 2, &mut second).map(drop))?;
/// assert_eq!((file.read_all(4, &mut third)?, file.size()?), (1, 5));
/// assert_eq!([first, second, third].as_flattened(), b"abcde\0");
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl File {
    /// Opens the file on all ranks, or fails on all. Collective (`MPI_File_open`).
    pub fn open(comm: &Comm, path: impl AsRef<Path>, access: Access) -> Result<Self> {
        Self::open_with_hints(comm, path, access, &[])
    }

    /// As [`open`](Self::open), with MPI-IO hints such as `("cb_nodes", "4")`.
    pub fn open_with_hints(
        comm: &Comm,
        path: impl AsRef<Path>,
        access: Access,
        hints: &[(&str, &str)],
    ) -> Result<Self> {
        let name = path.as_ref().as_os_str().as_bytes();
        let mode = match access {
            Access::Read => Mode::READ_ONLY,
            Access::Update => Mode::READ_WRITE,
            Access::Create => Mode::READ_WRITE.with(Mode::CREATE),
            Access::CreateNew => Mode::READ_WRITE.with(Mode::CREATE).with(Mode::EXCLUSIVE),
        };
        let hint = |key: &str| Some(hints.iter().rfind(|it| it.0 == key)?.1.to_owned());
        let mut file = comm.set_up("File::open", (), |_, comm| {
            let inner = Gated::new(weft_io::File::open(comm, Ok((name, mode)), &hint)?);
            let is_closed = false;
            Ok(Self { inner, is_closed })
        })?;
        if access == Access::Create {
            file.set_size(0)?;
        }
        Ok(file)
    }

    /// Takes `self` exclusively, since the engine's file serves one thread at a time.
    #[inline(always)]
    fn call<T>(&mut self, name: &'static str, body: impl FnOnce(&Inner) -> Result<T>) -> Result<T> {
        call(name, |stay| body(self.inner.get(stay)))
    }

    /// As [`Self::call`], once all ranks are known to make this call.
    #[inline]
    fn collective<T>(
        &mut self,
        name: &'static str,
        body: impl FnOnce(&Inner) -> Result<T>,
    ) -> Result<T> {
        self.require_same_call(name, name)?;
        self.call(name, body)
    }

    /// The engine trusts what the ranks tell each other within a collective call.
    fn require_same_call(&mut self, name: &'static str, form: &str) -> Result<()> {
        self.call(name, |file| {
            file.comm().engine().block_on(file.agree_on_call(form))
        })
    }

    /// Closes the file, after which any process sees what was written. Collective.
    pub fn close(mut self) -> Result<()> {
        self.require_same_call("close", "close")?;
        self.is_closed = true;
        self.call("close", |file| file.close())
    }

    /// The length in bytes.
    pub fn size(&mut self) -> Result<usize> {
        self.call("size", |file| file.size())
    }

    /// Cuts the file off, or extends it with zeros. Collective.
    pub fn set_size(&mut self, bytes: usize) -> Result<()> {
        self.collective("set_size", |file| file.set_size(Ok(bytes)))
    }

    /// Puts what all ranks have written on the disk. Collective.
    pub fn sync(&mut self) -> Result<()> {
        self.collective("sync", |file| file.sync())
    }

    /// From now on this rank sees only the items that `layout` selects, repeated from byte `start`
    /// on, and offsets count those items. Collective (`MPI_File_set_view`).
    pub fn set_view<T: Data>(&mut self, start: usize, layout: &Layout<T>) -> Result<()> {
        let given = if T::DENSE {
            let view = ViewArguments {
                etype: T::datatype().clone(),
                filetype: layout.datatype.clone(),
                representation: Representation::Native,
            };
            Ok((Displacement::Bytes(start), view))
        } else {
            let name = std::any::type_name::<T>();
            Err(error!(
                Type,
                "a view needs items that lie in memory as in the file, and {name} has padding or \
                 is not repr(C)"
            ))
        };
        self.collective("set_view", |file| file.set_view(given, &|_| None))
    }

    /// Gives the number of bytes moved.
    #[inline]
    fn access(
        &mut self,
        name: &'static str,
        (direction, scope): (Direction, weft_io::Scope),
        at: Position,
        buffer: Raw,
    ) -> Result<usize> {
        let (start, data) = describe(direction, scope, at, buffer);
        match (scope, start) {
            (Independent, _) => {}
            (_, Start::Ordered) => self.require_same_call(name, &format!("{name} in order"))?,
            _ => self.require_same_call(name, name)?,
        }
        self.call(name, |file| {
            // SAFETY: see the module.
            Ok(unsafe { file.access(start, scope, data) }?.bytes)
        })
    }

    fn start(
        &mut self,
        name: &'static str,
        direction: Direction,
        at: Position,
        buffer: Raw,
    ) -> Result<RequestId> {
        let (start, data) = describe(direction, Independent, at, buffer);
        // SAFETY: see the module.
        self.call(name, |file| unsafe { file.start(start, Independent, data) })
    }

    /// Fills `buffer`, up to the end of the file, and gives the number of whole items read.
    pub fn read<B: BufferMut + ?Sized>(
        &mut self,
        at: impl Into<Position>,
        buffer: &mut B,
    ) -> Result<usize> {
        let bytes = self.access("read", (Read, Independent), at.into(), buffer.raw_mut());
        bytes.map(items_in::<B::Item>)
    }

    /// As [`read`](Self::read), but collective, which is faster where the ranks' parts interleave.
    pub fn read_all<B: BufferMut + ?Sized>(
        &mut self,
        at: impl Into<Position>,
        buffer: &mut B,
    ) -> Result<usize> {
        let bytes = self.access("read_all", (Read, Collective), at.into(), buffer.raw_mut());
        bytes.map(items_in::<B::Item>)
    }

    /// Writes all of `data`.
    pub fn write(&mut self, at: impl Into<Position>, data: &(impl Buffer + ?Sized)) -> Result<()> {
        let written = self.access("write", (Write, Independent), at.into(), data.raw());
        written.map(drop)
    }

    /// As [`write`](Self::write), but collective, which is faster where the ranks' parts interleave.
    pub fn write_all(
        &mut self,
        at: impl Into<Position>,
        data: &(impl Buffer + ?Sized),
    ) -> Result<()> {
        let written = self.access("write_all", (Write, Collective), at.into(), data.raw());
        written.map(drop)
    }

    /// Starts a [`read`](Self::read) in a [`scope`](crate::scope()).
    pub fn start_read<'scope, B: BufferMut + ?Sized>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        at: impl Into<Position>,
        buffer: &'scope mut B,
    ) -> Result<Receive<'scope, B>> {
        let at = at.into();
        scope.lend(buffer, |buffer| self.start("start_read", Read, at, buffer))
    }

    /// Starts a [`write`](Self::write) in a [`scope`](crate::scope()).
    pub fn start_write<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        at: impl Into<Position>,
        data: &'scope (impl Buffer + ?Sized),
    ) -> Result<Request<'scope>> {
        Ok(scope.adopt(self.start("start_write", Write, at.into(), data.raw())?))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if self.is_closed {
            return;
        }
        inside(|stay| {
            // Other ranks may use its shared pointer until they have dropped it too.
            let kept = ManuallyDrop::new(self.inner.get(stay).clone());
            let comm = kept.comm().clone();
            if stay.is_running() {
                let all_done = kept.agree_on_call("drop");
                in_background(&comm, async move {
                    all_done.await?;
                    drop(ManuallyDrop::into_inner(kept));
                    Ok(())
                });
            }
        });
    }
}
