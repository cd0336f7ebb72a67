//! The shared file pointer (MPI 5.0, 14.4.4): a word in a window of rank 0. So it needs no lock
//! from the file system and no second file.

use std::rc::Rc;

use weft_core::{Comm, Flush, Place, Result, Update, Window};
use weft_datatype::{Basic, Buffer, Builtin};

const WORD: usize = size_of::<u64>();

/// It counts etypes.
pub struct SharedPointer(Rc<Window>);

impl SharedPointer {
    /// Collective. The value is undefined until it is set.
    pub fn new(comm: &Rc<Comm>) -> Result<Self> {
        comm.engine().block_on(async {
            let window = Window::allocate(comm, WORD, WORD, WORD).await?;
            window.lock_all(true).await?;
            Ok(Self(window))
        })
    }

    pub fn get(&self) -> Result<usize> {
        self.advance(0)
    }

    pub fn set(&self, offset: usize) -> Result<()> {
        self.update(Builtin::Replace, offset).map(drop)
    }

    /// Returns the value before.
    pub fn advance(&self, etypes: usize) -> Result<usize> {
        self.update(Builtin::Sum, etypes)
    }

    fn update(&self, op: Builtin, operand: usize) -> Result<usize> {
        let (window, operand, mut before) = (&self.0, operand as u64, 0u64);
        let word = |address: *const u64| Buffer::bytes(address.cast(), WORD);
        let place = Place {
            rank: 0,
            displacement: 0,
            layout: word(std::ptr::null()),
        };
        let (update, result) = (Update::new(op, Basic::Uint64)?, word(&raw mut before));
        // SAFETY: both words live until the flush.
        let _ = unsafe { window.accumulate(update, word(&operand), Some(result), place) }?;
        let engine = window.comm().engine();
        engine.block_on(window.flush(0, Flush::Remote))?;
        Ok(before as usize)
    }

    /// Collective.
    pub fn free(&self) -> Result<()> {
        self.0.comm().engine().block_on(async {
            self.0.unlock_all().await?;
            self.0.free().await
        })
    }
}
