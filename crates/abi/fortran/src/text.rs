//! Strings, which Fortran pads with blanks and C ends with a zero byte.

use std::ptr::null_mut;

use crate::{Place, abi, sentinels};

unsafe fn characters<'a>(place: Place, len: u32) -> &'a [u8] {
    match len {
        0 => &[],
        // SAFETY: see the crate.
        _ => unsafe { std::slice::from_raw_parts(place, len as usize) },
    }
}

/// A string for C to read.
pub struct Input(Vec<u8>);

impl Input {
    /// Without its trailing blanks.
    pub unsafe fn verbatim(place: Place, len: u32) -> Self {
        // SAFETY: see the crate.
        let text = unsafe { characters(place, len) };
        let last = text.iter().rposition(|&byte| byte != b' ');
        Self([&text[..last.map_or(0, |last| last + 1)], &[0]].concat())
    }

    /// Without its leading and trailing blanks.
    pub unsafe fn trimmed(place: Place, len: u32) -> Self {
        // SAFETY: see the crate.
        let Self(text) = unsafe { Self::verbatim(place, len) };
        Self(text.into_iter().skip_while(|&byte| byte == b' ').collect())
    }

    pub fn pointer(&mut self) -> Place {
        self.0.as_mut_ptr()
    }
}

/// Room for C to write a string, of which Fortran gets as much as fits.
pub struct Output {
    place: Place,
    len: usize,
    /// Has no zero byte until C writes.
    room: Vec<u8>,
}

impl Output {
    pub unsafe fn new(place: Place, len: u32) -> Self {
        let longest = abi::constant(c"MPI_MAX_LIBRARY_VERSION_STRING") as usize;
        let len = len as usize;
        let room = vec![b' '; longest.max(len + 1)];
        Self { place, len, room }
    }

    pub fn pointer(&mut self) -> Place {
        self.room.as_mut_ptr()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(end) = self.room.iter().position(|&byte| byte == 0) {
            self.room[end..].fill(b' ');
            // SAFETY: the Fortran string has `len` characters, and the room has more.
            unsafe { self.place.copy_from(self.room.as_ptr(), self.len) };
        }
    }
}

/// The length of an [`Output`], in and out. C counts the terminator, unless the length is 0.
pub struct Length(*mut i32);

impl Length {
    pub unsafe fn new(place: Place) -> Self {
        let length = place.cast::<i32>();
        // SAFETY: see the crate.
        unsafe { *length = (*length).saturating_add((*length > 0).into()) };
        Self(length)
    }

    pub fn pointer(&self) -> Place {
        self.0.cast()
    }
}

impl Drop for Length {
    fn drop(&mut self) {
        // SAFETY: see the crate.
        unsafe { *self.0 -= i32::from(*self.0 > 0) };
    }
}

/// The commands or arguments of a spawn, as C's arrays of pointers.
#[derive(Default)]
pub struct Lists {
    strings: Vec<Input>,
    /// The last is the one that C is given.
    arrays: Vec<Vec<Place>>,
}

impl Lists {
    /// Adds an array that ends with a null pointer, and gives its address.
    fn add(&mut self, strings: impl Iterator<Item = Input>) -> Place {
        let first = self.strings.len();
        self.strings.extend(strings);
        let pointers = self.strings[first..].iter_mut().map(Input::pointer);
        self.arrays.push(pointers.chain([null_mut()]).collect());
        self.pointer()
    }

    /// Every `step`th string of an array.
    unsafe fn elements(first: Place, len: u32, step: usize) -> impl Iterator<Item = Input> {
        let places = (0..).map(move |index| first.wrapping_add(index * step * len as usize));
        // SAFETY: the caller takes no more elements than the array has.
        places.map(move |place| unsafe { Input::trimmed(place, len) })
    }

    /// A list of arguments ends at its first blank string.
    unsafe fn add_arguments(&mut self, first: Place, len: u32, step: usize) -> Place {
        // SAFETY: see the crate.
        self.add(unsafe { Self::elements(first, len, step) }.take_while(|each| each.0 != [0]))
    }

    pub unsafe fn commands(place: Place, len: u32, count: i64) -> Self {
        let mut lists = Self::default();
        // SAFETY: see the crate.
        lists.add(unsafe { Self::elements(place, len, 1) }.take(count.max(0) as usize));
        lists
    }

    pub unsafe fn arguments(place: Place, len: u32, is_root: bool) -> Self {
        let mut lists = Self::default();
        if is_root && !sentinels::is_no_arguments(place) {
            // SAFETY: see the crate.
            unsafe { lists.add_arguments(place, len, 1) };
        }
        lists
    }

    /// The array has a row for each of `count` commands, and Fortran stores it by columns.
    pub unsafe fn several(place: Place, len: u32, count: i64) -> Self {
        let (mut lists, count) = (Self::default(), count.max(0) as usize);
        if !sentinels::is_no_arguments(place) {
            let firsts = (0..count).map(|row| place.wrapping_add(row * len as usize));
            // SAFETY: see the crate.
            let rows = firsts.map(|first| unsafe { lists.add_arguments(first, len, count) });
            let rows = rows.collect();
            lists.arrays.push(rows);
        }
        lists
    }

    pub fn pointer(&mut self) -> Place {
        let last = self.arrays.last_mut();
        last.map_or(null_mut(), |array| array.as_mut_ptr().cast())
    }
}
