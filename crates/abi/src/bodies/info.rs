//! Info objects (MPI 5.0, chapter 11).

use std::cell::RefCell;

use crate::bodies::lifecycle;
use crate::prelude::*;

type Pair = (Box<[u8]>, Box<[u8]>);

/// Keys and values in the order in which the keys were first set. Clones share them.
#[derive(Clone, Default)]
pub struct Info(Rc<RefCell<Vec<Pair>>>);

impl Info {
    pub fn get(&self, key: &str) -> Option<String> {
        let value = self.bytes(key.as_bytes())?;
        Some(String::from_utf8_lossy(&value).into_owned())
    }

    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let pair = (key.as_ref().into(), value.as_ref().into());
        match self.position(key.as_ref()) {
            Some(index) => self.0.borrow_mut()[index] = pair,
            None => self.0.borrow_mut().push(pair),
        }
    }

    /// A copy that does not share its pairs.
    pub fn duplicate(&self) -> Self {
        Self(Rc::new((*self.0).clone()))
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.0.borrow().iter().position(|(each, _)| **each == *key)
    }

    fn bytes(&self, key: &[u8]) -> Option<Box<[u8]>> {
        self.position(key)
            .map(|index| self.0.borrow()[index].1.clone())
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let info = Self::default();
        pairs
            .into_iter()
            .for_each(|(key, value)| info.set(key, value));
        info
    }
}

impl Kind for Info {
    const NULL: &Constant = MPI_INFO_NULL;
    const ERROR: ErrorClass = ErrorClass::Info;

    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Info>> = Gated::new(Table::new());
        &TABLE
    }

    fn predefined(call: &Call, _: &Constant) -> Option<Self> {
        Some(environment(call))
    }
}

/// The contents of `MPI_INFO_ENV` (MPI 5.0, 11.2.1).
fn environment(call: &Call) -> Info {
    let info = Info::default();
    let set = |key: &str, value: &[u8]| {
        if !value.is_empty() && value.len() <= call.limit(MPI_MAX_INFO_VAL) {
            info.set(key, value);
        }
    };
    let mut arguments = std::env::args_os().map(|each| each.into_encoded_bytes());
    set("command", &arguments.next().unwrap_or_default());
    set("argv", &arguments.collect::<Vec<_>>().join(&b' '));
    let system = rustix::system::uname();
    set("host", system.nodename().to_bytes());
    set("arch", system.machine().to_bytes());
    if let Ok(directory) = std::env::current_dir() {
        set("wdir", directory.as_os_str().as_encoded_bytes());
    }
    // Before `MPI_Init`, only the launcher's word is there.
    let size = lifecycle::runtime(call).map(|runtime| runtime.job().size().to_string());
    let size = size.or_else(|| std::env::var(weft_bootstrap::variables::SIZE).ok());
    set("maxprocs", size.unwrap_or_default().as_bytes());
    info
}

fn checked_key<'a>(call: &Call, key: &'a CStr) -> Result<&'a [u8]> {
    let limit = call.limit(MPI_MAX_INFO_KEY);
    match key.count_bytes() {
        0 => Err(error!(InfoKey, "key = \"\" is empty")),
        len if len > limit => Err(error!(
            InfoKey,
            "key has {len} bytes, and the limit is {limit}"
        )),
        _ => Ok(key.to_bytes()),
    }
}

pub fn create(_: &Call) -> Result<Info> {
    Ok(Info::default())
}

pub fn create_env(call: &Call, _argc: Int, _argv: Address) -> Result<Info> {
    Ok(environment(call))
}

pub fn dup(_: &Call, info: &Info) -> Result<Info> {
    Ok(info.duplicate())
}

pub fn free(_: &Call, info: HandlePlace<Info>) -> Result<()> {
    info.free().map(drop)
}

pub fn set(call: &Call, info: &Info, key: &CStr, value: &CStr) -> Result<()> {
    let key = checked_key(call, key)?;
    let (len, limit) = (value.count_bytes(), call.limit(MPI_MAX_INFO_VAL));
    if len > limit {
        return Err(error!(
            InfoValue,
            "value has {len} bytes, and the limit is {limit}"
        ));
    }
    info.set(key, value.to_bytes());
    Ok(())
}

pub fn delete(call: &Call, info: &Info, key: &CStr) -> Result<()> {
    let index = info.position(checked_key(call, key)?);
    let index = index.ok_or_else(|| error!(InfoNokey, "key = {key:?} is not set"))?;
    info.0.borrow_mut().remove(index);
    Ok(())
}

pub fn get(call: &Call, info: &Info, key: &CStr, len: usize, value: Text) -> Result<bool> {
    let Some(found) = info.bytes(checked_key(call, key)?) else {
        return Ok(false);
    };
    value.write(found, len + 1)?;
    Ok(true)
}

pub fn get_string(
    call: &Call,
    info: &Info,
    key: &CStr,
    buflen: IntPlace,
    value: Text,
) -> Result<bool> {
    let capacity = buflen.get()?;
    let Some(found) = info.bytes(checked_key(call, key)?) else {
        return Ok(false);
    };
    value.write(&found, capacity)?;
    buflen.set(found.len() + 1)?;
    Ok(true)
}

pub fn get_valuelen(call: &Call, info: &Info, key: &CStr) -> Result<(Unchanged<usize>, bool)> {
    let len = info.bytes(checked_key(call, key)?).map(|value| value.len());
    Ok((Unchanged(len), len.is_some()))
}

pub fn get_nkeys(_: &Call, info: &Info) -> Result<usize> {
    Ok(info.0.borrow().len())
}

pub fn get_nthkey(call: &Call, info: &Info, n: Int, key: Text) -> Result<()> {
    let pairs = info.0.borrow();
    let Some((found, _)) = pairs.get(n.get::<usize>()?) else {
        return Err(error!(
            Arg,
            "{n} is not below the number of keys, {}",
            pairs.len()
        ));
    };
    key.write(found, call.limit(MPI_MAX_INFO_KEY) + 1).map(drop)
}
