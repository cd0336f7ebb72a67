//! File views (MPI 5.0, 14.3): the datatype engine's layout of a filetype, repeated without end.

use weft_core::{Result, error};
use weft_datatype::{Buffer, Datatype, Succession};

use crate::piece::Piece;
use crate::{Direction, Representation};

/// No view reaches beyond this address, so sums of addresses and lengths do not overflow.
pub const MAX_ADDRESS: usize = 1 << 62;

#[derive(Clone, Copy)]
pub enum Displacement {
    Bytes(usize),
    /// `MPI_DISPLACEMENT_CURRENT`: where the shared file pointer is.
    Current,
}

/// A view as the program describes it, apart from its displacement.
pub struct ViewArguments {
    pub etype: Datatype,
    pub filetype: Datatype,
    pub representation: Representation,
}

/// An *offset* counts etypes, as the program does.
pub struct View {
    pub displacement: usize,
    pub arguments: ViewArguments,
    /// Bytes of data in an etype, in the file.
    pub(crate) etype_size: usize,
    tiles: Buffer,
    /// As much of `tiles` as is known to ascend: all, the first tile, or nothing.
    ascending: Buffer,
}

impl Default for View {
    fn default() -> Self {
        let bytes = ViewArguments {
            etype: Datatype::BYTE,
            filetype: Datatype::BYTE,
            representation: Representation::Native,
        };
        Self::new(0, bytes, true).expect("a stream of bytes is a valid view")
    }
}

/// The type as it lies in the file, and the succession of its blocks.
fn in_file(
    name: &str,
    datatype: &Datatype,
    representation: &Representation,
    writable: bool,
) -> Result<(Datatype, Succession)> {
    if !datatype.is_committed() {
        return Err(error!(Type, "{name} is not committed"));
    }
    let datatype = representation.in_file(datatype)?;
    let succession = Buffer::new(std::ptr::null(), 1, &datatype)?.succession();
    let fault = match succession {
        _ if datatype.true_lb() < 0 => "has a negative displacement",
        Succession::Backward => "has a displacement that is less than the one before",
        Succession::Overlapping if writable => "has blocks that overlap, in a writable file",
        _ => return Ok((datatype, succession)),
    };
    // The standard names no class for these. Programs expect the one that MPICH gives.
    Err(error!(Io, "{name} {fault}"))
}

impl View {
    pub(crate) fn new(displacement: usize, given: ViewArguments, writable: bool) -> Result<Self> {
        let (etype, _) = in_file("etype", &given.etype, &given.representation, writable)?;
        let (filetype, succession) =
            in_file("filetype", &given.filetype, &given.representation, writable)?;
        let (etype_size, size) = (etype.size(), filetype.size());
        if etype_size == 0 {
            return Err(error!(Type, "etype holds no data"));
        }
        if !size.is_multiple_of(etype_size) {
            return Err(error!(
                Type,
                "filetype holds {size} bytes, which is not a multiple of the etype's {etype_size}"
            ));
        }
        let first_end =
            displacement.saturating_add((filetype.true_lb() + filetype.true_extent()) as usize);
        let Some(room) = MAX_ADDRESS.checked_sub(first_end) else {
            return Err(error!(
                Arg,
                "disp = {displacement} and filetype reach beyond 2^62 bytes"
            ));
        };
        let count = match filetype.extent() {
            extent @ 0.. => 1 + room / size.max(extent as usize).max(1),
            _ => 1,
        };
        let tiles = |count| Buffer::new(displacement as *const u8, count, &filetype);
        let ascending = match succession {
            Succession::Ascending if filetype.extent() >= filetype.true_extent() => count,
            Succession::Ascending => 1,
            _ => 0,
        };
        Ok(Self {
            displacement,
            arguments: given,
            etype_size,
            tiles: tiles(count)?,
            ascending: tiles(ascending)?,
        })
    }

    /// The packed byte at which `len` bytes at `offset` start, if the view holds them.
    #[inline]
    pub(crate) fn locate(&self, offset: usize, len: usize) -> Result<usize> {
        let start = offset.saturating_mul(self.etype_size);
        if len == 0 || start.saturating_add(len) <= self.tiles.len() {
            return Ok(start.min(self.tiles.len()));
        }
        Err(match self.tiles.len() {
            0 => error!(Type, "the view's filetype holds no data"),
            _ => error!(
                Arg,
                "offset = {offset} and count reach beyond the view's end"
            ),
        })
    }

    /// The bytes must have been [located](Self::locate).
    #[inline]
    pub(crate) fn piece(&self, direction: Direction, start: usize, memory: Buffer) -> Piece {
        let ascending = start + memory.len() <= self.ascending.len();
        Piece {
            direction,
            memory,
            file: if ascending {
                &self.ascending
            } else {
                &self.tiles
            }
            .clone(),
            start,
            ascending,
        }
    }

    /// `MPI_File_get_byte_offset`.
    pub fn address(&self, offset: usize) -> Result<usize> {
        if self.tiles.is_empty() {
            return Ok(self.displacement);
        }
        Ok(self.tiles.address_of(self.locate(offset, 1)?) as usize)
    }

    /// The offset of the first etype that starts at or beyond the end of a file of `size` bytes.
    pub(crate) fn end(&self, size: usize) -> usize {
        // A search serves views with overlaps too, since their etypes still start in order.
        let mut offsets = 0..self.tiles.len() / self.etype_size;
        while !offsets.is_empty() {
            let middle = offsets.start.midpoint(offsets.end - 1);
            if (self.tiles.address_of(middle * self.etype_size) as usize) < size {
                offsets.start = middle + 1;
            } else {
                offsets.end = middle;
            }
        }
        offsets.start
    }
}
