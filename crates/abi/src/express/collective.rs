//! The short cut of a collective whose counts are all zero.

use weft_datatype::Datatype;

use super::{builtin, object, store_completed};
use crate::Entry;
use crate::bodies::lifecycle::ENGINE;
use crate::call::GATE;
use crate::prelude::*;

/// The other arguments of such a call, by kind.
pub struct Empty<'a> {
    pub datatype: &'a [usize],
    pub op: &'a [usize],
    pub root: &'a [i32],
    pub comm: &'a [usize],
    pub request: &'a [*mut c_void],
}

impl Empty<'_> {
    #[inline(always)]
    pub unsafe fn skip(self, Entry { abi, .. }: Entry) -> Option<()> {
        let stay = GATE.enter();
        let engine = ENGINE.during(&stay).get()?;
        let comm = object::<Rc<Comm>>(&stay, self.comm[0])?;
        for &datatype in self.datatype {
            let basic = object::<Datatype>(&stay, datatype)?.as_basic()?;
            for &op in self.op {
                builtin(&stay, op)?.applies_to(basic).then_some(())?;
            }
        }
        let is_valid = self.root.iter().all(|&root| (root as u32) < comm.size())
            && !self.request.iter().any(|place| place.is_null());
        let skip = comm
            .way_to_skip(self.request.is_empty())
            .filter(|_| is_valid)?;
        for &place in self.request {
            // SAFETY: see the parent module.
            unsafe { store_completed(engine, place, abi) }?;
        }
        skip();
        Some(())
    }
}
