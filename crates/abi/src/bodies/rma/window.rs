//! Making, querying and freeing windows (MPI 5.0, 12.2).

use std::ffi::c_int;
use std::ops::Deref;

use weft_core::{Flavor, Window};

use crate::bodies::hints::{self, Hint, Hinted};
use crate::objects::new_handle;
use crate::prelude::*;
use crate::table::Object;

/// A window, with the values that its predefined attributes point to.
#[derive(Clone)]
pub struct Win {
    window: Rc<Window>,
    attributes: Rc<Attributes>,
}

struct Attributes {
    size: isize,
    unit: c_int,
    flavor: c_int,
    model: c_int,
}

impl Deref for Win {
    type Target = Rc<Window>;

    #[inline(always)]
    fn deref(&self) -> &Rc<Window> {
        &self.window
    }
}

impl Kind for Win {
    const NULL: &Constant = MPI_WIN_NULL;
    const ERROR: ErrorClass = ErrorClass::Win;
    const HAS_ERRHANDLER: bool = true;
    const HOT_AND_NEVER_PREDEFINED: bool = true;

    #[inline(always)]
    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Win>> = Gated::new(Table::new());
        &TABLE
    }

    /// A request fails on the window's communicator, which so leads to the window's handler.
    fn got_handle(_: &Call, object: &Object<Self>) {
        let attachment = &object.value.comm().attachment;
        attachment.get_or_init(|| object.meta().clone());
    }

    fn predefined_attribute(&self, _: &Call, key: Int) -> Option<Option<*mut u8>> {
        let Attributes {
            size,
            unit,
            flavor,
            model,
        } = &*self.attributes;
        let attributes: [(_, *const u8); _] = [
            (MPI_WIN_BASE, self.own_segment().base),
            (MPI_WIN_SIZE, std::ptr::from_ref(size).cast()),
            (MPI_WIN_DISP_UNIT, std::ptr::from_ref(unit).cast()),
            (MPI_WIN_CREATE_FLAVOR, std::ptr::from_ref(flavor).cast()),
            (MPI_WIN_MODEL, std::ptr::from_ref(model).cast()),
        ];
        let (_, value) = attributes
            .into_iter()
            .find(|(constant, _)| key.is(constant))?;
        Some(Some(value.cast_mut()))
    }
}

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
const WORD_ATOMICS: &str = "weft_word_atomics";

impl Hinted for Win {
    const HINTS: &[Hint] = &[
        Hint::flag("no_locks"),
        Hint::new("accumulate_ordering", Some("rar,raw,war,waw"), |value| {
            let is_order = |order: &str| matches!(order.trim(), "rar" | "raw" | "war" | "waw");
            value == "none" || value.split(',').all(is_order)
        }),
        Hint::new("accumulate_ops", Some("same_op_no_op"), |value| {
            matches!(value, "same_op" | "same_op_no_op")
        }),
        Hint::new("mpi_accumulate_granularity", Some("0"), |value| {
            value.parse::<usize>().is_ok()
        }),
        Hint::flag("same_size"),
        Hint::flag("same_disp_unit"),
        Hint::flag(NONCONTIGUOUS),
        Hint::new(WORD_ATOMICS, None, |value| {
            matches!(value, "true" | "false")
        }),
        Hint::ASSERTED_MEMORY_KINDS,
        Hint::MEMORY_KINDS,
    ];
}

fn publish(call: &Call, window: Rc<Window>, info: Option<&Info>) -> Result<RawHandle> {
    let promise = info.and_then(|info| info.get(WORD_ATOMICS));
    if promise.is_some_and(|value| value.trim() == "true") {
        call.engine().block_on(window.use_device_atomics())?;
    }
    let own = window.own_segment();
    let attributes = Rc::new(Attributes {
        size: own.size as isize,
        unit: own.unit.try_into().unwrap_or(call.value(MPI_UNDEFINED)),
        flavor: call.value(match window.flavor() {
            Flavor::Create => MPI_WIN_FLAVOR_CREATE,
            Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
            Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
        }),
        model: call.value(MPI_WIN_UNIFIED),
    });
    hints::adopt::<Win>(
        call,
        RawHandle(new_handle(call, Win { window, attributes })?),
        info,
    )
}

pub fn create(
    call: &Call,
    base: Address,
    size: usize,
    unit: usize,
    info: Option<&Info>,
    comm: &Rc<Comm>,
) -> Result<RawHandle> {
    base.require_contiguous()?;
    if base.pointer.is_null() && size > 0 {
        return Err(error!(Base, "base = NULL cannot hold {size} bytes"));
    }
    // SAFETY: the program keeps the memory until it frees the window.
    let making = unsafe { Window::create(comm, base.pointer, size, unit) };
    publish(call, call.engine().block_on(making)?, info)
}

pub fn create_dynamic(call: &Call, info: Option<&Info>, comm: &Rc<Comm>) -> Result<RawHandle> {
    publish(
        call,
        call.engine().block_on(Window::create_dynamic(comm))?,
        info,
    )
}

pub fn allocate(
    call: &Call,
    size: usize,
    unit: usize,
    info: Option<&Info>,
    comm: &Rc<Comm>,
    base: Address,
) -> Result<RawHandle> {
    base.require()?;
    let alignment = crate::bodies::memory::alignment(info);
    let window = call
        .engine()
        .block_on(Window::allocate(comm, size, unit, alignment))?;
    base.store(window.own_segment().base)?;
    publish(call, window, info)
}

pub fn allocate_shared(
    call: &Call,
    size: usize,
    unit: usize,
    info: Option<&Info>,
    comm: &Rc<Comm>,
    base: Address,
) -> Result<RawHandle> {
    base.require()?;
    let alignment = crate::bodies::memory::alignment(info);
    let contiguous = info
        .and_then(|info| info.get(NONCONTIGUOUS))
        .is_none_or(|value| value.trim() != "true");
    let window = call.engine().block_on(Window::allocate_shared(
        comm, size, unit, alignment, contiguous,
    ))?;
    base.store(window.own_segment().base)?;
    publish(call, window, info)
}

pub fn shared_query(_: &Call, win: &Win, rank: Int, base: Address) -> Result<(usize, usize)> {
    let segment = win.shared_segment(rank.rank_or_null(win.group().size())?)?;
    base.store(segment.base)?;
    Ok((segment.size, segment.unit))
}

pub fn attach(_: &Call, win: &Win, base: Address, size: usize) -> Result<()> {
    base.require_contiguous()?;
    if base.pointer.is_null() && size > 0 {
        return Err(error!(Base, "base = NULL cannot hold {size} bytes"));
    }
    // SAFETY: the program keeps the memory until it detaches it or frees the window.
    unsafe { win.attach(base.pointer, size) }
}

pub fn detach(_: &Call, win: &Win, base: Address) -> Result<()> {
    win.detach(base.pointer)
}

pub fn group(_: &Call, win: &Win) -> Result<Group> {
    Ok(win.group().clone())
}

pub fn free(call: &Call, place: HandlePlace<Win>) -> Result<()> {
    call.engine().block_on(place.get()?.free())?;
    place.free().map(drop)
}
