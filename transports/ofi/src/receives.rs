//! The buffers that are posted for frames from any peer.

use std::ffi::c_void;
use std::io;

use memmap2::MmapMut;
use weft_fabric::{Head, Report};
use weft_ofi_sys::*;
use weft_transport::Span;

use crate::BUSY;
use crate::library::{self, call};
use crate::memory::Registrar;

/// `FI_ADDR_UNSPEC`
const ANY_PEER: fi_addr_t = u64::MAX;
/// Each buffer follows its `fi_context2`, whose address is therefore all that names it.
const CONTEXT: usize = size_of::<[usize; 8]>();

fn head_of(context: usize) -> *mut Head {
    (context + CONTEXT) as *mut Head
}

pub struct Receives {
    memory: MmapMut,
    descriptor: *mut c_void,
    frame_size: usize,
    pub job_size: u32,
    /// The contexts of those that the provider does not have.
    unposted: Vec<usize>,
}

impl Receives {
    pub fn new(
        count: usize,
        frame_size: usize,
        job_size: u32,
        registrar: &mut Registrar,
    ) -> io::Result<Self> {
        let stride = (CONTEXT + frame_size).next_multiple_of(64);
        let mut memory = MmapMut::map_anon(count * stride)?;
        let contexts = memory.chunks_mut(stride).map(|it| it.as_mut_ptr() as usize);
        Ok(Self {
            unposted: contexts.collect(),
            descriptor: registrar.adopt(Span::new(memory.as_ptr(), memory.len()), FI_RECV)?,
            memory,
            frame_size,
            job_size,
        })
    }

    #[inline]
    pub fn owns(&self, context: *mut c_void) -> bool {
        self.memory
            .as_ptr_range()
            .contains(&context.cast_const().cast())
    }

    /// The frame that a receive has completed with.
    #[inline]
    pub fn read<Hold>(&mut self, completion: &fi_cq_msg_entry) -> Report<Hold> {
        let (receipt, len) = (completion.op_context as usize, completion.len);
        if !(Head::SIZE..=self.frame_size).contains(&len) {
            let cause = io::Error::other(format!("a message of {len} bytes is no frame"));
            return self.fail(receipt, cause);
        }
        Report::Arrived {
            // SAFETY: the buffer is aligned, and the provider has filled that much of it.
            head: unsafe { head_of(receipt).read() },
            payload: Span {
                address: receipt + CONTEXT + Head::SIZE,
                len: len - Head::SIZE,
            },
            receipt,
        }
    }

    /// Takes back a receive that has failed. Only the part of its frame that came names the sender.
    #[cold]
    pub fn fail<Hold>(&mut self, context: usize, cause: io::Error) -> Report<Hold> {
        self.give_back(context);
        // SAFETY: the buffer is aligned, and the provider has let go of it.
        let head = unsafe { head_of(context).read() };
        Report::Dropped(head.sender(self.job_size), cause)
    }

    /// Posting it again can wait until the program has its message.
    #[inline]
    pub fn give_back(&mut self, context: usize) {
        self.unposted.push(context);
    }

    /// # Safety
    /// The endpoint is open, and is closed before this is dropped.
    #[inline]
    pub unsafe fn post(&mut self, endpoint: *mut fid_ep) -> io::Result<()> {
        while let Some(&context) = self.unposted.last() {
            let (head, len) = (head_of(context), self.frame_size);
            // SAFETY: the caller's promise. Nothing else uses the buffer or its context.
            let code = unsafe {
                head.write(Head::BLANK);
                call!(endpoint, msg: recv(head.cast(), len, self.descriptor, ANY_PEER, context as _))
            };
            match code {
                0 => drop(self.unposted.pop()),
                BUSY => break,
                _ => return Err(library::error("fi_recv", code as i32)),
            }
        }
        Ok(())
    }
}
