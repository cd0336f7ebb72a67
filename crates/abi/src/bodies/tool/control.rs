//! Control variables (MPI 5.0, 16.3.6): the settings, each as the text of its `WEFT_` variable.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use std::cell::RefCell;
use std::collections::BTreeMap;

use weft_core::Settings;
use weft_core::settings::{self, Description};
use weft_datatype::Basic;

use super::{Tokens, entry, give, give_text, give_token, give_type, index_of, refuse};
use crate::bodies::lifecycle;
use crate::prelude::*;

pub const COUNT: usize = settings::ALL.len();
/// The room for a value, which can be a path.
const CAPACITY: usize = 4096;

static HANDLES: Tokens<&Description> = Tokens::new(MPI_T_ERR_INVALID_HANDLE, 1);
/// What has been written, and once the rank has started, all that it started with.
static TEXTS: Gated<RefCell<BTreeMap<&str, String>>> = Gated::new(RefCell::new(BTreeMap::new()));

fn text_of(call: &Call, name: &str) -> Option<String> {
    let written = TEXTS.get(call).borrow().get(name).cloned();
    written.or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
}

/// The settings to start the rank with.
pub fn fix_settings(call: &Call) -> Result<Settings> {
    let settings = Settings::read(&|name| text_of(call, name))?;
    for Description { name, .. } in settings::ALL {
        let text = text_of(call, name).unwrap_or_default();
        TEXTS.get(call).borrow_mut().insert(name, text);
    }
    Ok(settings)
}

pub fn get_index(call: &Call, name: &CStr) -> Result<usize> {
    index_of(call, settings::ALL, |it| {
        it.name.as_bytes() == name.to_bytes()
    })
}

pub fn get_info(
    call: &Call,
    index: Int,
    name: Text,
    name_len: IntPlace,
    verbosity: IntPlace,
    datatype: HandlePlace<Datatype>,
    enumtype: Address,
    desc: Text,
    desc_len: IntPlace,
    bind: IntPlace,
    scope: IntPlace,
) -> Result<()> {
    let setting = entry(call, settings::ALL, index)?;
    give_text(setting.name, name, name_len)?;
    give_text(setting.help, desc, desc_len)?;
    give(MPI_T_VERBOSITY_USER_BASIC, verbosity)?;
    give_type(Basic::Char, datatype)?;
    give_token(0, enumtype)?;
    give(MPI_T_BIND_NO_OBJECT, bind)?;
    give(MPI_T_SCOPE_ALL_EQ, scope)
}

pub fn handle_alloc(call: &Call, index: Int, _object: Address) -> Result<(RawHandle, usize)> {
    let object = HANDLES.insert(call, entry(call, settings::ALL, index)?)?;
    Ok((RawHandle(object.handle), CAPACITY))
}

pub fn handle_free(call: &Call, handle: Address) -> Result<()> {
    HANDLES.free(call, handle).map(drop)
}

pub fn read(call: &Call, handle: Address, buf: Address) -> Result<()> {
    let setting = HANDLES.get(call, handle.pointer.addr())?.value;
    let text = text_of(call, setting.name).filter(|text| !text.trim().is_empty());
    // SAFETY: the buffer has room for the count that came with the handle.
    let buf = unsafe { Text::new(call, "buf", buf.pointer.cast()) };
    let text = text.as_deref().unwrap_or(setting.default);
    buf.write(text, CAPACITY).map(drop)
}

pub fn write(call: &Call, handle: Address, buf: Address) -> Result<()> {
    let setting = HANDLES.get(call, handle.pointer.addr())?.value;
    if lifecycle::runtime(call).is_some() {
        return Err(refuse(call, MPI_T_ERR_CVAR_SET_NEVER));
    }
    // SAFETY: a value of `MPI_CHAR` is a terminated string.
    let buf = unsafe { Text::new(call, "buf", buf.pointer.cast()) };
    let text = <&CStr>::read(&buf)?.to_string_lossy().into_owned();
    let trial = Settings::read(&|name| (name == setting.name).then(|| text.clone()));
    if trial.is_err() || text.len() >= CAPACITY {
        return Err(refuse(call, MPI_T_ERR_INVALID));
    }
    TEXTS.get(call).borrow_mut().insert(setting.name, text);
    Ok(())
}
