//! Accumulation into memory that this rank can address, atomic per element (MPI 5.0, 12.7.1).
//!
//! One aligned word is updated with a CPU atomic, and anything else by a vector kernel. A turnstile
//! for each target keeps the two apart: atomics run side by side, and a kernel runs alone.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use weft_datatype::{Basic, Buffer, Builtin, Reducer};

use super::node::Node;
use crate::{Result, error};

/// The size of the largest predefined type.
const MAX_ELEMENT: usize = 32;

/// What to do to each element.
#[derive(Clone)]
pub struct Update {
    pub(super) basic: Basic,
    pub(super) op: Builtin,
    /// Replace only an element that equals a second operand, which follows the first.
    pub(super) conditional: bool,
    element: u8,
    reducer: Reducer,
}

impl Update {
    #[inline(always)]
    pub fn new(op: Builtin, basic: Basic) -> Result<Self> {
        let reducer = op.bind_packed(basic)?;
        let element = reducer.datatype().size() as u8;
        Ok(Self {
            basic,
            op,
            conditional: false,
            element,
            reducer,
        })
    }

    #[inline]
    pub fn compare_and_swap(basic: Basic) -> Result<Self> {
        if !basic.is_comparable() {
            return Err(error!(
                Type,
                "{} is not an integer, logical or byte type",
                basic.name()
            ));
        }
        Ok(Self {
            conditional: true,
            ..Self::new(Builtin::Replace, basic)?
        })
    }

    /// The two operands of a compare-and-swap, one after the other.
    ///
    /// # Safety
    /// Each points to an element.
    #[inline(always)]
    pub unsafe fn join_operands(
        &self,
        new: *const u8,
        expected: *const u8,
    ) -> MaybeUninit<[u8; 2 * MAX_ELEMENT]> {
        let mut both = MaybeUninit::<[u8; 2 * MAX_ELEMENT]>::uninit();
        let out = both.as_mut_ptr().cast::<u8>();
        // SAFETY: the caller's promise; there is room for two of the largest elements.
        let join = |len| unsafe {
            out.copy_from_nonoverlapping(new, len);
            out.add(len).copy_from_nonoverlapping(expected, len);
        };
        match self.element() {
            8 => join(8),
            4 => join(4),
            len => join(len),
        }
        both
    }

    /// The size of one element.
    #[inline]
    pub(super) fn element(&self) -> usize {
        self.element.into()
    }

    /// The bytes of operands that `len` bytes of the target take.
    #[inline]
    pub(super) fn operand_len(&self, len: usize) -> usize {
        match self.op {
            Builtin::NoOp => 0,
            _ => len << u32::from(self.conditional),
        }
    }
}

/// A run of whole elements to update, with operands and results in packed form.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub target: &'a Buffer,
    /// Into the packed bytes of `target`.
    pub offset: usize,
    pub len: usize,
    pub operands: *const u8,
    /// Receives the old values.
    pub result: Option<*mut u8>,
}

impl Update {
    /// Applies the update. `rivals` is the node and the target's slot, if others map the memory.
    ///
    /// # Safety
    /// The piece lies in writable memory, and its operands and result have the right lengths.
    #[inline(always)]
    pub(super) unsafe fn apply(&self, piece: Piece, rivals: Option<(&Node, u32)>) {
        let Some((node, slot)) = rivals else {
            // SAFETY: the caller's promise.
            return unsafe { self.apply_alone(piece) };
        };
        let turnstile = &node.control(slot).turnstile;
        let Some(word) = self.word_of(piece) else {
            // SAFETY: the caller's promise.
            return turnstile.alone(node, slot, || unsafe { self.apply_alone(piece) });
        };
        turnstile.beside_others(
            node,
            slot,
            #[inline(always)]
            // SAFETY: the caller's promise; every other access to the word is atomic meanwhile.
            || unsafe { self.apply_to_word(word, piece) },
        );
    }

    /// The piece's address, if it is one element that the CPU can update atomically.
    #[inline(always)]
    fn word_of(&self, piece: Piece) -> Option<*mut u8> {
        let word = piece.target.contiguous()?.wrapping_add(piece.offset);
        let len = piece.len;
        (len == self.element() && matches!(len, 1 | 2 | 4 | 8) && word.addr() & (len - 1) == 0)
            .then_some(word)
    }

    /// # Safety
    /// As for [`Self::apply`], and nobody else updates the piece meanwhile.
    unsafe fn apply_alone(
        &self,
        Piece {
            target,
            offset,
            len,
            operands,
            result,
        }: Piece,
    ) {
        // SAFETY: the caller's promise. A conditional update has one element, which fits in `old`.
        unsafe {
            if let Some(result) = result {
                target.pack(offset, result, len);
            }
            if self.conditional {
                let mut old = [0; MAX_ELEMENT];
                target.pack(offset, old.as_mut_ptr(), len);
                if old[..len] == *ptr::slice_from_raw_parts(operands.add(len), len) {
                    target.unpack(offset, operands, len);
                }
            } else if self.op == Builtin::Replace {
                target.unpack(offset, operands, len);
            } else if self.op == Builtin::Sum && target.contiguous().is_none() {
                if !target.try_add_strided(self.basic, offset, operands, len) {
                    self.reducer.accumulate(operands, target, offset, len);
                }
            } else if self.op != Builtin::NoOp {
                self.reducer.accumulate(operands, target, offset, len);
            }
        }
    }

    /// # Safety
    /// As for [`Self::apply`], and `word` came from [`Self::word_of`].
    #[inline(always)]
    unsafe fn apply_to_word(&self, word: *mut u8, piece: Piece) {
        // SeqCst: programs build locks from these, and count on one order for all of them.
        const ORDER: Ordering = Ordering::SeqCst;
        macro_rules! update {
            ($atomic:ty, $int:ty) => {{
                let word = <$atomic>::from_ptr(word.cast());
                let operand = |index| piece.operands.cast::<$int>().add(index).read_unaligned();
                let reduce = |mut value: $int| {
                    self.reducer
                        .apply(piece.operands, (&raw mut value).cast(), 1);
                    Some(value)
                };
                let (Ok(old) | Err(old)) = match self.op {
                    _ if self.conditional => {
                        word.compare_exchange(operand(1), operand(0), ORDER, ORDER)
                    }
                    Builtin::NoOp => Ok(word.load(ORDER)),
                    Builtin::Replace => Ok(word.swap(operand(0), ORDER)),
                    Builtin::Sum if self.basic.is_comparable() => {
                        Ok(word.fetch_add(operand(0), ORDER))
                    }
                    _ => word.fetch_update(ORDER, ORDER, reduce),
                };
                if let Some(result) = piece.result {
                    result.cast::<$int>().write_unaligned(old);
                }
            }};
        }
        // SAFETY: the caller's promise; the word is aligned for its size.
        unsafe {
            match piece.len {
                8 => update!(AtomicU64, u64),
                4 => update!(AtomicU32, u32),
                2 => update!(AtomicU16, u16),
                _ => update!(AtomicU8, u8),
            }
        }
    }
}
