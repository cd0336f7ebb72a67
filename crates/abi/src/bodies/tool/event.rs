//! What events there are, and what an instance of one holds (MPI 5.0, 16.3.8).
//!
//! The events are the engine's incidents. All have the same two elements and the same source.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use weft_core::counters::{self, Incident, IncidentKind};
use weft_datatype::Basic;

use super::{
    Tokens, entry, give, give_object, give_text, give_token, index_of, refuse, require_started,
};
use crate::prelude::*;

pub const COUNT: usize = IncidentKind::ALL.len();
pub const SOURCE_COUNT: usize = SOURCES.len();
const SOURCES: [(&str, &str); 1] = [("engine", "The process, on the clock of MPI_Wtime.")];

/// Each is a `uint64_t`.
const ELEMENTS: [&str; 2] = ["peer", "bytes"];
/// The handle of the only enumeration, which names the elements.
const ELEMENT_NAMES: usize = 1;

/// Those that callbacks are looking at.
pub(super) static INSTANCES: Tokens<Incident> = Tokens::new(MPI_T_ERR_INVALID_HANDLE, 4);

pub fn get_index(call: &Call, name: &CStr) -> Result<usize> {
    index_of(call, &IncidentKind::ALL, |kind| {
        kind.describe().0.as_bytes() == name.to_bytes()
    })
}

pub fn get_info(
    call: &Call,
    index: Int,
    name: Text,
    name_len: IntPlace,
    verbosity: IntPlace,
    datatypes: Handles<Datatype>,
    displacements: Ints,
    elements: IntPlace,
    enumtype: Address,
    info: HandlePlace<Info>,
    desc: Text,
    desc_len: IntPlace,
    bind: IntPlace,
) -> Result<()> {
    let (own_name, help) = entry(call, &IncidentKind::ALL, index)?.describe();
    give_text(own_name, name, name_len)?;
    give_text(help, desc, desc_len)?;
    give(MPI_T_VERBOSITY_TUNER_BASIC, verbosity)?;
    let wanted = 0..elements.get().unwrap_or(0).min(ELEMENTS.len());
    if datatypes.at(0).is_ok() {
        datatypes.write(wanted.clone().map(|_| Datatype::basic(Basic::Uint64)))?;
    }
    if displacements.require(1).is_ok() {
        displacements.write(wanted.map(|element| element * size_of::<u64>()))?;
    }
    give(ELEMENTS.len(), elements)?;
    give_token(ELEMENT_NAMES, enumtype)?;
    give(MPI_T_BIND_NO_OBJECT, bind)?;
    give_object(Info::default(), info)
}

fn check_enum(call: &Call, enumtype: Address) -> Result<()> {
    require_started(call)?;
    match enumtype.pointer.addr() {
        ELEMENT_NAMES => Ok(()),
        _ => Err(refuse(call, MPI_T_ERR_INVALID_HANDLE)),
    }
}

pub fn enum_get_info(
    call: &Call,
    enumtype: Address,
    num: IntPlace,
    name: Text,
    name_len: IntPlace,
) -> Result<()> {
    check_enum(call, enumtype)?;
    give(ELEMENTS.len(), num)?;
    give_text("event_elements", name, name_len)
}

pub fn enum_get_item(
    call: &Call,
    enumtype: Address,
    index: Int,
    value: IntPlace,
    name: Text,
    name_len: IntPlace,
) -> Result<()> {
    check_enum(call, enumtype)?;
    give_text(entry(call, &ELEMENTS, index)?, name, name_len)?;
    give(index.value, value)
}

pub fn source_get_info(
    call: &Call,
    index: Int,
    name: Text,
    name_len: IntPlace,
    desc: Text,
    desc_len: IntPlace,
    ordering: IntPlace,
    ticks_per_second: IntPlace,
    max_ticks: IntPlace,
    info: HandlePlace<Info>,
) -> Result<()> {
    let (own_name, help) = entry(call, &SOURCES, index)?;
    give_text(own_name, name, name_len)?;
    give_text(help, desc, desc_len)?;
    give(MPI_T_SOURCE_ORDERED, ordering)?;
    give(1_000_000_000, ticks_per_second)?;
    give(i64::MAX, max_ticks)?;
    give_object(Info::default(), info)
}

pub fn source_get_timestamp(call: &Call, index: Int) -> Result<u64> {
    entry(call, &SOURCES, index).map(|_| counters::now())
}

fn incident(call: &Call, instance: Address) -> Result<Incident> {
    Ok(INSTANCES.get(call, instance.pointer.addr())?.value)
}

fn elements(call: &Call, instance: Address) -> Result<[u64; ELEMENTS.len()]> {
    let Incident { peer, bytes, .. } = incident(call, instance)?;
    Ok([peer.0.into(), bytes as u64])
}

pub fn get_source(call: &Call, instance: Address) -> Result<usize> {
    incident(call, instance).map(|_| 0)
}

pub fn get_timestamp(call: &Call, instance: Address) -> Result<u64> {
    Ok(incident(call, instance)?.time)
}

pub fn read(call: &Call, instance: Address, index: Int, buffer: Address) -> Result<()> {
    buffer.put(*entry(call, &elements(call, instance)?, index)?)
}

pub fn copy(call: &Call, instance: Address, buffer: Address) -> Result<()> {
    buffer.put(elements(call, instance)?)
}
