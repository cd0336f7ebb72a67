//! Lets all ranks of a collective call end it in the same way.

use weft_core::ErrorClass::{self, *};
use weft_core::coll::Turn;
use weft_core::{Comm, Error, Result, error};

/// The classes that keep their identity on the way to other ranks. Any other becomes the first.
#[rustfmt::skip]
const CLASSES: &[ErrorClass] = &[
    Io, Access, Amode, Arg, BadFile, Buffer, Conversion, Count, FileExists, FileInUse, Info, NoMem,
    NoSpace, NoSuchFile, Quota, ReadOnly, Type, UnsupportedDatarep, UnsupportedOperation,
];
const MAX_VALUES: usize = 6;

/// What a rank brings to an agreement, while it keeps its result.
#[inline]
pub fn verdict<T>(own: &Result<T>) -> Result<()> {
    own.as_ref().map(drop).map_err(Error::clone)
}

/// Replaces `values` with their maxima, and fails on every rank if `own` is an error on any. It is
/// also a barrier.
pub async fn agree(turn: &Turn<'_>, own: Result<()>, values: &mut [u64]) -> Result<()> {
    let me = turn.rank();
    let mut words = [0; 1 + MAX_VALUES];
    let words = &mut words[..=values.len()];
    // Inverted, so that the lowest rank that failed wins.
    words[0] = if own.is_err() { !u64::from(me) } else { 0 };
    words[1..].copy_from_slice(values);
    turn.allreduce_max(words).await?;
    values.copy_from_slice(&words[1..]);
    if words[0] == 0 {
        return own;
    }
    let theirs = Box::pin(spread(turn, own.as_ref().err(), !words[0] as u32)).await?;
    own.and(Err(theirs))
}

/// The blocking form of [`agree`], with named arguments that all ranks must give alike.
pub fn together<T>(comm: &Comm, own: Result<T>, same: &[(&str, u64)]) -> Result<T> {
    let checked = verdict(&own);
    (comm.run_collective(async |turn| compare(turn, checked, same).await)).and(own)
}

/// The part of [`together`] that runs in the communicator's turn.
pub async fn compare(turn: &Turn<'_>, own: Result<()>, same: &[(&str, u64)]) -> Result<()> {
    let both_ends = |&(_, value): &(_, u64)| [value, !value];
    let mut extremes: Vec<_> = same.iter().flat_map(both_ends).collect();
    agree(turn, own, &mut extremes).await?;
    match extremes.chunks(2).position(|ends| ends[0] != !ends[1]) {
        Some(i) => Err(error!(
            NotSame,
            "{} is not the same on all ranks", same[i].0
        )),
        None => Ok(()),
    }
}

/// A collective call whose work only rank 0 does. That starts once every rank has entered the
/// call, and no rank leaves before it is done.
pub fn on_first_rank<T>(
    comm: &Comm,
    checked: Result<T>,
    same: &[(&str, u64)],
    work: impl FnOnce(T) -> Result<()>,
) -> Result<()> {
    let checked = together(comm, checked, same)?;
    let done = match comm.rank() {
        0 => work(checked),
        _ => Ok(()),
    };
    together(comm, done, &[])
}

/// The error of the rank `culprit`.
async fn spread(turn: &Turn<'_>, own: Option<&Error>, culprit: u32) -> Result<Error> {
    let mut text = own.map_or(Vec::new(), |error| error.message().into());
    let class = own.and_then(|error| CLASSES.iter().position(|&class| class == error.class()));
    let mut header = [class.unwrap_or(0), text.len()];
    turn.bcast_values(&mut header, culprit).await?;
    text.resize(header[1], 0);
    turn.bcast_values(&mut text, culprit).await?;
    let text = String::from_utf8_lossy(&text);
    let message = format_args!("rank {culprit} of the file's group failed: {text}");
    Ok(Error::new(CLASSES[header[0]], message))
}
