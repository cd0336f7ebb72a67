//! Data representations, and conversion between them and memory (MPI 5.0, 14.5).

use std::ops::Range;
use std::rc::Rc;

use weft_core::{Result, error};
use weft_datatype::{Basic, Buffer, Datatype};

use crate::{Data, Direction};

/// The bytes of the file that are converted at a time, unless one element is larger.
pub const CONVERTED_AT_ONCE: usize = 4 << 20;

/// A representation that the program has registered.
pub trait Converter {
    fn name(&self) -> &[u8];

    /// The bytes of a basic type in the file.
    fn extent(&self, basic: Basic) -> Result<usize>;

    /// False for `MPI_CONVERSION_FN_NULL`.
    fn converts(&self, direction: Direction) -> bool;

    /// Converts some entries of the type map of `data`, which lie packed at `file`.
    ///
    /// # Safety
    /// The memory of `data` is valid, and `file` has room for the entries.
    unsafe fn convert(&self, data: &Data, entries: Range<usize>, file: *mut u8) -> Result<()>;
}

#[derive(Clone)]
pub enum Representation {
    Native,
    /// The same bytes as the native one.
    Internal,
    External32,
    User(Rc<dyn Converter>),
}

impl Representation {
    pub const PREDEFINED: [Self; 3] = [Self::Native, Self::Internal, Self::External32];

    pub fn name(&self) -> &[u8] {
        match self {
            Self::Native => b"native",
            Self::Internal => b"internal",
            Self::External32 => b"external32",
            Self::User(user) => user.name(),
        }
    }

    /// A type with the size and the displacements that `datatype` has in the file.
    pub fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        let in_file = match self {
            Self::Native | Self::Internal => return Ok(datatype.clone()),
            Self::External32 => {
                datatype.with_basic_sizes(&|basic| Ok(Datatype::basic(basic).external_size()))
            }
            Self::User(user) => datatype.with_basic_sizes(&|basic| user.extent(basic)),
        };
        in_file.inspect(Datatype::commit)
    }

    #[inline]
    pub(crate) fn converts(&self, direction: Direction) -> bool {
        match self {
            Self::Native | Self::Internal => false,
            Self::External32 => true,
            Self::User(user) => user.converts(direction),
        }
    }
}

/// Takes the data of one access through a staging buffer, a part at a time.
pub struct Conversion {
    /// `None` for external32.
    user: Option<Rc<dyn Converter>>,
    /// What is never split: the one basic type of the data, or else an element of its type.
    unit: Datatype,
    unit_in_file: usize,
    units_at_once: usize,
    /// The units that are still to be moved.
    left: Range<usize>,
    staging: Vec<u8>,
}

impl Conversion {
    /// The data must not be empty. `at_once` limits the bytes of a part.
    pub fn new(representation: &Representation, data: &Data, at_once: usize) -> Result<Self> {
        let unit = data.datatype.base();
        let unit = unit.map_or_else(|| data.datatype.clone(), Datatype::basic);
        let (user, unit_in_file) = match representation {
            Representation::User(user) => {
                (Some(user.clone()), representation.in_file(&unit)?.size())
            }
            _ => (None, unit.external_size()),
        };
        let left = 0..data.buffer.len() / unit.size();
        let units_at_once = (at_once / unit_in_file).clamp(1, left.len());
        let mut staging = Vec::new();
        let len = units_at_once.saturating_mul(unit_in_file);
        (staging.try_reserve_exact(len))
            .map_err(|_| error!(NoMem, "no memory to convert {len} bytes in"))?;
        Ok(Self {
            user,
            unit,
            unit_in_file,
            units_at_once,
            left,
            staging,
        })
    }

    /// The bytes that are still to be moved, in the file.
    pub fn len_in_file(&self) -> usize {
        self.left.len().saturating_mul(self.unit_in_file)
    }

    /// The file's bytes of the next part: converted for a write, and room for them for a read.
    pub fn stage(&mut self, data: &Data) -> Result<Buffer> {
        let units = self.left.len().min(self.units_at_once);
        if data.direction == Direction::Write {
            self.convert(data, units)?;
        }
        let staging = self.staging.as_mut_ptr();
        Ok(Buffer::bytes(staging, units * self.unit_in_file))
    }

    /// Ends a part of which `moved` bytes were moved, and returns as many in memory.
    pub fn finish(&mut self, data: &Data, moved: usize) -> Result<usize> {
        let units = moved / self.unit_in_file;
        if data.direction == Direction::Read && units > 0 {
            self.convert(data, units)?;
        }
        self.left.start += units;
        Ok(units * self.unit.size())
    }

    fn convert(&mut self, data: &Data, units: usize) -> Result<()> {
        let (first, file) = (self.left.start, self.staging.as_mut_ptr());
        let unit = &self.unit;
        if let Some(user) = &self.user {
            let entries = first * unit.elements()..(first + units) * unit.elements();
            // SAFETY: the crate's promise about data, and the staging buffer holds a part.
            return unsafe { user.convert(data, entries, file) };
        }
        // Converts `count` units that lie as an array at `memory`, after `done` others.
        let convert = |memory: *mut u8, done: usize, count: usize| {
            let file = file.wrapping_add(done * self.unit_in_file);
            // SAFETY: as above; `memory` is in the data or in the array below.
            unsafe {
                match data.direction {
                    Direction::Read => unit.unpack_external(memory, count, file),
                    Direction::Write => unit.pack_external(memory, count, file),
                }
            }
        };
        if unit.as_basic().is_none() {
            let memory = data.base.wrapping_offset(first as isize * unit.extent());
            return Ok(convert(memory, 0, units)?);
        }
        // An array of the basic type is gathered from the data, or scattered to it.
        const GATHERED: usize = 1024;
        let mut array = vec![0; GATHERED.min(units) * unit.extent() as usize];
        for done in (0..units).step_by(GATHERED) {
            let (count, array) = (GATHERED.min(units - done), array.as_mut_ptr());
            let (packed, offset) = (
                Buffer::new(array, count, unit)?,
                (first + done) * unit.size(),
            );
            // SAFETY: as above, and `packed` lies in the array.
            unsafe {
                if data.direction == Direction::Write {
                    packed.copy_part(0, &data.buffer, offset, packed.len());
                }
                convert(array, done, count)?;
                if data.direction == Direction::Read {
                    data.buffer.copy_part(offset, &packed, 0, packed.len());
                }
            }
        }
        Ok(())
    }
}
