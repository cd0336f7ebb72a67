//! Making communicators (MPI 5.0, 7.4.2 and 7.6.2), and what every constructor runs on.
//!
//! The engine trusts the data of a constructor: group members, addresses and names of shared
//! memory. So each constructor runs on a *workshop*, a communicator whose context is a hash of the
//! parent's, the call's place in the order, its name, and the arguments that must agree. The
//! program cannot send on it, and ranks that disagree never meet on it or on what it makes.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use weft_core::{Bridge, Resource, error};

use crate::comm::Inner;
use crate::rank::{Stay, call, inside};
use crate::{Comm, Group, InterComm, Kind, Result};

/// Numbers a communicator's constructors, so that no two have the same workshop.
#[derive(Default)]
pub(crate) struct Serials {
    of_all_ranks: AtomicU64,
    /// By a hash of the ranks that make the call, and of their tag.
    of_some_ranks: Mutex<HashMap<u64, u64>>,
}

impl Serials {
    fn next_among(&self, callers: impl Hash) -> u64 {
        let mut counts = (self.of_some_ranks.lock()).unwrap_or_else(PoisonError::into_inner);
        let key = counts.hasher().hash_one(callers);
        *counts.entry(key).and_modify(|it| *it += 1).or_default()
    }
}

impl<K: Kind> Comm<K> {
    /// Runs `body` on the workshop of a constructor that all ranks call, with `agreed` arguments.
    pub(crate) fn set_up<T>(
        &self,
        name: &'static str,
        agreed: impl Hash,
        body: impl FnOnce(&Stay, &Inner) -> Result<T>,
    ) -> Result<T> {
        // Relaxed: the number only has to be new.
        let serial = self.shared.serials.of_all_ranks.fetch_add(1, Relaxed);
        self.in_workshop(name, (serial, agreed), body)
    }

    fn in_workshop<T>(
        &self,
        name: &'static str,
        purpose: impl Hash,
        body: impl FnOnce(&Stay, &Inner) -> Result<T>,
    ) -> Result<T> {
        call(name, |stay| {
            body(stay, &self.inner.get(stay).workshop((name, purpose)))
        })
    }

    /// Makes a communicator, which may leave this rank out.
    fn construct<L: Kind>(
        &self,
        name: &'static str,
        agreed: impl Hash,
        body: impl AsyncFnOnce(&Inner) -> Result<Option<Inner>>,
    ) -> Result<Option<Comm<L>>> {
        self.set_up(name, agreed, |stay, workshop| {
            Ok(stay.engine().block_on(body(workshop))?.map(Comm::new))
        })
    }

    /// Makes a communicator that leaves no rank out.
    pub(crate) fn construct_for_all<L: Kind>(
        &self,
        name: &'static str,
        agreed: impl Hash,
        body: impl AsyncFnOnce(&Inner) -> Result<Option<Inner>>,
    ) -> Result<Comm<L>> {
        let made = self.construct(name, agreed, body)?;
        made.ok_or_else(|| error!(Comm, "{name} left this rank out"))
    }

    /// The same ranks and topology, with traffic of their own and the attributes that are
    /// [inherited](crate::Attribute::IS_INHERITED). Collective.
    ///
    /// ```
    /// # weft::launch(2, |world| {
    /// let library = world.duplicate()?;
    /// library.send(&1, 1 - world.rank(), 0)?;
    /// library.probe(weft::Any, 0)?;
    /// assert_eq!(world.try_probe(weft::Any, 0)?, None);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn duplicate(&self) -> Result<Self> {
        let duplicate = async |comm: &Inner| comm.dup().await.map(Some);
        let made: Self = self.construct_for_all("duplicate", (), duplicate)?;
        made.shared.labels.inherit(&self.shared.labels);
        Ok(made)
    }

    /// As [`split`](Comm::split), but a rank without a color gets `None`. Between two groups, so
    /// does a rank whose color the other group lacks. Collective.
    ///
    /// ```
    /// # weft::launch(3, |world| {
    /// let workers = world.split_some((world.rank() > 0).then_some(1), 0)?;
    /// assert_eq!(workers.map(|it| it.rank()), world.rank().checked_sub(1));
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn split_some(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        self.construct("split", (), async |comm| comm.split(color, key).await)
    }
}

impl Comm {
    /// The ranks that give the same `color`, ordered by `key` and then by rank. Collective.
    ///
    /// ```
    /// # weft::launch(4, |world| {
    /// let row = world.split(world.rank() as u32 / 2, 0)?;
    /// assert_eq!((row.rank(), row.size()), (world.rank() % 2, 2));
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        self.construct_for_all("split", (), async |comm| comm.split(Some(color), key).await)
    }

    /// The ranks on this rank's host. Collective.
    ///
    /// ```
    /// # weft::launch(2, |world| {
    /// assert_eq!(world.split_by_node()?.size(), 2);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn split_by_node(&self) -> Result<Self> {
        self.construct_for_all("split_by_node", (), async |comm| {
            comm.split_type(Some(Resource::Node), 0).await
        })
    }

    /// The members of `group` by their ranks here, which are the same numbers on all processes.
    fn ranks_of(&self, group: &Group) -> Vec<Option<u32>> {
        inside(|stay| {
            let (all, group) = (self.inner.get(stay).group(), group.inner.get(stay));
            group.iter().map(|member| all.rank_of(member)).collect()
        })
    }

    /// A communicator of `group`, or `None` on a rank outside it. Collective over `self`
    /// (`MPI_Comm_create`).
    ///
    /// ```
    /// # weft::launch(3, |world| {
    /// let ends = world.subset(&world.group().include(&[2, 0])?)?;
    /// assert_eq!(ends.map(|it| it.rank()), [Some(1), None, Some(0)][world.rank()]);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn subset(&self, group: &Group) -> Result<Option<Self>> {
        self.set_up("subset", self.ranks_of(group), |stay, workshop| {
            create(stay, workshop, group)
        })
    }

    /// As [`subset`](Self::subset), but only the members of `group` call it. Threads that do so at
    /// the same time with the same group need different tags (`MPI_Comm_create_group`).
    ///
    /// ```
    /// # weft::launch(3, |world| {
    /// if world.rank() > 0 {
    ///     let workers = world.subset_alone(&world.group().exclude(&[0])?, 0)?.unwrap();
    ///     assert_eq!(workers.all_reduce_value(world.rank(), weft::op::Sum)?, 1 + 2);
    /// }
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn subset_alone(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        let callers = (self.ranks_of(group), tag);
        let serial = self.shared.serials.next_among(&callers);
        self.in_workshop("subset_alone", (serial, callers), |stay, workshop| {
            create(stay, workshop, group)
        })
    }

    /// An [`InterComm`] between the members of `part` and the other ranks. Collective
    /// (`MPI_Intercomm_create`).
    ///
    /// ```
    /// # weft::launch(3, |world| {
    /// let across = world.bisect(&world.group().include(&[2])?)?;
    /// assert_eq!((across.rank(), across.size()), [(0, 2), (1, 2), (0, 1)][world.rank()]);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn bisect(&self, part: &Group) -> Result<InterComm> {
        let (all, ranks) = (self.group(), self.ranks_of(part));
        let rest = all.difference(part);
        self.set_up("bisect", &ranks, |stay, workshop| {
            let leaders = [part, &rest].map(|side| side.translate(0, &all));
            let ([Some(first), Some(second)], false) = (leaders, ranks.contains(&None)) else {
                return Err(error!(
                    Group,
                    "part must hold some of the ranks, and not all"
                ));
            };
            let (side, leader) = match part.rank() {
                Some(_) => (part, second),
                None => (&rest, first),
            };
            let bridge = || Ok(Bridge::new(workshop, leader as u32, 0));
            stay.engine().block_on(async {
                let local = workshop.create(side.inner.get(stay)).await?;
                let local = local.expect("this rank is on its side");
                local.create_inter(0, bridge).await.map(Comm::new)
            })
        })
    }
}

fn create(stay: &Stay, workshop: &Inner, group: &Group) -> Result<Option<Comm>> {
    let made = workshop.create(group.inner.get(stay));
    Ok(stay.engine().block_on(made)?.map(Comm::new))
}

impl InterComm {
    /// Both groups as one. A group in which any rank says `high` comes second, unless both do.
    /// Collective (`MPI_Intercomm_merge`).
    ///
    /// ```
    /// # weft::launch(3, |world| {
    /// let across = world.bisect(&world.group().include(&[0])?)?;
    /// assert_eq!(across.merge(world.rank() == 0)?.rank(), [2, 0, 1][world.rank()]);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn merge(&self, high: bool) -> Result<Comm> {
        self.construct_for_all("merge", (), async |comm| {
            // The engine relies on a group's ranks to agree.
            let mut high = [u64::from(high)];
            (comm.collective(async |turn| turn.allreduce_max(&mut high).await)).await?;
            comm.merge(high != [0]).await.map(Some)
        })
    }
}
