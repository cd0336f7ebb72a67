//! Files, and reading and writing them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use weft_core::Status;
use weft_io::{File, Mode};
use weft_otf2::constants::{AccessMode, CreationFlags, IoFlags, IoMode, StatusFlags, Whence};

use super::requests::Work;
use super::{FileAction, Part, Step};
use crate::trace::MPI_IO;

#[derive(Clone, Copy)]
pub struct Access {
    handle: u32,
    mode: IoMode,
}

pub struct Opened {
    handle: u32,
    /// The split collective that is under way, with its serial number and its procedure.
    split: Option<(Access, u64, usize)>,
}

fn flags_of(mode: Mode) -> (AccessMode, CreationFlags, StatusFlags) {
    let access = match (mode.has(Mode::READ_ONLY), mode.has(Mode::WRITE_ONLY)) {
        (true, _) => AccessMode::READ_ONLY,
        (_, true) => AccessMode::WRITE_ONLY,
        _ => AccessMode::READ_WRITE,
    };
    let bit = |flag, bit| if mode.has(flag) { bit } else { 0 };
    let creation = bit(Mode::CREATE, CreationFlags::CREATE.0)
        | bit(Mode::EXCLUSIVE, CreationFlags::EXCLUSIVE.0)
        | bit(Mode::SEQUENTIAL, CreationFlags::NO_SEEK.0)
        | bit(Mode::UNIQUE_OPEN, CreationFlags::UNIQUE.0);
    let status = bit(Mode::APPEND, StatusFlags::APPEND.0)
        | bit(Mode::DELETE_ON_CLOSE, StatusFlags::DELETE_ON_CLOSE.0);
    (access, CreationFlags(creation), StatusFlags(status))
}

impl Step<'_> {
    pub(super) fn file_call(&mut self, action: FileAction) -> Option<()> {
        let (end, procedure) = (self.end, self.call.index());
        if action == FileAction::Delete {
            let file = self.named_file()?;
            self.writer(file)?.io_delete(end, MPI_IO, file);
            return Some(());
        }
        let file = self.part(Part::File)?.file()?;
        if action == FileAction::Open {
            return self.open_file(&file);
        }
        let handle = self.opened(&file)?.handle;
        let status = self.part(Part::Status).and_then(|it| it.status_at(0));
        match action {
            FileAction::Open | FileAction::Close | FileAction::Delete => None,
            FileAction::Seek { shared } => self.seek(&file, handle, shared),
            FileAction::Sync => {
                let (access, serial) = self.begin_access(handle, IoFlags::COLLECTIVE.0);
                self.end_access(access, serial, procedure, None)
            }
            FileAction::Access { collective } => {
                let flags = if collective { IoFlags::COLLECTIVE.0 } else { 0 };
                if self.part(Part::Request).is_some() {
                    let (access, serial) =
                        self.begin_access(handle, flags | IoFlags::NON_BLOCKING.0);
                    return self.add_started_request(Work::File(access), serial);
                }
                let (access, serial) = self.begin_access(handle, flags);
                self.end_access(access, serial, procedure, status)
            }
            FileAction::BeginSplit => {
                let flags = IoFlags::COLLECTIVE.0 | IoFlags::NON_BLOCKING.0;
                let (access, serial) = self.begin_access(handle, flags);
                self.opened(&file)?.split = Some((access, serial, procedure));
                Some(())
            }
            FileAction::EndSplit => {
                let (access, serial, starter) = self.opened(&file)?.split.take()?;
                self.end_access(access, serial, starter, status)
            }
        }
    }

    fn opened(&mut self, file: &Rc<File>) -> Option<&mut Opened> {
        self.state.files.get_mut(&Rc::as_ptr(file))
    }

    fn named_file(&mut self) -> Option<u32> {
        let name = OsStr::from_bytes(self.call.named("filename")?.text()?.to_bytes());
        let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
        Some(self.define(|objects| objects.file(path.to_string_lossy().into())))
    }

    fn open_file(&mut self, file: &Rc<File>) -> Option<()> {
        let comm = self.comm_reference(&self.part(Part::Comm)?.comm()?);
        let (path, end) = (self.named_file()?, self.end);
        let handle = self.define(|objects| objects.add_handle(file.comm(), comm, path));
        (self.state.files).insert(
            Rc::as_ptr(file),
            Opened {
                handle,
                split: None,
            },
        );
        let (access, creation, status) = flags_of(file.mode());
        self.writer(handle)?
            .io_create(end, handle, access, creation, status);
        Some(())
    }

    pub(super) fn close_file(&mut self, file: &Rc<File>) -> Option<()> {
        let (handle, end) = (self.state.files.remove(&Rc::as_ptr(file))?.handle, self.end);
        self.writer(handle)?.io_destroy(end, handle);
        Some(())
    }

    /// The offset and the result count elementary types, as the program's do.
    fn seek(&mut self, file: &File, handle: u32, shared: bool) -> Option<()> {
        let (offset, whence) = (
            self.call.named("offset")?.int()?,
            self.call.named("whence")?,
        );
        let whence = match (whence.is("MPI_SEEK_SET"), whence.is("MPI_SEEK_CUR")) {
            (true, _) => Whence::START,
            (_, true) => Whence::CURRENT,
            _ => Whence::END,
        };
        // Asking for the shared pointer would communicate, so OTF2's "undefined" stands for it.
        let result = (!shared).then(|| file.position().ok()).flatten();
        let (result, end) = (result.map_or(u64::MAX, |it| it as u64), self.end);
        self.writer(handle)?
            .io_seek(end, handle, offset, whence, result);
        Some(())
    }

    fn begin_access(&mut self, handle: u32, flags: u32) -> (Access, u64) {
        let mode = match (self.part(Part::SendBuffer), self.part(Part::ReceiveBuffer)) {
            (Some(_), _) => IoMode::WRITE,
            (_, Some(_)) => IoMode::READ,
            _ => IoMode::FLUSH,
        };
        let bytes = self.bytes(Part::SendCount, Part::SendType);
        let (serial, begin, end) = (self.next_serial(), self.begin, self.end);
        if let Some(writer) = self.writer(handle) {
            writer.io_begin(begin, handle, mode, IoFlags(flags), bytes, serial);
            if flags & IoFlags::NON_BLOCKING.0 != 0 {
                writer.io_issued(end, handle, serial);
            }
        }
        (Access { handle, mode }, serial)
    }

    pub(super) fn end_access(
        &mut self,
        Access { handle, mode }: Access,
        serial: u64,
        starter: usize,
        status: Option<Status>,
    ) -> Option<()> {
        let (bytes, end) = (status.map_or(0, |status| status.bytes as u64), self.end);
        match mode {
            IoMode::READ => self.count_bytes(starter, 0, bytes),
            _ => self.count_bytes(starter, bytes, 0),
        }
        self.writer(handle)?.io_complete(end, handle, bytes, serial);
        Some(())
    }
}
