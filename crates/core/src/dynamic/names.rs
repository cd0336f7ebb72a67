//! Name publishing (MPI 5.0, 11.9.4).
//!
//! A published name is a file in a folder of the user's, so it works under any launcher and between
//! jobs. Its publisher holds a lock on it, and a file without one is left from a process that died.
//! Jobs may publish the same name, so each file is also named after its publisher.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Engine, Result, error};

/// The names that this process has published.
#[derive(Default)]
pub struct Names(RefCell<HashMap<Vec<u8>, Entry>>);

struct Entry {
    port: Vec<u8>,
    path: PathBuf,
    _lock: File,
}

impl Drop for Entry {
    fn drop(&mut self) {
        // One that stays is without a lock, and so counts as gone.
        let _ = fs::remove_file(&self.path);
    }
}

fn folder(engine: &Engine) -> io::Result<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".cache/weft/names"));
    match engine.settings().name_directory.as_str() {
        "" => default().ok_or_else(|| io::Error::other("there is no home directory")),
        given => std::path::absolute(given),
    }
}

/// How the names of a service's files begin.
fn stem(service: &[u8]) -> String {
    format!("{:016x}-", weft_bootstrap::name_from(service))
}

fn write_entry(engine: &Engine, service: &[u8], port: &[u8]) -> io::Result<Entry> {
    let folder = folder(engine)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;
    let name = format!("{}{:x}", stem(service), engine.name_of(engine.me()));
    // It gets its name only once it is whole and locked.
    let (draft, path) = (folder.join(format!(".{name}")), folder.join(name));
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600);
    let mut file = options.open(&draft)?;
    // Where the file system has no locks, readers take every file for live.
    let _ = file.try_lock();
    let written = file.write_all(&[service, port].join(&0));
    let written = written.and_then(|()| file.sync_data());
    let named = written.and_then(|()| fs::rename(&draft, &path));
    named.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(Entry {
        port: port.into(),
        path,
        _lock: file,
    })
}

/// The port in a live file of the service, and when it was published.
fn read_entry(path: &Path, service: &[u8]) -> Option<(SystemTime, Vec<u8>)> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    if file.try_lock_shared().is_ok() {
        let _ = fs::remove_file(path);
        return None;
    }
    file.read_to_end(&mut bytes).ok()?;
    let port = bytes.strip_prefix(service)?.strip_prefix(&[0])?;
    Some((file.metadata().ok()?.modified().ok()?, port.into()))
}

impl Names {
    pub fn publish(&self, engine: &Engine, service: &[u8], port: &[u8]) -> Result<()> {
        let name = String::from_utf8_lossy(service);
        if self.0.borrow().contains_key(service) {
            return Err(error!(
                Service,
                "service_name = {name:?} is published already"
            ));
        }
        let entry = write_entry(engine, service, port).map_err(|cause| {
            error!(
                Service,
                "cannot publish {name:?} in WEFT_NAME_DIRECTORY: {cause}"
            )
        })?;
        self.0.borrow_mut().insert(service.into(), entry);
        Ok(())
    }

    pub fn unpublish(&self, service: &[u8], port: &[u8]) -> Result<()> {
        let mut published = self.0.borrow_mut();
        if published.get(service).is_none_or(|it| it.port != port) {
            let name = String::from_utf8_lossy(service);
            return Err(error!(
                Service,
                "this process has not published service_name = {name:?} with this port"
            ));
        }
        published.remove(service);
        Ok(())
    }

    /// Prefers a publisher of this job or one connected to it, and then the latest.
    pub fn look_up(engine: &Engine, service: &[u8]) -> Result<Vec<u8>> {
        let (files, stem) = (folder(engine).and_then(fs::read_dir), stem(service));
        let candidates = files.into_iter().flatten().flatten().filter_map(|file| {
            let name = file.file_name();
            let publisher = u64::from_str_radix(name.to_str()?.strip_prefix(&stem)?, 16).ok()?;
            let entry = read_entry(&file.path(), service)?;
            Some((engine.strangers.is_known(publisher), entry))
        });
        let name = String::from_utf8_lossy(service);
        let port = candidates.max().map(|(_, (_, port))| port);
        port.ok_or_else(|| error!(Name, "service_name = {name:?} is not published"))
    }

    pub(crate) fn withdraw_all(&self) {
        self.0.take();
    }
}
