//! The memory in which frames wait for the library. It grows with the traffic, up to a bound.

use std::io;

use memmap2::MmapMut;
use weft_transport::Span;

/// The size of a small buffer, which most frames fit in.
pub const SMALL: usize = 1024;
/// Buffers are made and registered about this many bytes at a time.
const CHUNK: usize = 256 << 10;
/// The most that the buffers of one size take.
const MOST: usize = 32 << 20;
/// Where in its page a chunk's first buffer starts. The kernel puts a short header and then a frame
/// at the start of a page, so one that started there too would meet the slow case of `rep movsb`.
const SKEW: usize = 128;

#[derive(Clone, Copy)]
pub struct Buffer {
    /// Aligned to a cache line.
    pub start: *mut u8,
    pub descriptor: usize,
    is_large: bool,
}

struct Class {
    size: usize,
    made: usize,
    /// The last is the likeliest to be in the CPU's cache.
    free: Vec<Buffer>,
}

pub struct Buffers {
    classes: [Class; 2],
    chunks: Vec<MmapMut>,
}

impl Buffers {
    pub fn new(longest: usize) -> Self {
        let class = |size: usize| Class {
            size: size.next_multiple_of(64),
            made: 0,
            free: Vec::new(),
        };
        Self {
            classes: [SMALL, longest].map(class),
            chunks: Vec::new(),
        }
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Buffer> {
        self.classes[usize::from(len > SMALL)].free.pop()
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.classes[usize::from(buffer.is_large)].free.push(buffer);
    }

    /// Makes more buffers for `len` bytes, unless there are enough. `adopt` registers them.
    #[cold]
    pub fn grow(
        &mut self,
        len: usize,
        adopt: impl FnOnce(Span) -> io::Result<usize>,
    ) -> io::Result<()> {
        let is_large = len > SMALL;
        let class = &mut self.classes[usize::from(is_large)];
        if class.made >= MOST {
            return Ok(());
        }
        let mut chunk = MmapMut::map_anon(SKEW + CHUNK.next_multiple_of(class.size))?;
        let descriptor = adopt(Span::new(chunk.as_ptr(), chunk.len()))?;
        class.made += chunk.len();
        let buffers = chunk[SKEW..].chunks_mut(class.size).map(|bytes| Buffer {
            start: bytes.as_mut_ptr(),
            descriptor,
            is_large,
        });
        class.free.extend(buffers);
        self.chunks.push(chunk);
        Ok(())
    }
}
