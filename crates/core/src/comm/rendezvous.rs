//! Constructors whose members share no communicator yet, and so meet by plain messages
//! (MPI 5.0, 7.4.2 and 7.6.2).

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_datatype::Buffer;

use super::context::{self, ContextId};
use super::{Comm, Group};
use crate::{Context, Engine, Process, Result, error};

/// Where set-up messages travel.
#[derive(Clone, Copy)]
struct Channel<'a> {
    engine: &'a Rc<Engine>,
    context: Context,
    tag: i32,
}

/// How the leader of one group of a future intercommunicator reaches the other leader.
#[derive(Clone, Copy)]
pub struct Bridge<'a> {
    channel: Channel<'a>,
    leader: Process,
}

impl<'a> Bridge<'a> {
    pub fn new(peer_comm: &'a Comm, remote_leader: u32, tag: i32) -> Self {
        Self {
            channel: peer_comm.setup_channel(tag),
            leader: peer_comm.peers().process(remote_leader),
        }
    }
}

/// What one leader tells the other, and then its own group.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Introduction {
    id: ContextId,
    /// The size of the remote group, or 0 if the leader has failed.
    size: u64,
}

impl Channel<'_> {
    async fn send<T: Pod>(self, to: Process, values: &[T]) -> Result<()> {
        let buffer = Buffer::bytes(values.as_ptr().cast(), size_of_val(values));
        // SAFETY: `values` stays borrowed until the transfer has ended.
        unsafe { self.engine.send(to, self.context, self.tag, buffer) }
            .await
            .map(drop)
    }

    async fn receive<T: Pod>(self, from: Process, values: &mut [T]) -> Result<()> {
        let buffer = Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values));
        // SAFETY: `values` stays borrowed until the transfer has ended, and any bytes are a `T`.
        unsafe { self.engine.receive(from, self.context, self.tag, buffer) }
            .await
            .map(drop)
    }

    /// The lower process sends first, because a long message waits for its receive.
    async fn exchange<T: Pod>(self, peer: Process, ours: &[T], theirs: &mut [T]) -> Result<()> {
        if self.engine.me().0 < peer.0 {
            self.send(peer, ours).await?;
            self.receive(peer, theirs).await
        } else {
            self.receive(peer, theirs).await?;
            self.send(peer, ours).await
        }
    }

    /// The first member mints an id, which travels down a binomial tree.
    async fn found(self, group: &Group) -> Result<Option<Rc<Comm>>> {
        let Some(rank) = group.rank_of(self.engine.me()) else {
            return Ok(None);
        };
        let mut id = [ContextId::PENDING];
        let mut reach = group.size().next_power_of_two();
        if rank == 0 {
            id[0] = context::mint(self.engine, 1);
        } else {
            reach = 1 << rank.trailing_zeros();
            self.receive(group.process(rank - reach), &mut id).await?;
        }
        let children = (0..reach.ilog2()).rev().map(|level| rank + (1 << level));
        for child in children.filter(|&child| child < group.size()) {
            self.send(group.process(child), &id).await?;
        }
        Ok(Some(Rc::new(Comm::intra(
            self.engine,
            id[0].context(),
            group.clone(),
            rank,
        ))))
    }
}

impl Comm {
    fn setup_channel(&self, tag: i32) -> Channel<'_> {
        Channel {
            engine: self.engine(),
            context: context::setup_plane(self.context()),
            tag,
        }
    }

    /// A communicator over `group`, whose members alone make the call.
    pub async fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Rc<Self>>> {
        self.require_intra()?;
        self.check_subgroup(group)?;
        self.setup_channel(tag).found(group).await
    }

    /// A communicator without a parent. `string_tag` tells concurrent calls apart.
    pub async fn from_group(
        engine: &Rc<Engine>,
        group: &Group,
        string_tag: &[u8],
    ) -> Result<Option<Rc<Self>>> {
        Channel {
            engine,
            context: context::meeting_place(string_tag),
            tag: 0,
        }
        .found(group)
        .await
    }

    /// An intercommunicator without a parent. Each side gives its group and its leader's rank.
    pub async fn from_groups(
        engine: &Rc<Engine>,
        (local_group, local_leader): (&Group, u32),
        remote_leader: Process,
        string_tag: &[u8],
    ) -> Result<Rc<Self>> {
        let Some(local) = Self::from_group(engine, local_group, string_tag).await? else {
            return Err(error!(Group, "the calling process is not in local_group"));
        };
        let channel = Channel {
            engine,
            context: context::meeting_place(string_tag),
            tag: 0,
        };
        local
            .create_inter(local_leader, || {
                Ok(Bridge {
                    channel,
                    leader: remote_leader,
                })
            })
            .await
    }

    /// An intercommunicator between this group and another. Only the leader calls `bridge`.
    pub async fn create_inter<'a>(
        self: &Rc<Self>,
        leader: u32,
        bridge: impl FnOnce() -> Result<Bridge<'a>>,
    ) -> Result<Rc<Self>> {
        self.require_intra()?;
        let meeting = match self.rank() == leader {
            true => self.meet(bridge()).await,
            false => Ok((ContextId::PENDING, Vec::new())),
        };
        // The group hears of its leader's failure, rather than waiting for it for ever.
        let spread = self.collective(async |turn| {
            let summary = |(id, members): &(_, Vec<_>)| Introduction {
                id: *id,
                size: members.len() as u64,
            };
            let mut news = [meeting.as_ref().map_or(Introduction::zeroed(), summary)];
            turn.bcast_values(&mut news, leader).await?;
            let (_, mut members) = meeting?;
            if news[0].size == 0 {
                return Err(error!(Other, "the local leader, rank {leader}, has failed"));
            }
            members.resize(news[0].size as usize, 0);
            turn.bcast_values(&mut members, leader).await?;
            Ok((news[0].id, members))
        });
        let (id, members) = spread.await?;
        let remote: Group = members.into_iter().map(Process).collect();
        if remote.iter().any(|member| self.group().contains(member)) {
            return Err(error!(Comm, "the local and the remote group overlap"));
        }
        Ok(Rc::new(self.twin(id).facing(remote)))
    }

    /// The leaders' part: they settle on an id and learn each other's groups.
    async fn meet(&self, bridge: Result<Bridge<'_>>) -> Result<(ContextId, Vec<u32>)> {
        let Bridge { channel, leader } = bridge?;
        if self.group().contains(leader) {
            return Err(error!(Rank, "remote_leader is a member of the local group"));
        }
        let ours = [Introduction {
            id: context::mint(self.engine(), 1),
            size: self.size().into(),
        }];
        let mut theirs = [Introduction::zeroed()];
        channel.exchange(leader, &ours, &mut theirs).await?;
        let local: Vec<u32> = self.group().iter().map(|member| member.0).collect();
        let mut remote = vec![0; theirs[0].size as usize];
        channel.exchange(leader, &local, &mut remote).await?;
        Ok((ours[0].id.min(theirs[0].id), remote))
    }
}
