//! Integers: by value, through a pointer, and in arrays.

use std::fmt;

use super::Words;
use crate::prelude::*;
use crate::{Abi, sentinels};

/// An integer that has not been checked. It is displayed as `name = value`.
#[derive(Clone, Copy)]
pub struct Int {
    pub value: i64,
    name: &'static str,
    class: ErrorClass,
    pub abi: Abi,
}

/// A type that holds some of the values of an integer argument.
pub trait Integer: Sized {
    fn from_argument(value: i64) -> Option<Self>;
}

/// A value that can be written to an integer argument.
pub trait IntegerResult {
    /// `None` stands for `MPI_UNDEFINED`.
    fn to_argument(self, abi: Abi) -> Option<i64>;
}

/// Returned for an integer that the call must sometimes leave alone: `Unchanged(None)` does.
pub struct Unchanged<T>(pub Option<T>);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn from_argument(value: i64) -> Option<Self> {
                value.try_into().ok()
            }
        }

        impl IntegerResult for $type {
            #[inline(always)]
            fn to_argument(self, _: Abi) -> Option<i64> {
                self.try_into().ok()
            }
        }
    )*};
}
integers!(i32, i64, isize, u32, u64, usize);

impl Integer for bool {
    fn from_argument(value: i64) -> Option<Self> {
        Some(value != 0)
    }
}

impl IntegerResult for bool {
    #[inline(always)]
    fn to_argument(self, _: Abi) -> Option<i64> {
        Some(self.into())
    }
}

impl IntegerResult for &Constant {
    fn to_argument(self, abi: Abi) -> Option<i64> {
        self.get(abi)
    }
}

impl<T: IntegerResult> IntegerResult for Option<T> {
    #[inline(always)]
    fn to_argument(self, abi: Abi) -> Option<i64> {
        self?.to_argument(abi)
    }
}

/// A result that does not fit its argument is `MPI_UNDEFINED` (MPI 5.0, 3.2.5 and 5.1.5).
#[inline(always)]
fn encode(result: impl IntegerResult, wide: bool, abi: Abi) -> i64 {
    let fits = |value: &i64| wide || i32::try_from(*value).is_ok();
    result
        .to_argument(abi)
        .filter(fits)
        .unwrap_or(MPI_UNDEFINED.of(abi))
}

/// [`IntPlace::set`], for the calls that have no `Call`.
///
/// # Safety
/// `pointer` leads to an integer of that width.
#[inline(always)]
pub unsafe fn store_integer(pointer: *mut c_void, value: impl IntegerResult, wide: bool, abi: Abi) {
    let name = "";
    // SAFETY: the caller's promise.
    unsafe {
        Words {
            name,
            pointer,
            wide,
        }
        .set(0, encode(value, wide, abi))
    }
}

#[cold]
fn out_of_range(class: ErrorClass, name: &str, value: i64) -> Error {
    let fault = if value < 0 { "negative" } else { "too large" };
    Error::new(class, format_args!("{name} = {value} is {fault}"))
}

#[cold]
fn not_a_rank(class: ErrorClass, name: &str, value: i64, size: u32) -> Error {
    Error::new(
        class,
        format_args!("{name} = {value} is not a rank in a group of {size}"),
    )
}

impl Int {
    #[inline(always)]
    pub fn new(call: &Call, name: &'static str, value: i64, class: ErrorClass) -> Self {
        Self {
            value,
            name,
            class,
            abi: call.abi(),
        }
    }

    #[inline(always)]
    pub fn get<T: Integer>(self) -> Result<T> {
        match T::from_argument(self.value) {
            Some(value) => Ok(value),
            None => Err(out_of_range(self.class, self.name, self.value)),
        }
    }

    #[inline(always)]
    pub fn is(self, constant: &Constant) -> bool {
        constant.get(self.abi) == Some(self.value)
    }

    #[inline(always)]
    pub fn rank_below(self, size: u32) -> Result<u32> {
        if (self.value as u64) < size.into() {
            Ok(self.value as u32)
        } else {
            Err(not_a_rank(self.class, self.name, self.value, size))
        }
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn rank_or_null(self, size: u32) -> Result<Option<u32>> {
        if self.value < 0 && self.is(MPI_PROC_NULL) {
            return Ok(None);
        }
        self.rank_below(size).map(Some)
    }
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

impl<T: Integer> Input<'_, Int> for T {
    #[inline(always)]
    fn read(argument: &Int) -> Result<T> {
        argument.get()
    }
}

/// An array of integers of either width.
#[derive(Clone, Copy)]
pub struct Ints {
    words: Words,
    class: ErrorClass,
    abi: Abi,
}

impl Ints {
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(
        call: &Call,
        name: &'static str,
        pointer: *mut c_void,
        class: ErrorClass,
        wide: bool,
    ) -> Self {
        Self {
            words: Words {
                name,
                pointer,
                wide,
            },
            class,
            abi: call.abi(),
        }
    }

    pub fn is_unweighted(self) -> bool {
        let pointer = self.words.pointer;
        MPI_UNWEIGHTED.is_at(pointer, self.abi) || sentinels::UNWEIGHTED.is_at(pointer)
    }

    /// Refuses a pointer that does not lead to an array, unless `len` is zero.
    #[inline(always)]
    pub fn require(self, len: usize) -> Result<()> {
        let Words { name, pointer, .. } = self.words;
        let empty =
            MPI_WEIGHTS_EMPTY.is_at(pointer, self.abi) || sentinels::WEIGHTS_EMPTY.is_at(pointer);
        if len > 0 && (empty || self.is_unweighted()) {
            return Err(error!(
                Arg,
                "{name} = {pointer:p} is a constant and not {len} integers"
            ));
        }
        self.words.require(len)
    }

    /// The first `len` elements, each checked as it is read.
    #[inline]
    pub fn iter<T: Integer>(self, len: usize) -> Result<impl Iterator<Item = Result<T>>> {
        self.require(len)?;
        Ok((0..len).map(move |index| {
            // SAFETY: the array has `len` elements.
            let value = unsafe { self.words.integer(index) };
            T::from_argument(value).ok_or_else(|| {
                out_of_range(self.class, &format!("{}[{index}]", self.words.name), value)
            })
        }))
    }

    /// The first `len` elements where they lie, if they are an array of C's `int`.
    #[inline(always)]
    pub fn narrow(&self, len: usize) -> Result<Option<&[i32]>> {
        self.require(len)?;
        let start = self.words.pointer.cast::<i32>();
        let is_usable = !self.words.wide && len > 0 && start.is_aligned();
        // SAFETY: the array has `len` elements.
        Ok(is_usable.then(|| unsafe { std::slice::from_raw_parts(start, len) }))
    }

    pub fn to_vec<T: Integer>(self, len: usize) -> Result<Vec<T>> {
        let elements = self.iter(len)?;
        let mut values = Vec::with_capacity(len);
        for element in elements {
            values.push(element?);
        }
        Ok(values)
    }

    /// As `to_vec::<i64>`, in a loop that vectorizes because no element can be refused.
    pub fn widened(self, len: usize) -> Result<Vec<i64>> {
        self.require(len)?;
        let words = self.words;
        // SAFETY: the array has `len` elements.
        let read =
            |wide| (0..len).map(move |index| unsafe { Words { wide, ..words }.integer(index) });
        Ok(if words.wide {
            read(true).collect()
        } else {
            read(false).collect()
        })
    }

    #[inline]
    pub fn set(self, index: usize, value: impl IntegerResult) -> Result<()> {
        self.require(1)?;
        // SAFETY: the array has room for what the call produces.
        unsafe {
            self.words
                .set(index, encode(value, self.words.wide, self.abi))
        };
        Ok(())
    }

    /// Fills the array from its start.
    #[inline]
    pub fn write(self, values: impl IntoIterator<Item: IntegerResult>) -> Result<()> {
        let mut values = values.into_iter().enumerate();
        values.try_for_each(|(index, value)| self.set(index, value))
    }
}

/// A pointer to one integer.
#[derive(Clone, Copy)]
pub struct IntPlace(Ints);

impl IntPlace {
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(
        call: &Call,
        name: &'static str,
        pointer: *mut c_void,
        class: ErrorClass,
        wide: bool,
    ) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Ints::new(call, name, pointer, class, wide) })
    }

    #[inline(always)]
    pub fn require(self) -> Result<()> {
        self.0.words.require(1)
    }

    #[inline]
    pub fn int(self) -> Result<Int> {
        self.require()?;
        let Ints { words, class, abi } = self.0;
        // SAFETY: the pointer is not null.
        let value = unsafe { words.integer(0) };
        Ok(Int {
            value,
            name: words.name,
            class,
            abi,
        })
    }

    #[inline]
    pub fn get<T: Integer>(self) -> Result<T> {
        self.int()?.get()
    }

    #[inline(always)]
    pub fn set(self, value: impl IntegerResult) -> Result<()> {
        self.require()?;
        let Ints { words, abi, .. } = self.0;
        // SAFETY: the pointer is not null.
        unsafe { words.set(0, encode(value, words.wide, abi)) };
        Ok(())
    }
}

impl<T: IntegerResult> Output<IntPlace> for T {
    #[inline(always)]
    fn store(self, argument: &IntPlace) -> Result<()> {
        argument.set(self)
    }
}

impl<T: IntegerResult> Output<IntPlace> for Unchanged<T> {
    fn store(self, argument: &IntPlace) -> Result<()> {
        self.0.map_or(Ok(()), |value| argument.set(value))
    }
}
