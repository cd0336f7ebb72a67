//! An open file, and the calls on it that move no data (MPI 5.0, 14.2, 14.3 and 14.6).
//!
//! A collective call takes its arguments as a `Result`. A rank whose arguments are bad still takes
//! part, and the call fails on all ranks.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use weft_bootstrap::name_from;
use weft_core::{Comm, Engine, Result, Worker, error};

use crate::access::Split;
use crate::agreement::{compare, on_first_rank, together, verdict};
use crate::hints::{self, Hints};
use crate::pointer::SharedPointer;
use crate::storage::{Storage, failure};
use crate::two_phase::Aggregators;
use crate::{Direction, Displacement, Lookup, Mode, View, ViewArguments};

/// MPICH takes these before a file's name to choose a driver, and programs have come to write them.
const DRIVER_PREFIXES: [&str; 4] = ["ufs:", "nfs:", "lustre:", "gpfs:"];

pub struct File {
    /// The file's own duplicate of the communicator.
    pub(crate) comm: Rc<Comm>,
    pub(crate) spans_nodes: bool,
    pub(crate) storage: Arc<Storage>,
    pub(crate) mode: Mode,
    /// Absolute, since the program may change its directory. Only on rank 0.
    delete_on_close: Option<PathBuf>,
    pub(crate) hints: Cell<Hints>,
    pub(crate) atomic: Cell<bool>,
    view: RefCell<Rc<View>>,
    /// The individual file pointer.
    pub(crate) offset: Cell<usize>,
    pub(crate) shared_pointer: SharedPointer,
    /// Chosen when first needed after a change of hints.
    pub(crate) aggregators: RefCell<Option<Rc<Aggregators>>>,
    pub(crate) worker: Worker,
    /// Nonblocking accesses that are not complete.
    pub(crate) pending: Cell<usize>,
    pub(crate) split: Cell<Option<Split>>,
}

#[derive(Clone, Copy)]
pub enum Whence {
    Set,
    Current,
    End,
}

fn path_of(name: &[u8]) -> &Path {
    let mut prefixes = DRIVER_PREFIXES.iter();
    let bare = prefixes.find_map(|prefix| name.strip_prefix(prefix.as_bytes()));
    Path::new(std::ffi::OsStr::from_bytes(bare.unwrap_or(name)))
}

fn remove(path: &Path) -> Result<()> {
    std::fs::remove_file(path).map_err(|cause| failure("delete", path, cause))
}

pub fn delete(name: &[u8]) -> Result<()> {
    remove(path_of(name))
}

impl File {
    pub fn open(comm: &Rc<Comm>, given: Result<(&[u8], Mode)>, info: Lookup) -> Result<Rc<Self>> {
        comm.require_intra()?;
        let (engine, is_first) = (comm.engine(), comm.rank() == 0);
        let comm = engine.block_on(comm.dup())?;
        let given = given.and_then(|(name, mode)| Ok((path_of(name), mode.checked()?)));
        let bits = given.as_ref().map_or(0, |(_, mode)| mode.0.into());
        let (path, mode) = together(&comm, given, &[("amode", bits)])?;

        // Rank 0 goes first, so that one rank creates the file and a bad name is tried once.
        let open = |creation| engine.call_out(|| Storage::open(path, mode, creation));
        let permissions = hints::permissions(info);
        let first = is_first.then(|| open(Some(permissions))).transpose();
        let first = together(&comm, first, &[])?;
        let opened = first.map_or_else(|| open(None), Ok).and_then(|storage| {
            let appends = mode.has(Mode::APPEND);
            let offset = if appends { storage.size()? } else { 0 };
            let doomed = is_first && mode.has(Mode::DELETE_ON_CLOSE);
            let doomed = doomed.then(|| std::path::absolute(path)).transpose();
            let doomed = doomed.map_err(|cause| failure("find the folder of", path, cause))?;
            Ok((storage, offset, doomed))
        });
        let (storage, offset, delete_on_close) = together(&comm, opened, &[])?;

        let nodes: HashSet<_> = comm.group().iter().map(|it| engine.node_of(it)).collect();
        let file = Self {
            spans_nodes: nodes.len() > 1,
            hints: Cell::new(Hints::defaults(&storage, nodes.len())),
            storage: Arc::new(storage),
            mode,
            delete_on_close,
            atomic: Cell::new(false),
            view: RefCell::default(),
            offset: Cell::new(offset),
            shared_pointer: SharedPointer::new(&comm)?,
            aggregators: RefCell::default(),
            worker: Worker::default(),
            pending: Cell::new(0),
            split: Cell::new(None),
            comm,
        };
        file.adopt_hints(info)?;
        on_first_rank(&file.comm, Ok(offset), &[], |offset| {
            file.shared_pointer.set(offset)
        })?;
        Ok(Rc::new(file))
    }

    /// Fails on all ranks unless all give the same `call`. If every collective call on the file
    /// begins with this, no rank takes the data of one call for that of another.
    pub fn agree_on_call(&self, call: &str) -> impl Future<Output = Result<()>> + use<> {
        let same = [("the collective call", name_from(call))];
        (self.comm).collective(async move |turn| compare(turn, Ok(()), &same).await)
    }

    /// Even if this fails, the file is closed once it is dropped.
    pub fn close(&self) -> Result<()> {
        self.settle();
        if let Some(split) = self.split.take() {
            self.engine().free_request(split.request)?;
        }
        let flushed = self.engine().call_out(|| self.storage.flush());
        let flushed = together(&self.comm, flushed, &[]);
        let deleted = self.delete_on_close.as_deref().map_or(Ok(()), remove);
        let deleted = together(&self.comm, deleted, &[]);
        self.shared_pointer.free().and(flushed).and(deleted)
    }

    /// Waits for the nonblocking accesses, whose requests the program may have freed.
    fn settle(&self) {
        self.engine().wait_until(|| self.pending.get() == 0);
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Rc<Engine> {
        self.comm.engine()
    }

    /// The communicator on which the file's requests fail.
    pub fn comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn size(&self) -> Result<usize> {
        self.storage.size()
    }

    pub fn set_size(&self, size: Result<usize>) -> Result<()> {
        self.resize(size, Storage::set_size)
    }

    pub fn preallocate(&self, size: Result<usize>) -> Result<()> {
        self.resize(size, Storage::preallocate)
    }

    fn resize(&self, size: Result<usize>, how: fn(&Storage, usize) -> Result<()>) -> Result<()> {
        self.settle();
        let permitted = self.mode.permit(Direction::Write);
        let size = permitted.and(self.mode.permit_random_access()).and(size);
        let same = [("size", size.as_ref().map_or(0, |&size| size as u64))];
        on_first_rank(&self.comm, size, &same, |size| {
            self.engine().call_out(|| how(&self.storage, size))
        })
    }

    /// When this returns on any rank, what all ranks wrote is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.settle();
        let synced = self.engine().call_out(|| self.storage.sync());
        together(&self.comm, synced, &[])
    }

    pub fn is_atomic(&self) -> bool {
        self.atomic.get()
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.settle();
        together(&self.comm, Ok(()), &[("flag", atomic.into())])?;
        self.atomic.set(atomic);
        Ok(())
    }

    /// The hints in use, as keys and values.
    pub fn hints(&self) -> Vec<(&'static str, Vec<u8>)> {
        let hints = self.hints.get().list().into_iter();
        let name = self.storage.path().as_os_str().as_bytes().to_vec();
        let hints = hints.map(|(key, value)| (key, value.into_bytes()));
        hints.chain([("filename", name)]).collect()
    }

    pub fn set_hints(&self, checked: Result<()>, info: Lookup) -> Result<()> {
        self.settle();
        together(&self.comm, checked, &[])?;
        self.adopt_hints(info)
    }

    fn adopt_hints(&self, info: Lookup) -> Result<()> {
        let mut hints = [self.hints.get().updated(info, self.comm.size())];
        (self.comm).run_collective(async |turn| turn.bcast_values(&mut hints, 0).await)?;
        if self.hints.replace(hints[0]) != hints[0] {
            self.aggregators.take();
        }
        Ok(())
    }

    #[inline]
    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    pub fn set_view(
        &self,
        given: Result<(Displacement, ViewArguments)>,
        info: Lookup,
    ) -> Result<()> {
        self.settle();
        let is_sequential = self.mode.has(Mode::SEQUENTIAL);
        if is_sequential {
            // The shared pointer stands still once every rank is here.
            together(&self.comm, Ok(()), &[])?;
        }
        let view = given.and_then(|(displacement, arguments)| {
            let displacement = match (displacement, is_sequential) {
                (Displacement::Bytes(bytes), false) => bytes,
                (Displacement::Current, true) => self.view().address(self.shared_pointer.get()?)?,
                _ => {
                    return Err(error!(
                        Arg,
                        "disp must be MPI_DISPLACEMENT_CURRENT if, and only if, fh was opened \
                         with MPI_MODE_SEQUENTIAL"
                    ));
                }
            };
            View::new(displacement, arguments, !self.mode.has(Mode::READ_ONLY))
        });
        let (datarep, etype_size) = view.as_ref().map_or((0, 0), |view| {
            (
                name_from(view.arguments.representation.name()),
                view.etype_size as u64,
            )
        });
        let same = [("datarep", datarep), ("the size of etype", etype_size)];
        let checked = verdict(&view);
        on_first_rank(&self.comm, checked, &same, |()| self.shared_pointer.set(0))?;
        self.view.replace(Rc::new(view?));
        self.offset.set(0);
        self.adopt_hints(info)
    }

    pub fn position(&self) -> Result<usize> {
        self.mode.permit_random_access()?;
        Ok(self.offset.get())
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let target = self.target(self.position()?, offset, whence)?;
        self.offset.set(target);
        Ok(())
    }

    pub fn shared_position(&self) -> Result<usize> {
        self.shared_pointer.get()
    }

    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let whence = self.mode.permit_random_access().and(whence);
        let number = whence.as_ref().map_or(0, |&whence| whence as u64);
        let same = [("offset", offset as u64), ("whence", number)];
        on_first_rank(&self.comm, whence, &same, |whence| {
            let pointer = &self.shared_pointer;
            pointer.set(self.target(pointer.get()?, offset, whence)?)
        })
    }

    fn target(&self, current: usize, offset: i64, whence: Whence) -> Result<usize> {
        let origin = match whence {
            Whence::Set => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?),
        };
        let target = (origin as i64).checked_add(offset);
        (target.and_then(|target| target.try_into().ok())).ok_or_else(|| {
            error!(
                Arg,
                "offset = {offset} from position {origin} leads outside the view"
            )
        })
    }
}
