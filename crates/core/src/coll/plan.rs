//! What a group sets up for its collectives on first use, and what a process keeps for all groups.

use std::cell::{Cell, LazyCell, RefCell};
use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::hierarchy::Levels;
use super::node::{Board, Boards};
use super::scratch::Pool;
use super::select::{Choices, Machine};
use super::span::Span;
use super::team::{Channel, Peers};
use super::{Algorithm, Collective, Shape, Table};
use crate::{Engine, Group, Result, Settings, error};

/// Choices are remembered for this many machines.
const REMEMBERED: usize = 256;

/// A process's resources for collectives.
pub(crate) struct Resources {
    pub(super) pool: Pool,
    forced: Table,
    tuned: Table,
    measured: LazyCell<Table>,
    choices: RefCell<FxHashMap<(Machine, Source), Choices>>,
    pub(super) boards: Rc<Boards>,
}

/// What choices rest on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    /// The model alone, on which ranks agree without talking.
    Model,
    Tables,
}

impl Resources {
    pub fn new(settings: &Settings) -> Result<Self> {
        let forced = Table::forcing(&settings.coll_algorithm)
            .map_err(|cause| error!(Arg, "WEFT_COLL_ALGORITHM: {cause}"))?;
        let path = match settings.coll_table.as_str() {
            "" => Table::default_path().filter(|path| path.exists()),
            path => Some(Path::new(path).into()),
        };
        Ok(Self {
            pool: Pool::default(),
            forced,
            tuned: path
                .map(|path| Table::read(&path))
                .transpose()?
                .unwrap_or_default(),
            measured: LazyCell::new(|| {
                Table::parse(include_str!("select/measured.txt"))
                    .expect("the built-in table is valid")
            }),
            choices: RefCell::default(),
            boards: Rc::default(),
        })
    }

    fn choices(&self, machine: Machine, source: Source) -> Choices {
        let mut remembered = self.choices.borrow_mut();
        if remembered.len() == REMEMBERED {
            remembered.clear();
        }
        remembered
            .entry((machine, source))
            .or_insert_with(|| match source {
                Source::Model => Choices::new(&machine, &[]),
                Source::Tables => {
                    Choices::new(&machine, &[&self.forced, &self.tuned, &self.measured])
                }
            })
            .clone()
    }
}

/// The ranks of a team, the means that they have, and the algorithms that they agreed on.
pub(super) struct Plan {
    pub group: Group,
    pub me: u32,
    pub size: u32,
    pub machine: Machine,
    /// Exactly where the shape is `Node` or `Crowded`.
    pub board: Option<Board>,
    /// Exactly where the shape is `Cluster`.
    pub levels: Option<Box<Levels>>,
    pub choices: Choices,
    /// For the plan of a persistent broadcast: an earlier start found that all give one root.
    pub roots_agree: Cell<bool>,
    boards: Rc<Boards>,
}

impl Drop for Plan {
    fn drop(&mut self) {
        if let Some(board) = self.board.take() {
            self.boards.keep(board);
        }
    }
}

impl Plan {
    /// A plan that takes no communication to make, and uses only messages.
    pub fn unshared(engine: &Engine, group: Group, me: u32) -> Self {
        let size = group.size();
        let machine = Machine {
            shape: Shape::Network,
            ranks: size,
            nodes: size,
        };
        let choices = engine.collectives.choices(machine, Source::Model);
        Self {
            group,
            me,
            size,
            machine,
            board: None,
            levels: None,
            choices,
            roots_agree: Cell::new(false),
            boards: engine.collectives.boards.clone(),
        }
    }

    /// Sets up, together with the other ranks of the group.
    pub async fn agree(channel: Channel<'_>, group: Group, me: u32) -> Result<Self> {
        let engine = channel.engine;
        let size = group.size();
        if size == 1 {
            return Ok(Self::unshared(engine, group, me));
        }
        let peers = Peers::new(channel, &group, me);
        let node = engine.node_of(engine.me());
        let (mut board, mut levels) = (None, None);
        let mut machine = Machine {
            shape: Shape::Network,
            ranks: size,
            nodes: size,
        };
        if group.iter().all(|process| engine.node_of(process) == node) {
            if let Some((shared, shape)) = Board::share(engine, peers, &group).await? {
                board = Some(shared);
                machine = Machine {
                    shape,
                    nodes: 1,
                    ..machine
                };
            }
        } else if let Some(found) = Box::pin(Levels::agree(channel, &group, me)).await? {
            machine = Machine {
                shape: Shape::Cluster,
                nodes: found.nodes(),
                ..machine
            };
            levels = Some(Box::new(found));
        }

        // Ranks may have been given different settings and tables. Rank 0's hold.
        let choices = if me == 0 {
            engine.collectives.choices(machine, Source::Tables)
        } else {
            Choices::default()
        };
        let mut numbers = choices.encode();
        peers
            .knomial_bcast(&Span::of(&mut numbers).buffer(), 2)
            .await?;
        choices.decode(&numbers);
        Ok(Self {
            group,
            me,
            size,
            machine,
            board,
            levels,
            choices,
            roots_agree: Cell::new(false),
            boards: engine.collectives.boards.clone(),
        })
    }

    #[inline(always)]
    pub fn pick(&self, collective: Collective, bytes: usize) -> Algorithm {
        self.choices.pick(collective, bytes)
    }

    /// Whether the algorithm can run here, in which case it now does at every size.
    pub fn force(&self, collective: Collective, algorithm: Algorithm) -> bool {
        let can_run = self.machine.can_run(collective, algorithm);
        if can_run {
            self.choices.force(collective, algorithm);
        }
        can_run
    }
}
