//! Array sections with gaps: their copies, and the datatypes that describe them.

use std::iter::zip;
use std::ops::Range;

use crate::arguments::{Handles, place_of};
use crate::descriptor::Array;
use crate::entries::*;
use crate::{Place, abi};

/// `count` things, `stride` bytes apart.
#[derive(Clone, Copy)]
struct Repeat {
    count: usize,
    stride: isize,
}

/// Runs of adjacent bytes, repeated in one or more dimensions, the fastest first.
pub struct Section {
    first: Place,
    run: usize,
    repeats: Vec<Repeat>,
}

impl Section {
    /// `None` if it has no gaps after all, no elements, or no known place.
    /// It lasts as long as the array.
    pub unsafe fn with_gaps(place: Place) -> Option<Self> {
        // SAFETY: see the crate.
        let array = unsafe { Array::at(place) };
        let (first, mut run) = (array.first()?, array.element_bytes() as usize);
        let mut repeats = Vec::new();
        for (extent, stride) in array.dimensions().filter(|(extent, _)| *extent != 1) {
            let count = usize::try_from(extent).unwrap_or(0);
            match repeats.is_empty() && stride == run as isize {
                true => run *= count,
                false => repeats.push(Repeat { count, stride }),
            }
        }
        let section = Self {
            first,
            run,
            repeats,
        };
        (section.bytes() > 0 && !section.repeats.is_empty()).then_some(section)
    }

    pub fn bytes(&self) -> usize {
        let runs: usize = self.repeats.iter().map(|each| each.count).product();
        self.run * runs
    }

    /// Copies the elements to `packed`.
    ///
    /// # Safety
    /// The array still exists, and `packed` has room for [`Self::bytes`].
    pub unsafe fn pack(&self, mut packed: Place) {
        for_each_run(self.first, &self.repeats, &mut |place| {
            // SAFETY: the caller's promise.
            unsafe {
                // A length that the compiler knows becomes a load and a store.
                match self.run {
                    4 => packed.copy_from_nonoverlapping(place, 4),
                    8 => packed.copy_from_nonoverlapping(place, 8),
                    16 => packed.copy_from_nonoverlapping(place, 16),
                    run => packed.copy_from_nonoverlapping(place, run),
                }
            }
            packed = packed.wrapping_add(self.run);
        });
    }

    /// Stores the bytes in which two packed copies differ, and touches no other.
    ///
    /// # Safety
    /// The array still exists.
    pub unsafe fn store_changes(&self, before: &[u8], after: &[u8]) {
        let mut runs = zip(before.chunks_exact(self.run), after.chunks_exact(self.run));
        for_each_run(self.first, &self.repeats, &mut |place| {
            let (before, after) = runs.next().expect("the copies hold every run");
            for (index, (old, &new)) in zip(before, after).enumerate() {
                if *old != new {
                    // SAFETY: the caller's promise. The byte lies in this run.
                    unsafe { place.add(index).write(new) };
                }
            }
        });
    }

    /// Whether some of `count` elements of `datatype` would lie outside the packed section.
    pub fn is_overrun_by(&self, count: i64, datatype: usize) -> bool {
        if count <= 0 {
            return false;
        }
        let (extent, data) = bounds(datatype);
        let last = extent.saturating_mul(count as isize - 1);
        let start = data.start.saturating_add(last.min(0));
        let end = data.end.saturating_add(last.max(0));
        !data.is_empty() && (start < 0 || end > self.bytes() as isize)
    }

    /// A committed datatype for the first `count` elements of `datatype` in the packed section.
    /// `None` if the section is too short, or if a gap could fall inside such an element.
    pub fn datatype(&self, count: usize, datatype: usize) -> Option<Datatype> {
        let extent = tiling_extent(datatype).filter(|extent| self.run.is_multiple_of(*extent))?;
        if count > self.bytes() / extent {
            return None;
        }
        let run = Repeat {
            count: self.run / extent,
            stride: extent as isize,
        };
        // Each level repeats the whole of the one below, which has `size` elements.
        let (mut levels, mut wholes) = (Vec::new(), Vec::new());
        let (mut below, mut size) = (datatype, 1);
        for repeat in std::iter::once(run).chain(self.repeats.iter().copied()) {
            levels.push((repeat.stride, below, size));
            let whole = Datatype::repeated(repeat, below)?;
            (below, size) = (whole.0, size * repeat.count);
            wholes.push(whole);
        }
        let (mut parts, mut offset, mut left) = (Vec::new(), 0, count);
        for (stride, below, size) in levels.into_iter().rev() {
            let count = left / size;
            if count > 0 {
                parts.push((offset, Datatype::repeated(Repeat { count, stride }, below)?));
            }
            (offset, left) = (offset + count as isize * stride, left % size);
        }
        Datatype::joined(&parts)
    }
}

/// Visits the start of each run, in array element order.
fn for_each_run(first: Place, repeats: &[Repeat], visit: &mut impl FnMut(Place)) {
    let (&Repeat { count, stride }, inner) = repeats.split_last().expect("a section has gaps");
    let places = (0..count as isize).map(|index| first.wrapping_offset(index * stride));
    match inner {
        [] => places.for_each(visit),
        _ => places.for_each(|place| for_each_run(place, inner, visit)),
    }
}

/// The extent of a datatype, and where its data lies. An invalid one has none.
fn bounds(datatype: usize) -> (isize, Range<isize>) {
    let mut facts = [0; _];
    abi::weft_describe_datatype(datatype, &mut facts);
    let [extent, start, len] = facts.map(|bytes| bytes as isize);
    (extent, start..start + len)
}

/// The extent of a datatype whose data lies between 0 and that extent.
fn tiling_extent(datatype: usize) -> Option<usize> {
    let (extent, data) = bounds(datatype);
    (extent > 0 && data.start >= 0 && data.end <= extent).then_some(extent as usize)
}

/// The handle of a datatype that this library made.
pub struct Datatype(pub usize);

impl Datatype {
    fn repeated(Repeat { count, stride }: Repeat, element: usize) -> Option<Self> {
        let (mut new, count, stride) = (0, count as i64, stride as i64);
        // SAFETY: the output is a handle.
        let code =
            unsafe { PMPI_Type_create_hvector_c(count, 1, stride, element, place_of(&mut new)) };
        (code == 0).then(|| Self(new))
    }

    fn joined(parts: &[(isize, Self)]) -> Option<Self> {
        let (mut offsets, mut types): (Vec<_>, Vec<_>) = (parts.iter())
            .map(|(offset, part)| (*offset, part.0 as u32))
            .unzip();
        let (len, mut ones) = (parts.len() as i64, vec![1i32; parts.len()]);
        let (mut handles, mut new) = (Handles::default(), 0);
        // SAFETY: each array has `len` elements of the type that the call takes.
        let failed = unsafe {
            let types = handles.load(types.as_mut_ptr().cast(), len);
            let (ones, offsets) = (ones.as_mut_ptr().cast(), offsets.as_mut_ptr().cast());
            PMPI_Type_create_struct(len, ones, offsets, types, place_of(&mut new)) != 0
                || PMPI_Type_commit(place_of(&mut new)) != 0
        };
        (!failed).then(|| Self(new))
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        // SAFETY: it is a handle. An operation that uses the datatype keeps it alive.
        unsafe { PMPI_Type_free(place_of(&mut self.0)) };
    }
}
