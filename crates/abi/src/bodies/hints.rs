//! The hints of communicators and windows (MPI 5.0, 7.4.4 and 12.2.1).
//!
//! An object keeps the standard's hints that the program gave a valid value, and drops the rest.

use crate::prelude::*;

pub struct Hint {
    key: &'static str,
    /// Reported while the program has set nothing.
    default: Option<&'static str>,
    accepts: fn(&str) -> bool,
}

/// A kind of object that takes hints.
pub trait Hinted: Kind {
    const HINTS: &[Hint];
}

impl Hint {
    pub const fn new(
        key: &'static str,
        default: Option<&'static str>,
        accepts: fn(&str) -> bool,
    ) -> Self {
        Self {
            key,
            default,
            accepts,
        }
    }

    pub const fn flag(key: &'static str) -> Self {
        Self::new(key, Some("false"), |value| {
            matches!(value, "true" | "false")
        })
    }

    /// The library sets this one; the program cannot.
    pub const MEMORY_KINDS: Self =
        Self::new("mpi_memory_alloc_kinds", Some("mpi,system"), |_| false);
    pub const ASSERTED_MEMORY_KINDS: Self =
        Self::new("mpi_assert_memory_alloc_kinds", None, |kinds| {
            kinds
                .split(',')
                .all(|kind| matches!(kind.split(':').next(), Some("mpi" | "system")))
        });
}

/// Records the hints in `info` on the object with this handle, and returns the handle.
pub fn adopt<T: Hinted>(call: &Call, handle: RawHandle, info: Option<&Info>) -> Result<RawHandle> {
    if info.is_some() {
        set(
            call,
            &Handle::<T>::new(call, "the new object", handle.0),
            info,
        )?;
    }
    Ok(handle)
}

pub fn set<T: Hinted>(_: &Call, object: &Handle<T>, info: Option<&Info>) -> Result<()> {
    let mut kept = object.meta()?.hints.borrow_mut();
    for hint in T::HINTS {
        let value = info.and_then(|info| info.get(hint.key));
        if let Some(value) = value
            .as_deref()
            .map(str::trim)
            .filter(|value| (hint.accepts)(value))
        {
            kept.get_or_insert_default().set(hint.key, value);
        }
    }
    Ok(())
}

pub fn get<T: Hinted>(_: &Call, object: &Handle<T>) -> Result<Info> {
    let kept = object.meta()?.hints.borrow();
    let value = |hint: &Hint| {
        let given = kept.as_ref().and_then(|kept| kept.get(hint.key));
        Some((hint.key, given.or(hint.default.map(str::to_owned))?))
    };
    Ok(T::HINTS.iter().filter_map(value).collect())
}
