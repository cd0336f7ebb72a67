//! The job's ranks, as a tool of each talks to the others.

use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use weft_core::{Comm, Mode, Peer, Result, Runtime, error};
use weft_datatype::Buffer;

use crate::clock;

pub struct Crew {
    pub runtime: &'static Runtime,
    /// Its own, so that the program's receives match none of its messages.
    comm: Rc<Comm>,
}

impl Crew {
    /// Collective.
    pub fn assemble(runtime: &'static Runtime) -> Result<Self> {
        let comm = runtime.engine().block_on(runtime.world().dup())?;
        Ok(Self { runtime, comm })
    }

    pub fn rank(&self) -> u32 {
        self.comm.rank()
    }

    pub fn size(&self) -> u32 {
        self.comm.size()
    }

    pub fn barrier(&self) -> Result<()> {
        self.comm.run_collective(async |turn| turn.barrier().await)
    }

    pub fn broadcast<T: bytemuck::Pod>(&self, values: &mut [T], root: u32) -> Result<()> {
        self.comm
            .run_collective(async |turn| turn.bcast_values(values, root).await)
    }

    pub fn send(&self, to: u32, value: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_stdvec(value).map_err(|cause| error!(Other, "{cause}"))?;
        let data = Buffer::bytes(bytes.as_ptr(), bytes.len());
        // SAFETY: the bytes outlive the send.
        unsafe { (self.comm).send(data, Peer::Rank(to as i32), 0, Mode::Standard) }
    }

    pub fn receive<T: DeserializeOwned>(&self, from: u32) -> Result<T> {
        let from = Peer::Rank(from as i32);
        let len = self.comm.probe(from, None, true)?.map_or(0, |it| it.bytes);
        let mut bytes = vec![0; len];
        let room = Buffer::bytes(bytes.as_mut_ptr(), len);
        // SAFETY: the bytes outlive the receive.
        unsafe { self.comm.receive(room, from, None) }?.into_result()?;
        postcard::from_bytes(&bytes).map_err(|cause| error!(Other, "{cause}"))
    }

    /// Rank 0 answers each rank's `question` in turn, so it holds only one at a time. Collective.
    pub fn consult<Q, A>(&self, question: Q, mut answer: impl FnMut(u32, Q) -> A) -> Result<A>
    where
        Q: Serialize + DeserializeOwned,
        A: Serialize + DeserializeOwned,
    {
        if self.rank() != 0 {
            self.receive::<()>(0)?;
            self.send(0, &question)?;
            return self.receive(0);
        }
        let own = answer(0, question);
        for rank in 1..self.size() {
            self.send(rank, &())?;
            self.send(rank, &answer(rank, self.receive(rank)?))?;
        }
        Ok(own)
    }
}

impl weft_otf2::Ranks for Crew {
    fn rank(&self) -> u32 {
        self.rank()
    }

    fn size(&self) -> u32 {
        self.size()
    }

    fn barrier(&self) -> bool {
        self.barrier().is_ok()
    }

    fn broadcast(&self, bytes: &mut [u8], root: u32) -> bool {
        self.broadcast(bytes, root).is_ok()
    }

    fn now(&self) -> u64 {
        clock::now()
    }
}
