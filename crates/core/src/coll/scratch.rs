//! Temporary buffers, which are reused because fresh pages cost more than the copy into them.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use weft_datatype::Buffer;

use super::span::Span;
use crate::{Result, error};

/// The pool keeps at most this many idle buffers, and this many bytes in them.
const IDLE_BUFFERS: usize = 8;
const IDLE_BYTES: usize = 128 << 20;

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] MaybeUninit<[u8; 64]>);

/// Uninitialised bytes, aligned for any datatype.
#[derive(Default)]
pub(super) struct Memory(Vec<Line>);

impl Memory {
    pub fn new(len: usize) -> Result<Self> {
        let mut lines = Vec::new();
        lines
            .try_reserve_exact(len.div_ceil(size_of::<Line>()))
            .map_err(|_| error!(NoMem, "no memory for a temporary buffer of {len} bytes"))?;
        Ok(Self(lines))
    }

    /// If a peer sends less than is due, the rest of a buffer reaches the program as it is.
    fn zeroed(len: usize) -> Result<Self> {
        let mut memory = Self::new(len)?;
        let Span { start, len } = memory.span();
        // SAFETY: the span is the allocation.
        unsafe { start.write_bytes(0, len) };
        Ok(memory)
    }

    fn len(&self) -> usize {
        self.0.capacity() * size_of::<Line>()
    }

    pub fn span(&mut self) -> Span {
        Span::new(self.0.as_mut_ptr().cast(), self.len())
    }
}

/// Idle buffers, shortest first.
#[derive(Default)]
pub(super) struct Pool(RefCell<Vec<Memory>>);

impl Pool {
    pub fn take(&self, len: usize) -> Result<Scratch<'_>> {
        if len == 0 {
            return Ok(Scratch::borrowed(Span::EMPTY));
        }
        let mut idle = self.0.borrow_mut();
        let mut memory = match idle.iter().position(|memory| memory.len() >= len) {
            Some(index) => idle.remove(index),
            None => Memory::zeroed(len)?,
        };
        Ok(Scratch {
            span: memory.span().at(0, len),
            owner: Some((self, memory)),
        })
    }

    /// Room for the packed bytes of `buffer`: the buffer itself if it is contiguous.
    #[inline]
    pub fn room_for(&self, buffer: &Buffer) -> Result<Scratch<'_>> {
        match buffer.contiguous() {
            Some(start) => Ok(Scratch::borrowed(Span::new(start, buffer.len()))),
            None => self.take(buffer.len()),
        }
    }

    /// The packed bytes of `buffer`.
    #[inline]
    pub fn packed(&self, buffer: &Buffer) -> Result<Scratch<'_>> {
        let packed = self.room_for(buffer)?;
        if packed.is_temporary() {
            packed.span.pack(buffer, 0);
        }
        Ok(packed)
    }

    fn give_back(&self, memory: Memory) {
        if memory.len() > IDLE_BYTES {
            return;
        }
        let mut idle = self.0.borrow_mut();
        let place = idle.partition_point(|other| other.len() < memory.len());
        idle.insert(place, memory);
        while idle.len() > IDLE_BUFFERS || idle.iter().map(Memory::len).sum::<usize>() > IDLE_BYTES
        {
            idle.remove(0);
        }
    }
}

/// Bytes to work in: on loan from the pool, or the user's own where those will do.
pub(super) struct Scratch<'a> {
    pub span: Span,
    owner: Option<(&'a Pool, Memory)>,
}

impl Scratch<'_> {
    #[inline]
    pub fn borrowed(span: Span) -> Self {
        Self { span, owner: None }
    }

    #[inline]
    pub fn is_temporary(&self) -> bool {
        self.owner.is_some()
    }

    /// Brings what was written in the room for `buffer` to the buffer.
    #[inline]
    pub fn write_back(&self, buffer: &Buffer) {
        if self.is_temporary() {
            self.span.unpack(buffer, 0);
        }
    }
}

impl Drop for Scratch<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((pool, memory)) = self.owner.take() {
            pool.give_back(memory);
        }
    }
}
