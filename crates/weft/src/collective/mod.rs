//! Collectives (MPI 5.0, chapter 6 and section 8.6). Each is written once, for both of its forms.

/// Defines the blocking and the nonblocking form of each collective.
///
/// Its buffers are borrowed for `'b`. The block checks them and gives the engine's arguments, which
/// the closure after it starts the operation from. Only the arguments' buffers may be passed on.
macro_rules! collectives {
    ($(
        $(#[$doc:meta])*
        fn $name:ident / $start:ident<$($item:ident)?>($comm:ident $(, $argument:ident: $kind:ty)* $(,)?)
        $arguments:block => |$bound:pat_param, $turn:ident| $run:expr;
    )*) => {$(
        $(#[$doc])*
        #[inline]
        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes, unused_unsafe)]
        pub fn $name<'b, $($item: Data)?>(&self, $($argument: $kind),*) -> Result<()> {
            let $comm = self;
            self.call(stringify!($name), |inner| {
                // SAFETY: the buffers are borrowed until this returns, and have been checked.
                inner.run_one(&$arguments, |$bound, $turn| unsafe { $run })
            })
        }

        #[doc = concat!("Starts [`", stringify!($name), "`](Self::", stringify!($name), ") in a [`scope`](crate::scope()).")]
        #[inline]
        #[allow(unused_unsafe)]
        pub fn $start<'b, $($item: Data)?>(
            &self,
            scope: &'b Scope<'b, '_>,
            $($argument: $kind),*
        ) -> Result<Request<'b>> {
            let $comm = self;
            let request = self.call(stringify!($start), |inner| {
                // SAFETY: the buffers are borrowed for the scope, and have been checked.
                inner.start_one($arguments, |$bound, $turn| unsafe { $run })
            })?;
            Ok(scope.adopt(request))
        }
    )*};
}

mod movement;
mod neighbor;
mod reduction;

use weft_core::coll::{Blocks, Root};
use weft_core::error;

use crate::buffer::items;
use crate::{Comm, Data, Result};

impl Comm {
    #[inline(always)]
    pub(crate) fn root(&self, root: usize) -> Result<Root> {
        match self.size() {
            size if root < size => Ok(Root::Rank(root as u32)),
            size => Err(error!(Root, "root = {root} is not one of {size} ranks")),
        }
    }

    /// What `make` gives, on the root alone.
    #[inline(always)]
    fn at_root<T>(&self, root: usize, make: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        (self.rank() == root).then(make).transpose()
    }
}

/// A slice that is to be cut into blocks, with the name of its argument.
#[derive(Clone, Copy)]
struct Whole<T> {
    name: &'static str,
    start: *const T,
    len: usize,
}

#[inline(always)]
fn sent<T>(send: &[T]) -> Whole<T> {
    let (name, start, len) = ("send", send.as_ptr(), send.len());
    Whole { name, start, len }
}

#[inline(always)]
fn received<T>(receive: &mut [T]) -> Whole<T> {
    let (name, start, len) = ("receive", receive.as_mut_ptr().cast_const(), receive.len());
    Whole { name, start, len }
}

impl<T: Data> Whole<T> {
    /// Exactly `blocks` blocks of `each` items.
    #[inline(always)]
    fn even(self, blocks: usize, each: usize) -> Result<Blocks> {
        let Self { name, start, len } = self;
        if each.checked_mul(blocks) != Some(len) {
            return Err(error!(
                Count,
                "{name} has {len} items, which is not {blocks} blocks of {each}"
            ));
        }
        Ok(Blocks::Even {
            first: items(start, each),
            stride: (each * size_of::<T>()) as isize,
        })
    }

    /// Exactly `blocks` blocks of these lengths, back to back.
    #[inline]
    fn listed(self, blocks: usize, counts: &[usize]) -> Result<Blocks> {
        let Self {
            name,
            mut start,
            len,
        } = self;
        require_counts(name, len, blocks, counts)?;
        let block = |&count: &usize| {
            let block = items(start, count);
            start = start.wrapping_add(count);
            block
        };
        Ok(Blocks::Listed(counts.iter().map(block).collect()))
    }
}

#[inline]
fn require_counts(name: &str, len: usize, blocks: usize, counts: &[usize]) -> Result<()> {
    let (given, total) = (
        counts.len(),
        counts.iter().map(|&it| it as u128).sum::<u128>(),
    );
    if given != blocks {
        return Err(error!(
            Count,
            "{name} has {given} counts for {blocks} blocks"
        ));
    }
    if total != len as u128 {
        return Err(error!(
            Count,
            "{name} has {len} items, and its counts add up to {total}"
        ));
    }
    Ok(())
}
