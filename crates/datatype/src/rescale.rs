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

impl Constructor {
    fn types_mut(&mut self) -> &mut [Datatype] {
        match self {
            Self::Dup(old)
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Hvector { old, .. }
            | Self::Indexed { old, .. }
            | Self::Hindexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::HindexedBlock { old, .. }
            | Self::Resized { old, .. } => std::slice::from_mut(old),
            Self::Subarray(subarray) => std::slice::from_mut(&mut subarray.old),
            Self::Darray(darray) => std::slice::from_mut(&mut darray.old),
            Self::Struct { types, .. } => types,
            Self::F90Integer { .. } | Self::F90Real { .. } | Self::F90Complex { .. } => &mut [],
        }
    }
}
