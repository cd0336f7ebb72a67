//! Data representations that the program defines (MPI 5.0, 14.5.3).

use std::cell::RefCell;
use std::ffi::c_int;
use std::ops::Range;

use weft_core::Engine;
use weft_datatype::Basic;
use weft_io::{Converter, Data, Direction, Representation};

use super::{bytes_of, null_file};
use crate::Abi;
use crate::prelude::*;

/// A handle of 32 bits travels in the same register as one of 64.
type ExtentFunction = unsafe extern "C" fn(usize, *mut isize, *mut u8) -> c_int;
type ConversionFunction<N> =
    unsafe extern "C" fn(*mut u8, usize, N, *mut u8, i64, *mut u8) -> c_int;

static REGISTERED: Gated<RefCell<Vec<Representation>>> = Gated::new(RefCell::new(Vec::new()));

struct Registered {
    name: Box<[u8]>,
    read: Callback,
    write: Callback,
    extent: ExtentFunction,
    state: *mut u8,
    abi: Abi,
    engine: &'static Engine,
}

impl Registered {
    fn conversion(&self, direction: Direction) -> Callback {
        match direction {
            Direction::Read => self.read,
            Direction::Write => self.write,
        }
    }

    fn refusal(&self, fault: std::fmt::Arguments) -> Error {
        let name = String::from_utf8_lossy(&self.name);
        error!(Conversion, "in datarep {name:?}, {fault}")
    }
}

impl Converter for Registered {
    fn name(&self) -> &[u8] {
        &self.name
    }

    fn extent(&self, basic: Basic) -> Result<usize> {
        let name = basic.name();
        let handle = Constant::named(name).and_then(|constant| constant.get(self.abi));
        let handle = handle.ok_or_else(|| error!(Type, "this ABI has no handle for {name}"))?;
        let mut extent = 0;
        // SAFETY: these are the arguments that the standard promises it.
        let ask = || unsafe { (self.extent)(handle as usize, &mut extent, self.state) };
        match self.engine.call_out(ask) {
            0 if extent > 0 => Ok(extent as usize),
            0 => Err(self.refusal(format_args!("{name} has the extent {extent}"))),
            code => Err(self.refusal(format_args!("the extent function returned {code}"))),
        }
    }

    fn converts(&self, direction: Direction) -> bool {
        !self.conversion(direction).address.is_null()
    }

    unsafe fn convert(&self, data: &Data, entries: Range<usize>, file: *mut u8) -> Result<()> {
        let (callback, count) = (self.conversion(data.direction), entries.len());
        let (base, handle, position) = (data.base, data.handle, entries.start as i64);
        if !callback.large && c_int::try_from(count).is_err() {
            return Err(self.refusal(format_args!("{count} entries at once do not fit an int")));
        }
        // SAFETY: the callback has the type of its count width, and gets the promised arguments.
        let code = self.engine.call_out(|| unsafe {
            Ok::<_, Error>(if callback.large {
                let convert: ConversionFunction<i64> = callback.require()?;
                convert(base, handle, count as i64, file, position, self.state)
            } else {
                let convert: ConversionFunction<c_int> = callback.require()?;
                convert(base, handle, count as c_int, file, position, self.state)
            })
        })?;
        match code {
            0 => Ok(()),
            _ => Err(self.refusal(format_args!("the conversion function returned {code}"))),
        }
    }
}

pub fn named(call: &Call, name: &[u8]) -> Result<Representation> {
    let (predefined, registered) = (Representation::PREDEFINED, REGISTERED.get(call).borrow());
    let mut all = predefined.iter().chain(registered.iter());
    all.find(|each| each.name() == name)
        .cloned()
        .ok_or_else(|| {
            let name = String::from_utf8_lossy(name);
            error!(
                UnsupportedDatarep,
                "datarep = {name:?} is not native, internal or external32, and was not registered"
            )
        })
}

pub fn register(
    call: &Call,
    datarep: Text,
    read: Callback,
    write: Callback,
    extent: Callback,
    state: Address,
) -> Result<()> {
    call.blame(null_file(call));
    let name = bytes_of(&datarep)?;
    let (shown, limit) = (
        String::from_utf8_lossy(name),
        call.limit(MPI_MAX_DATAREP_STRING),
    );
    if name.is_empty() || name.len() >= limit {
        return Err(error!(
            Arg,
            "datarep = {shown:?} must have 1 to {} bytes",
            limit - 1
        ));
    }
    if named(call, name).is_ok() {
        return Err(error!(DupDatarep, "datarep = {shown:?} exists already"));
    }
    let registered = Registered {
        name: name.into(),
        read,
        write,
        // SAFETY: the field has the C type of the parameter.
        extent: unsafe { extent.require() }?,
        state: state.pointer,
        abi: call.abi(),
        engine: call.engine(),
    };
    let representation = Representation::User(Rc::new(registered));
    REGISTERED.get(call).borrow_mut().push(representation);
    Ok(())
}
