//! The type signature: the sequence of basic types, without their displacements.

use crate::constructor::Arrangement;
use crate::{Basic, Datatype};

impl Datatype {
    /// Basic elements in one element of this type. A pair counts as two.
    pub fn elements(&self) -> usize {
        self.measures().elements as usize
    }

    /// Basic elements in the first `bytes` packed bytes of an array of this type, or `None` if
    /// they end inside one (`MPI_Get_elements`).
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert_prefix(bytes, Self::size, Self::elements)
    }

    /// Packed bytes in the first `elements` basic elements of an array of this type, or `None` if
    /// no array holds so many (`MPI_Status_set_elements`).
    pub fn bytes_in(&self, elements: usize) -> Option<usize> {
        self.convert_prefix(elements, Self::elements, Self::size)
    }

    /// Converts the length of a prefix of the signature from one unit to another.
    fn convert_prefix(
        &self,
        length: usize,
        from: fn(&Self) -> usize,
        to: fn(&Self) -> usize,
    ) -> Option<usize> {
        if length == 0 {
            return Some(0);
        }
        let mut converted = length.checked_div(from(self))?.checked_mul(to(self))?;
        let mut rest = length % from(self);
        if rest > 0 {
            self.for_each_member(&mut |member, copies| {
                let taken = rest.min(copies * from(member));
                converted = converted.checked_add(member.convert_prefix(taken, from, to)?)?;
                rest -= taken;
                Some(())
            })?;
        }
        (rest == 0).then_some(converted)
    }

    /// Lists the signature of `count` elements as runs of one basic type, pairs split up.
    pub fn for_each_basic(&self, count: usize, visit: &mut dyn FnMut(Basic, usize)) {
        if count == 0 || self.size() == 0 {
            return;
        }
        match self.base() {
            Some(base) if base.members().is_none() => visit(base, count * self.elements()),
            _ => (0..count).for_each(|_| {
                self.for_each_member(&mut |member, copies| {
                    member.for_each_basic(copies, visit);
                    Some(())
                });
            }),
        }
    }

    /// Lists the types that this one is directly made of and how many of each, until `visit`
    /// returns `None`. The size must not be zero.
    pub fn for_each_member(&self, visit: &mut dyn FnMut(&Self, usize) -> Option<()>) -> Option<()> {
        let Some(derived) = self.derived() else {
            let (value, index) = self.as_basic()?.members()?;
            return [value, index]
                .into_iter()
                .try_for_each(|member| visit(&member.into(), 1));
        };
        match derived.arrangement() {
            Arrangement::Same(old)
            | Arrangement::Loops { old, .. }
            | Arrangement::Listed { old, .. } => visit(old, self.size() / old.size()),
            Arrangement::Fields { blocks, types, .. } => types
                .iter()
                .zip(blocks)
                .try_for_each(|(field, &block)| visit(field, block as usize)),
        }
    }
}
