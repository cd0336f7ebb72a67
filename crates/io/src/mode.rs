//! Access modes (MPI 5.0, 14.2.1).

use weft_core::{Result, error};

use crate::Direction;

/// A set of the `MPI_MODE_` flags of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode(pub(crate) u16);

impl Mode {
    pub const READ_ONLY: Self = Self(1);
    pub const WRITE_ONLY: Self = Self(1 << 1);
    pub const READ_WRITE: Self = Self(1 << 2);
    pub const CREATE: Self = Self(1 << 3);
    pub const EXCLUSIVE: Self = Self(1 << 4);
    pub const DELETE_ON_CLOSE: Self = Self(1 << 5);
    pub const UNIQUE_OPEN: Self = Self(1 << 6);
    pub const SEQUENTIAL: Self = Self(1 << 7);
    pub const APPEND: Self = Self(1 << 8);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[must_use]
    pub fn with(self, flag: Self) -> Self {
        Self(self.0 | flag.0)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        let ways = [Self::READ_ONLY, Self::WRITE_ONLY, Self::READ_WRITE];
        let fault = if ways.into_iter().filter(|&way| self.has(way)).count() != 1 {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if self.has(Self::READ_ONLY) && self.has(Self::CREATE.with(Self::EXCLUSIVE)) {
            "has MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.has(Self::READ_WRITE) && self.has(Self::SEQUENTIAL) {
            "has MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(self);
        };
        Err(error!(Amode, "amode {fault}"))
    }

    #[inline]
    pub(crate) fn permit(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Write if self.has(Self::READ_ONLY) => {
                Err(error!(ReadOnly, "fh was opened with MPI_MODE_RDONLY"))
            }
            Direction::Read if self.has(Self::WRITE_ONLY) => {
                Err(error!(Access, "fh was opened with MPI_MODE_WRONLY"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn permit_random_access(self) -> Result<()> {
        match self.has(Self::SEQUENTIAL) {
            true => Err(error!(
                UnsupportedOperation,
                "fh was opened with MPI_MODE_SEQUENTIAL"
            )),
            false => Ok(()),
        }
    }
}
