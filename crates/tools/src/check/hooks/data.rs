//! The buffers that a call names.

use smallvec::SmallVec;
use weft_datatype::{Buffer, Datatype};

use crate::call::FIRST_PAGE_END;
use crate::check::findings::Place;
use crate::check::loans::{LoanId, Use};
use crate::check::matching::Room;
use crate::check::signature::Signature;
use crate::check::state::State;
use crate::{Argument, Call};

#[derive(Clone)]
pub struct Data {
    pub buffer: Buffer,
    pub room: Room,
}

impl Data {
    /// `None` if MPI will refuse it. The type of no elements may be null.
    pub fn new(address: *mut u8, count: usize, datatype: Option<Datatype>) -> Option<Self> {
        let datatype = match count {
            0 => Datatype::BYTE,
            _ => datatype?,
        };
        let buffer = Buffer::new(address, count, &datatype).ok()?;
        let first_byte = (address as isize).wrapping_add(datatype.true_lb());
        let is_mapped = first_byte.max(address as isize) >= FIRST_PAGE_END;
        (is_mapped || buffer.is_empty()).then_some(Self {
            buffer,
            room: Room { datatype, count },
        })
    }

    pub fn of(address: Argument, count: Argument, datatype: Argument) -> Option<Self> {
        Self::new(address.address(), count.count()?, datatype.datatype())
    }

    /// Of the buffer, the count and the datatype that follow each other from `position` on.
    pub fn at(call: &Call, position: usize) -> Option<Self> {
        Self::of(
            call.at(position),
            call.at(position + 1),
            call.at(position + 2),
        )
    }

    pub fn signature(&self) -> Signature {
        Signature::of(&self.room.datatype, self.room.count)
    }
}

pub type Buffers = SmallVec<[(Buffer, Use); 2]>;

impl State {
    /// For an operation that MPI has accepted. What it reads is sealed, and what it writes too if
    /// `is_still`: if MPI is not writing to it now.
    pub(super) fn lend(
        &mut self,
        place: Place,
        buffers: &Buffers,
        is_still: bool,
    ) -> SmallVec<[(LoanId, Use); 2]> {
        let lend = |(buffer, usage): &(Buffer, Use)| {
            let id = self.loans.lend(place, buffer, *usage, &mut self.findings);
            if *usage == Use::Read || is_still {
                // SAFETY: the program keeps a buffer until it completes or frees the operation, and
                // the loan ends then.
                unsafe { self.loans.seal(id, buffer) };
            }
            (id, *usage)
        };
        buffers
            .iter()
            .filter(|it| !it.0.is_empty())
            .map(lend)
            .collect()
    }

    /// For an operation that has begun and ended within its call.
    pub(super) fn check_buffers(&mut self, place: Place, buffers: &Buffers) {
        let Some(((last, last_usage), others)) = buffers.split_last() else {
            return;
        };
        let (loans, findings) = (&mut self.loans, &mut self.findings);
        let lend = |(buffer, usage): &(Buffer, Use)| loans.lend(place, buffer, *usage, findings);
        let ids: SmallVec<[_; 2]> = others.iter().map(lend).collect();
        loans.check(place, last, *last_usage, findings);
        ids.into_iter().for_each(|id| loans.end(id));
    }
}
