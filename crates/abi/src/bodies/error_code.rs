//! Error codes, classes and strings (MPI 5.0, 10.4 and 10.5).
//!
//! A code that Weft returns has its class in the low seven bits. The next seven number one of the
//! latest messages, so that `MPI_Error_string` can name the call and the argument.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;

use crate::classes::{CLASSES, constant_of};
use crate::prelude::*;

const CLASS_BITS: u32 = 7;
/// As many as keep every code within the standard ABI's `MPI_ERR_LASTCODE`.
const KEPT_MESSAGES: usize = 127;

/// A class or a code that the program added.
struct Added {
    class: c_int,
    string: Option<String>,
}

struct Codes {
    messages: RefCell<[(c_int, String); KEPT_MESSAGES]>,
    next_message: Cell<usize>,
    added: RefCell<BTreeMap<c_int, Added>>,
}

static CODES: Gated<Codes> = Gated::new(Codes {
    messages: RefCell::new([const { (0, String::new()) }; KEPT_MESSAGES]),
    next_message: Cell::new(0),
    added: RefCell::new(BTreeMap::new()),
});

/// A code of the class, whose string is `message`.
pub fn record(call: &Call, class: ErrorClass, message: String) -> c_int {
    let codes = CODES.get(call);
    let index = codes
        .next_message
        .replace((codes.next_message.get() + 1) % KEPT_MESSAGES);
    let code = call.value(constant_of(class)) | (index as c_int + 1) << CLASS_BITS;
    codes.messages.borrow_mut()[index] = (code, message);
    code
}

/// The class and the meaning of a code that the program did not add.
fn standard_class(call: &Call, code: c_int) -> Option<(&'static Constant, &'static str)> {
    if code == 0 {
        return Some((MPI_SUCCESS, "no error"));
    }
    if code == call.value(MPI_ERR_LASTCODE) {
        return Some((MPI_ERR_LASTCODE, "the last predefined error code"));
    }
    let mut tools = ALL
        .iter()
        .filter(|each| each.name.starts_with("MPI_T_ERR_"));
    if let Some(constant) = tools.find(|each| call.value(each) == code) {
        return Some((constant, "error in the tools interface"));
    }
    let is_ours = (0..=KEPT_MESSAGES as c_int).contains(&(code >> CLASS_BITS));
    let class = code & ((1 << CLASS_BITS) - 1);
    let row = CLASSES
        .iter()
        .find(|row| is_ours && call.value(row.1) == class)?;
    Some((row.1, row.2))
}

pub fn class_of(call: &Call, code: c_int) -> Option<c_int> {
    let added = CODES
        .get(call)
        .added
        .borrow()
        .get(&code)
        .map(|added| added.class);
    added.or_else(|| standard_class(call, code).map(|(class, _)| call.value(class)))
}

pub fn describe(call: &Call, code: c_int) -> Option<String> {
    let codes = CODES.get(call);
    if let Some(added) = codes.added.borrow().get(&code) {
        return Some(added.string.clone().unwrap_or_default());
    }
    let (class, meaning) = standard_class(call, code)?;
    let messages = codes.messages.borrow();
    let recorded = messages.iter().find(|(each, _)| code != 0 && *each == code);
    Some(recorded.map_or_else(
        || format!("{meaning} ({})", class.name),
        |(_, text)| text.clone(),
    ))
}

/// The value of `MPI_LASTUSEDCODE`: the largest class.
pub fn last_used(call: &Call) -> c_int {
    let added = CODES.get(call).added.borrow();
    let largest = added.iter().rfind(|(code, added)| added.class == **code);
    largest.map_or(call.value(MPI_ERR_LASTCODE), |(code, _)| *code)
}

fn unknown(code: Int) -> Error {
    error!(Arg, "{code} is not an error code")
}

fn not_added(code: Int) -> Error {
    error!(Arg, "{code} was not added by the program")
}

pub fn class(call: &Call, code: Int) -> Result<c_int> {
    class_of(call, code.get()?).ok_or_else(|| unknown(code))
}

pub fn string(call: &Call, code: Int, string: Text) -> Result<usize> {
    let text = describe(call, code.get()?).ok_or_else(|| unknown(code))?;
    string.write(text, call.limit(MPI_MAX_ERROR_STRING))
}

fn add(call: &Call, class: Option<c_int>) -> c_int {
    let mut added = CODES.get(call).added.borrow_mut();
    let last = added.keys().next_back().copied();
    let code = last.unwrap_or(call.value(MPI_ERR_LASTCODE)) + 1;
    added.insert(
        code,
        Added {
            class: class.unwrap_or(code),
            string: None,
        },
    );
    code
}

pub fn add_class(call: &Call) -> Result<c_int> {
    Ok(add(call, None))
}

pub fn add_code(call: &Call, class: Int) -> Result<c_int> {
    let value = class.get()?;
    if class_of(call, value) != Some(value) {
        return Err(error!(Arg, "{class} is not an error class"));
    }
    Ok(add(call, Some(value)))
}

pub fn add_string(call: &Call, code: Int, string: &CStr) -> Result<()> {
    let (len, limit) = (string.count_bytes(), call.limit(MPI_MAX_ERROR_STRING));
    if len > limit {
        return Err(error!(
            Arg,
            "string has {len} bytes, and the limit is {limit}"
        ));
    }
    let mut added = CODES.get(call).added.borrow_mut();
    let entry = added.get_mut(&code.get()?).ok_or_else(|| not_added(code))?;
    entry.string = Some(string.to_string_lossy().into_owned());
    Ok(())
}

pub fn remove_string(call: &Call, code: Int) -> Result<()> {
    let mut added = CODES.get(call).added.borrow_mut();
    let entry = added.get_mut(&code.get()?).ok_or_else(|| not_added(code))?;
    let removed = entry.string.take();
    removed
        .map(drop)
        .ok_or_else(|| error!(Arg, "{code} has no string"))
}

fn remove(call: &Call, code: Int, as_class: bool) -> Result<()> {
    let value = code.get()?;
    let mut added = CODES.get(call).added.borrow_mut();
    let entry = added.get(&value).ok_or_else(|| not_added(code))?;
    if (entry.class == value) != as_class {
        let actual = if as_class { "code" } else { "class" };
        return Err(error!(Arg, "{code} is an error {actual}"));
    }
    if entry.string.is_some() {
        return Err(error!(Arg, "{code} still has a string"));
    }
    if added
        .iter()
        .any(|(each, entry)| entry.class == value && *each != value)
    {
        return Err(error!(Arg, "{code} still has codes"));
    }
    added.remove(&value);
    Ok(())
}

pub fn remove_code(call: &Call, code: Int) -> Result<()> {
    remove(call, code, false)
}

pub fn remove_class(call: &Call, class: Int) -> Result<()> {
    remove(call, class, true)
}
