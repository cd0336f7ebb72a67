//! Files, their views and their error handlers (MPI 5.0, chapter 14).
//!
//! Errors in calls on files return by default, so a collective call must not leave before it has
//! met the other ranks. Its body takes the arguments unchecked, and passes on how the checks went.

pub mod access;
pub mod datarep;

use std::cell::OnceCell;

use weft_io::{Displacement, Mode, ViewArguments, Whence};

use crate::bodies::errhandler::Errhandler;
use crate::bodies::hints::{self, Hint, Hinted};
use crate::prelude::*;
use crate::table::Object;

pub type File = Rc<weft_io::File>;

const MODES: [(&Constant, Mode); 9] = [
    (MPI_MODE_RDONLY, Mode::READ_ONLY),
    (MPI_MODE_WRONLY, Mode::WRITE_ONLY),
    (MPI_MODE_RDWR, Mode::READ_WRITE),
    (MPI_MODE_CREATE, Mode::CREATE),
    (MPI_MODE_EXCL, Mode::EXCLUSIVE),
    (MPI_MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
    (MPI_MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
    (MPI_MODE_SEQUENTIAL, Mode::SEQUENTIAL),
    (MPI_MODE_APPEND, Mode::APPEND),
];

impl Kind for File {
    const NULL: &Constant = MPI_FILE_NULL;
    const ERROR: ErrorClass = ErrorClass::File;
    const HAS_ERRHANDLER: bool = true;
    const ALWAYS_A_POINTER: bool = true;

    #[inline(always)]
    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<File>> = Gated::new(Table::new());
        &TABLE
    }

    /// A request fails on the file's communicator, which so leads to the file's handler.
    fn got_handle(call: &Call, object: &Object<Self>) {
        let meta = object.meta();
        object.value.comm().attachment.get_or_init(|| meta.clone());
        let inherited = null_file(call).errhandler.borrow().clone();
        meta.errhandler.replace(inherited);
    }

    fn null_meta(call: &Call) -> Option<Rc<Meta>> {
        Some(null_file(call))
    }
}

impl Hinted for File {
    const HINTS: &[Hint] = &[Hint::ASSERTED_MEMORY_KINDS, Hint::MEMORY_KINDS];
}

/// Holds the handler for new files, and for errors that belong to no open file (MPI 5.0, 14.7).
fn null_file(call: &Call) -> Rc<Meta> {
    static META: Gated<OnceCell<Rc<Meta>>> = Gated::new(OnceCell::new());
    let meta = META.get(call).get_or_init(|| {
        let meta = Meta::new(call.value(MPI_FILE_NULL) as usize);
        meta.errhandler.replace(Some(Errhandler::Return));
        Rc::new(meta)
    });
    meta.clone()
}

fn optional(info: &Handle<Info>) -> Result<Option<Info>> {
    Ok(<Option<&Info>>::read(info)?.cloned())
}

fn lookup(info: &Result<Option<Info>>) -> impl Fn(&str) -> Option<String> {
    |key| info.as_ref().ok()?.as_ref()?.get(key)
}

fn bytes_of(text: &Text) -> Result<&[u8]> {
    <&CStr>::read(text).map(CStr::to_bytes)
}

fn mode_of(call: &Call, amode: i32) -> Result<Mode> {
    let (mut mode, mut unknown) = (Mode::default(), amode);
    for (constant, flag) in MODES {
        if amode & call.value(constant) != 0 {
            (mode, unknown) = (mode.with(flag), unknown & !call.value(constant));
        }
    }
    match unknown {
        0 => Ok(mode),
        _ => Err(error!(Amode, "amode = {amode} has bits that name no mode")),
    }
}

pub fn open(
    call: &Call,
    comm: &Handle<Rc<Comm>>,
    filename: Text,
    amode: i32,
    info: &Handle<Info>,
    place: HandlePlace<File>,
) -> Result<()> {
    call.blame(null_file(call));
    let info = optional(info);
    let given = (place.set_null().and(info.clone()))
        .and_then(|_| Ok((bytes_of(&filename)?, mode_of(call, amode)?)));
    let file = weft_io::File::open(comm.get()?, given, &lookup(&info))?;
    let handle = RawHandle(crate::objects::new_handle(call, file)?);
    hints::adopt::<File>(call, handle, info?.as_ref())?.store(&place)
}

pub fn close(call: &Call, place: HandlePlace<File>) -> Result<()> {
    call.blame(null_file(call));
    let closed = place.get()?.close();
    place.free().and(closed)
}

pub fn delete(call: &Call, filename: Text, info: &Handle<Info>) -> Result<()> {
    call.blame(null_file(call));
    optional(info)?;
    weft_io::delete(bytes_of(&filename)?)
}

pub fn set_size(_: &Call, file: &File, size: Int) -> Result<()> {
    file.set_size(size.get())
}

pub fn preallocate(_: &Call, file: &File, size: Int) -> Result<()> {
    file.preallocate(size.get())
}

pub fn size(_: &Call, file: &File) -> Result<usize> {
    file.size()
}

pub fn group(_: &Call, file: &File) -> Result<Group> {
    Ok(file.comm().group().clone())
}

pub fn amode(call: &Call, file: &File) -> Result<i32> {
    let set = MODES.iter().filter(|(_, flag)| file.mode().has(*flag));
    Ok(set.map(|(constant, _)| call.value(constant)).sum())
}

pub fn set_info(call: &Call, file: &Handle<File>, info: &Handle<Info>) -> Result<()> {
    let info = optional(info);
    (file.get()?).set_hints(info.clone().map(drop), &lookup(&info))?;
    hints::set(call, file, info?.as_ref())
}

pub fn get_info(call: &Call, file: &Handle<File>) -> Result<Info> {
    let info = hints::get(call, file)?;
    for (key, value) in file.get()?.hints() {
        if value.len() < call.limit(MPI_MAX_INFO_VAL) {
            info.set(key, value);
        }
    }
    Ok(info)
}

pub fn set_view(
    call: &Call,
    file: &File,
    disp: Int,
    etype: &Handle<Datatype>,
    filetype: &Handle<Datatype>,
    datarep: Text,
    info: &Handle<Info>,
) -> Result<()> {
    let info = optional(info);
    let given = info.clone().and_then(|_| {
        let displacement = match disp.is(MPI_DISPLACEMENT_CURRENT) {
            true => Displacement::Current,
            false => Displacement::Bytes(disp.get()?),
        };
        let arguments = ViewArguments {
            etype: etype.get()?.clone(),
            filetype: filetype.get()?.clone(),
            representation: datarep::named(call, bytes_of(&datarep)?)?,
        };
        Ok((displacement, arguments))
    });
    file.set_view(given, &lookup(&info))
}

pub fn get_view(call: &Call, file: &File, datarep: Text) -> Result<(usize, Datatype, Datatype)> {
    let view = file.view();
    let given = &view.arguments;
    datarep.write(
        given.representation.name(),
        call.limit(MPI_MAX_DATAREP_STRING),
    )?;
    Ok((
        view.displacement,
        given.etype.clone(),
        given.filetype.clone(),
    ))
}

pub fn type_extent(_: &Call, file: &File, datatype: &Datatype) -> Result<isize> {
    let in_file = file.view().arguments.representation.in_file(datatype)?;
    Ok(in_file.extent())
}

pub fn byte_offset(_: &Call, file: &File, offset: usize) -> Result<usize> {
    file.view().address(offset)
}

fn whence_of(whence: Int) -> Result<Whence> {
    let all = [
        (MPI_SEEK_SET, Whence::Set),
        (MPI_SEEK_CUR, Whence::Current),
        (MPI_SEEK_END, Whence::End),
    ];
    let found = all.into_iter().find(|(constant, _)| whence.is(constant));
    let refusal = || {
        error!(
            Arg,
            "{whence} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"
        )
    };
    found.map(|(_, whence)| whence).ok_or_else(refusal)
}

pub fn seek(_: &Call, file: &File, offset: i64, whence: Int) -> Result<()> {
    file.seek(offset, whence_of(whence)?)
}

pub fn seek_shared(_: &Call, file: &File, offset: i64, whence: Int) -> Result<()> {
    file.seek_shared(offset, whence_of(whence))
}

pub fn position(_: &Call, file: &File) -> Result<usize> {
    file.position()
}

pub fn shared_position(_: &Call, file: &File) -> Result<usize> {
    file.shared_position()
}

pub fn set_atomicity(_: &Call, file: &File, flag: bool) -> Result<()> {
    file.set_atomic(flag)
}

pub fn atomicity(_: &Call, file: &File) -> Result<bool> {
    Ok(file.is_atomic())
}

pub fn sync(_: &Call, file: &File) -> Result<()> {
    file.sync()
}
