//! A type as it lies in a file whose basic types have other sizes (MPI 5.0, 14.5.1).

use crate::{Basic, Constructor, Datatype, Error};

impl Datatype {
    /// The same constructors over blocks of `size_of(basic)` bytes. Displacements that were given
    /// in elements follow the new sizes; those in bytes stay, and nothing is padded.
    pub fn with_basic_sizes<E: From<Error>>(
        &self,
        size_of: &dyn Fn(Basic) -> Result<usize, E>,
    ) -> Result<Self, E> {
        let constructor = match self.constructor().filter(|made| !made.is_fortran_kind()) {
            Some(constructor) => {
                let mut constructor = constructor.clone();
                for old in constructor.types_mut() {
                    *old = old.with_basic_sizes(size_of)?;
                }
                constructor
            }
            None if self.size() == 0 => return Ok(self.clone()),
            None => {
                let mut members = Vec::new();
                self.for_each_basic(1, &mut |basic, count| members.push((basic, count)));
                let sizes = members.into_iter().map(|(basic, count)| {
                    size_of(basic).map(|size| size.saturating_mul(count) as i64)
                });
                let (count, old) = (sizes.sum::<Result<_, E>>()?, Self::BYTE);
                Constructor::Contiguous { count, old }
            }
        };
        Ok(Self::new(constructor)?)
    }
}
