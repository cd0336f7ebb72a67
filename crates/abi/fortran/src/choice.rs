//! The buffers of `mpi_f08`. A section with gaps acts as if its elements were adjacent
//! (MPI 5.0, 19.1.12), by way of a copy or of a datatype.

use crate::descriptor::Array;
use crate::section::{Datatype, Section};
use crate::staging::{self, Copy};
use crate::{Place, abi, sentinels};

/// What C is given for a buffer.
pub struct Choice {
    address: Place,
    /// These two replace the call's own, if it was made by [`Choice::typed`].
    pub count: i64,
    pub datatype: usize,
    stand_in: Option<Box<StandIn>>,
}

enum StandIn {
    Copy(Copy),
    Datatype(#[expect(dead_code, reason = "kept until the call has begun")] Datatype),
}

/// The C library refuses this address with a message that names the cause.
fn refused() -> Place {
    abi::constant(c"WEFT_SECTION_WITH_GAPS") as Place
}

impl Choice {
    #[inline(always)]
    fn at(address: Place, count: i64, datatype: usize) -> Self {
        let stand_in = None;
        Self {
            address,
            count,
            datatype,
            stand_in,
        }
    }

    #[inline(always)]
    pub fn pointer(&self) -> Place {
        self.address
    }

    /// For a call that takes only an address, or one element.
    pub unsafe fn first_element(place: Place) -> Self {
        // SAFETY: see the crate.
        let first = unsafe { first_element(place) };
        Self::at(sentinels::buffer(first), 0, 0)
    }

    /// For a call that keeps the memory itself.
    pub unsafe fn contiguous(place: Place) -> Self {
        // SAFETY: see the crate.
        let address = match unsafe { gaps(place) } {
            Ok(_) => refused(),
            Err(first) => sentinels::attached(first),
        };
        Self::at(address, 0, 0)
    }

    /// For a blocking or collective call. The copy is written back if the call has `written` it.
    /// `elements` gives the count and datatype that it must have room for.
    #[inline(always)]
    pub unsafe fn copied(
        place: Place,
        written: bool,
        elements: impl FnOnce() -> (i64, usize),
    ) -> Self {
        // SAFETY: see the crate.
        unsafe {
            match Array::at(place).dense() {
                Some(address) => Self::at(sentinels::buffer(address), 0, 0),
                None => Self::stand_in(place, elements(), false, Some(written)),
            }
        }
    }

    /// For a call that goes on using `count` elements of `datatype`. A datatype of the section
    /// saves a copy, and is the only way where no request tells when to write one back.
    #[inline(always)]
    pub unsafe fn typed(
        place: Place,
        count: i64,
        datatype: usize,
        written: bool,
        may_copy: bool,
    ) -> Self {
        // SAFETY: see the crate.
        unsafe {
            match Array::at(place).dense() {
                Some(address) => Self::at(sentinels::buffer(address), count, datatype),
                None => Self::stand_in(place, (count, datatype), true, may_copy.then_some(written)),
            }
        }
    }

    /// Tries a datatype if the call `is_typed`, and then a copy if `written` says of what kind.
    #[cold]
    #[inline(never)]
    unsafe fn stand_in(
        place: Place,
        (count, datatype): (i64, usize),
        is_typed: bool,
        written: Option<bool>,
    ) -> Self {
        // SAFETY: see the crate.
        let (first, section) = unsafe { (first_element(place), gaps(place)) };
        let mut choice = Self::at(sentinels::buffer(first), count, datatype);
        let Some(section) = section.ok().filter(|_| !is_typed || count > 0) else {
            return choice;
        };
        let described = is_typed.then(|| section.datatype(count as usize, datatype));
        let stand_in = match (described.flatten(), written) {
            (Some(described), _) => {
                (choice.count, choice.datatype) = (1, described.0);
                StandIn::Datatype(described)
            }
            (None, Some(written)) if !section.is_overrun_by(count, datatype) => {
                // SAFETY: the program keeps the array until the operation is complete.
                let mut copy = unsafe { Copy::new(section, written) };
                choice.address = copy.address();
                StandIn::Copy(copy)
            }
            (None, _) => return Self::at(refused(), count, datatype),
        };
        choice.stand_in = Some(Box::new(stand_in));
        choice
    }

    /// Leaves any copy with the request that the call has made, if its `code` is success.
    #[inline(always)]
    pub fn outlive(&mut self, request: usize, code: i32) {
        #[cold]
        #[inline(never)]
        fn hand_over(stand_in: Option<Box<StandIn>>, request: u32) {
            if let Some(StandIn::Copy(copy)) = stand_in.map(|boxed| *boxed) {
                staging::keep(request, copy);
            }
        }
        if self.stand_in.is_some() && code == 0 {
            hand_over(self.stand_in.take(), request as u32);
        }
    }
}

impl Drop for Choice {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn finish(stand_in: Option<Box<StandIn>>) {
            if let Some(StandIn::Copy(copy)) = stand_in.as_deref() {
                copy.write_back();
            }
        }
        if self.stand_in.is_some() {
            finish(self.stand_in.take());
        }
    }
}

unsafe fn first_element(place: Place) -> Place {
    // SAFETY: see the crate.
    unsafe { Array::at(place) }.first().unwrap_or_else(refused)
}

/// The section, or else the address of an array that has no gaps.
unsafe fn gaps(place: Place) -> Result<Section, Place> {
    // SAFETY: see the crate.
    unsafe {
        match Array::at(place).dense() {
            Some(address) => Err(address),
            None => Section::with_gaps(place).ok_or_else(|| first_element(place)),
        }
    }
}
