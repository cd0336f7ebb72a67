//! Constructors whose members share no communicator yet, and so meet by plain messages
//! (MPI 5.0, 7.4.2 and 7.6.2).

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_datatype::Buffer;

use super::context::{self, ContextId};
use super::{Comm, Group};
use crate::coll::Turn;
use crate::{Context, Engine, Error, ErrorClass, Process, Result, error};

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

    /// Over a context that the two leaders have agreed on.
    pub(crate) fn to(engine: &'a Rc<Engine>, leader: Process, context: Context) -> Self {
        let tag = 0;
        let channel = Channel {
            engine,
            context,
            tag,
        };
        Self { channel, leader }
    }
}

/// What one leader tells the other, and then its own group.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Introduction {
    id: ContextId,
    size: u64,
    /// The name of the job that all members are of, or [`SEVERAL_JOBS`].
    job: u64,
}

const SEVERAL_JOBS: u64 = u64::MAX;

impl Channel<'_> {
    async fn send<T: Pod>(self, to: Process, values: &[T]) -> Result<()> {
        let buffer = Buffer::bytes(values.as_ptr().cast(), size_of_val(values));
        // SAFETY: `values` stays borrowed until the transfer has ended.
        unsafe { self.engine.send(to, self.context, self.tag, buffer, false) }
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
        if self.engine.name_of(self.engine.me()) < self.engine.name_of(peer) {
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
        let bridge = async || bridge();
        self.face_other_group(leader, ErrorClass::Other, bridge)
            .await
    }

    /// [`create_inter`](Self::create_inter), for a leader that may have to wait for the other. The
    /// rest of the group hears of its failure as an error of `class`.
    pub(crate) async fn face_other_group<'a>(
        self: &Rc<Self>,
        leader: u32,
        class: ErrorClass,
        bridge: impl AsyncFnOnce() -> Result<Bridge<'a>>,
    ) -> Result<Rc<Self>> {
        self.require_intra()?;
        let engine = self.engine();
        let meeting = self.collective(async |turn| {
            let bridge = match self.rank() == leader {
                true => Some(bridge().await.and_then(|bridge| self.vet(bridge))),
                false => None,
            };
            let talks = Talks {
                turn,
                leader,
                class,
                bridge,
            };
            let is_one_job = !self.group().iter().any(|it| engine.is_stranger(it));
            let ours = Introduction {
                id: context::mint(engine, 1),
                size: self.size().into(),
                job: if is_one_job {
                    engine.strangers.job_name
                } else {
                    SEVERAL_JOBS
                },
            };
            let [ours, theirs] = talks.trade(&[ours], 1, true).await?[..] else {
                unreachable!("each leader gives one");
            };
            let size = theirs.size as usize;
            let remote: Group = if is_one_job && theirs.job == ours.job {
                let ranks = Vec::from_iter(self.group().iter().map(|member| member.0));
                let ranks = talks.trade(&ranks, size, false).await?;
                ranks.into_iter().map(Process).collect()
            } else {
                let contacts = turn.allgather_values(&[engine.contact()]).await?;
                let contacts = talks.trade(&contacts, size, false).await?;
                contacts
                    .iter()
                    .map(|it| engine.strangers.learn(it))
                    .collect()
            };
            Ok((ours.id.min(theirs.id), remote))
        });
        let (id, remote) = meeting.await?;
        if remote.iter().any(|member| self.group().contains(member)) {
            return Err(error!(Comm, "the local and the remote group overlap"));
        }
        Ok(Rc::new(self.twin(id).facing(remote)))
    }

    fn vet<'a>(&self, bridge: Bridge<'a>) -> Result<Bridge<'a>> {
        if self.group().contains(bridge.leader) {
            return Err(error!(Rank, "remote_leader is a member of the local group"));
        }
        Ok(bridge)
    }
}

/// A group's part in what its leader and the other leader tell each other.
struct Talks<'a> {
    turn: &'a Turn<'a>,
    leader: u32,
    class: ErrorClass,
    /// The leader's.
    bridge: Option<Result<Bridge<'a>>>,
}

impl Talks<'_> {
    /// Gives every member the `len` values that the other leader has for `ours`. `with_ours` puts
    /// this leader's before them.
    async fn trade<T: Pod>(&self, ours: &[T], len: usize, with_ours: bool) -> Result<Vec<T>> {
        let mut values = if with_ours { ours.to_vec() } else { Vec::new() };
        let start = values.len();
        values.resize(start + len, T::zeroed());
        let traded = match self.bridge.clone() {
            None => Ok(()),
            Some(Err(error)) => Err(error),
            Some(Ok(Bridge { channel, leader })) => {
                channel.exchange(leader, ours, &mut values[start..]).await
            }
        };
        self.share_outcome(traded).await?;
        self.turn.bcast_values(&mut values, self.leader).await?;
        Ok(values)
    }

    /// The group hears of its leader's failure, rather than waiting for it for ever.
    async fn share_outcome(&self, outcome: Result<()>) -> Result<()> {
        let leader = self.leader;
        let failure = outcome.as_ref().err();
        let news = failure.map(|it| format!("at the leader, rank {leader}: {it}"));
        let mut news = news.unwrap_or_default().into_bytes();
        let mut len = [news.len()];
        self.turn.bcast_values(&mut len, leader).await?;
        if len == [0] {
            return Ok(());
        }
        news.resize(len[0], 0);
        self.turn.bcast_values(&mut news, leader).await?;
        outcome.and(Err(Error::new(self.class, String::from_utf8_lossy(&news))))
    }
}
