//! A datatype: predefined, or a shared node in a tree of constructors.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::constructor::Arrangement;
use crate::error::ensure;
use crate::layout::{self, Node, Piece, Placed};
use crate::measures::{Measures, overflow};
use crate::{Basic, Constructor, Result};

/// The deepest tree of constructors that is accepted. It bounds every recursion over a type.
pub const MAX_NESTING: usize = 1024;

/// An MPI datatype. A clone is the same type, and is committed with it.
#[derive(Clone)]
pub struct Datatype(pub(crate) Repr);

#[derive(Clone)]
pub(crate) enum Repr {
    Basic(Basic),
    Derived(Arc<Derived>),
}

pub(crate) struct Derived {
    pub measures: Measures,
    /// One of the three constants below. It publishes nothing, so every access is relaxed.
    state: AtomicU8,
    large_counts: bool,
    nesting: u16,
    constructor: Constructor,
    definition: Option<Datatype>,
    /// The normal form of one element, and of an endless array of them.
    layout: Placed,
    array_layout: OnceLock<Piece>,
}

const UNCOMMITTED: u8 = 0;
const COMMITTED: u8 = 1;
/// Committed, and any number of elements is one run of bytes.
const DENSE: u8 = 2;

impl Derived {
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.state.load(Relaxed) == DENSE
    }

    pub fn arrangement(&self) -> Arrangement<'_> {
        let arrangement = self.constructor.arrangement(&self.definition);
        arrangement.expect("checked when the type was made")
    }
}

impl Datatype {
    pub const BYTE: Self = Self::basic(Basic::Byte);

    #[inline]
    pub const fn basic(basic: Basic) -> Self {
        Self(Repr::Basic(basic))
    }

    /// Makes a derived type. It is not committed, unless it is a Fortran kind or the duplicate of
    /// a committed type.
    pub fn new(constructor: Constructor) -> Result<Self> {
        Self::with_count_width(constructor, false)
    }

    /// As [`Self::new`], recording whether the caller used the large-count form.
    pub fn with_count_width(constructor: Constructor, large_counts: bool) -> Result<Self> {
        let definition = constructor.check()?;
        let older = constructor.types().iter().chain(&definition);
        let nesting = 1 + older.map(Self::nesting).max().unwrap_or(0);
        ensure!(
            nesting <= MAX_NESTING,
            Type,
            "datatypes may be nested at most {MAX_NESTING} deep"
        );
        let arrangement = constructor.arrangement(&definition)?;
        let mut measures = Measures::of(&arrangement);
        if let Some((lb, extent)) = constructor.explicit_bounds() {
            measures = measures.and_then(|measures| measures.resized(lb, extent));
        }
        let measures = measures.ok_or_else(overflow)?;
        // Every type is committed or becomes a part of one that is. Compiling it now needs no lock.
        let layout = if measures.size == 0 {
            Placed::EMPTY
        } else {
            layout::compile(&arrangement)
        };
        drop(arrangement);
        let committed = match &constructor {
            Constructor::Dup(old) => old.is_committed(),
            other => other.is_fortran_kind(),
        };
        let datatype = Self(Repr::Derived(Arc::new(Derived {
            measures,
            state: AtomicU8::new(UNCOMMITTED),
            large_counts,
            nesting: nesting as u16,
            constructor,
            definition,
            layout,
            array_layout: OnceLock::new(),
        })));
        if committed {
            datatype.commit();
        }
        Ok(datatype)
    }

    /// Lets buffers use the type.
    pub fn commit(&self) {
        if let Some(derived) = self.derived() {
            let dense =
                matches!(self.layout().piece, Piece::Run(len) if len as isize == self.extent());
            derived
                .state
                .store(if dense { DENSE } else { COMMITTED }, Relaxed);
        }
    }

    #[inline]
    pub fn is_committed(&self) -> bool {
        self.derived()
            .is_none_or(|derived| derived.state.load(Relaxed) != UNCOMMITTED)
    }

    /// Bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.measures().size as usize
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.measures().lb as isize
    }

    /// The distance between successive elements, which may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.measures().extent as isize
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.measures().true_bounds().0 as isize
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        let (first, end) = self.measures().true_bounds();
        (end - first) as isize
    }

    /// Whether an array of this committed type is one run of bytes, from [`Self::true_lb`] on.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        match &self.0 {
            Repr::Basic(basic) => basic.dense_size().is_some(),
            Repr::Derived(derived) => derived.is_dense(),
        }
    }

    /// The named type that this is.
    #[inline]
    pub fn as_basic(&self) -> Option<Basic> {
        match self.0 {
            Repr::Basic(basic) => Some(basic),
            Repr::Derived(_) => None,
        }
    }

    /// As [`Self::as_basic`], but looking through duplicates and Fortran kinds.
    pub fn predefined(&self) -> Option<Basic> {
        match self.constructor() {
            Some(Constructor::Dup(old)) => old.predefined(),
            Some(other) if !other.is_fortran_kind() => None,
            _ => self.base(),
        }
    }

    /// The predefined type of all the data. `None` if there are several, or no data.
    #[inline]
    pub fn base(&self) -> Option<Basic> {
        self.measures().base
    }

    /// How a derived type was made.
    pub fn constructor(&self) -> Option<&Constructor> {
        self.derived().map(|derived| &derived.constructor)
    }

    /// Whether a large-count constructor made the type.
    pub fn has_large_counts(&self) -> bool {
        self.derived().is_some_and(|derived| derived.large_counts)
    }

    fn nesting(&self) -> usize {
        self.derived().map_or(0, |derived| derived.nesting.into())
    }

    #[inline]
    pub(crate) fn derived(&self) -> Option<&Derived> {
        match &self.0 {
            Repr::Basic(_) => None,
            Repr::Derived(derived) => Some(derived),
        }
    }

    #[inline]
    pub(crate) fn measures(&self) -> &Measures {
        match &self.0 {
            Repr::Basic(basic) => Measures::of_basic(*basic),
            Repr::Derived(derived) => &derived.measures,
        }
    }

    /// The normal form of one element.
    #[inline]
    pub(crate) fn layout(&self) -> &Placed {
        static BASIC: [OnceLock<Placed>; Basic::ALL.len()] = [const { OnceLock::new() }; _];
        match &self.0 {
            Repr::Basic(basic) => BASIC[*basic as usize].get_or_init(|| layout::of_basic(*basic)),
            Repr::Derived(derived) => &derived.layout,
        }
    }

    /// The normal form of as many elements as an address space holds. A buffer uses its start, so
    /// a count runs as fast as the same repetition inside a type. The size must not be zero.
    #[inline]
    pub(crate) fn array_layout(&self) -> &Piece {
        static BASIC: [OnceLock<Piece>; Basic::ALL.len()] = [const { OnceLock::new() }; _];
        let cell = match &self.0 {
            Repr::Basic(basic) => &BASIC[*basic as usize],
            Repr::Derived(derived) => &derived.array_layout,
        };
        let most = || isize::MAX as usize / self.size();
        cell.get_or_init(|| Node::repeat(most(), self.extent(), self.layout().piece.clone()))
    }
}

impl From<Basic> for Datatype {
    #[inline]
    fn from(basic: Basic) -> Self {
        Self::basic(basic)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Basic(basic) => f.write_str(basic.name()),
            Repr::Derived(derived) => derived.constructor.fmt(f),
        }
    }
}
