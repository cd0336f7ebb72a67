//! Selections of a slice's items, which the datatype engine packs (MPI 5.0, 5.1).

use std::marker::PhantomData;
use std::ops::Range;

use weft_core::error;
use weft_datatype::{Constructor, Datatype, Order, Subarray};

use crate::buffer::sealed::{Items, Readable, Writable};
use crate::data::items_in;
use crate::{Buffer, Data, Result};

/// Which items of a slice, window or file take part, and in what order. Make it once and reuse it.
///
/// ```
/// # weft::launch(2, |world| {
/// let mut matrix = [0, 1, 2, 10, 11, 12];
/// let column = weft::Layout::strided(2, 1, 3)?;
/// if world.rank() == 0 {
///     world.send(&column.of(&matrix[2..])?, 1, 0)?;
/// } else {
///     world.receive(&mut column.of_mut(&mut matrix)?, 0, 0)?;
///     assert_eq!(matrix, [2, 1, 2, 12, 11, 12]);
/// }
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Layout<T> {
    pub(crate) datatype: Datatype,
    /// One past the highest index that is selected.
    reach: usize,
    item: PhantomData<fn(T) -> T>,
}

fn signed(name: &str, value: usize) -> Result<i64> {
    i64::try_from(value).map_err(|_| error!(Arg, "{name} = {value} is too large for a layout"))
}

fn all_signed(name: &str, values: &[usize]) -> Result<Vec<i64>> {
    values.iter().map(|&value| signed(name, value)).collect()
}

/// ```
/// use weft::Layout;
///
/// let selected = |layout: Layout<u8>| -> weft::Result<Vec<u8>> {
///     let mut bytes = Vec::new();
///     weft::pack(&layout.of(b"abcdef")?, &mut bytes);
///     assert_eq!(bytes.len(), layout.count());
///     Ok(bytes)
/// };
/// assert_eq!(selected(Layout::strided(2, 2, 3)?)?, b"abde");
/// assert_eq!(selected(Layout::indexed(&[5, 0])?.with_period(8)?)?, b"fa");
/// assert_eq!(selected(Layout::ranges(&[3..6, 0..1])?)?, b"defa");
/// assert_eq!(selected(Layout::subarray([2, 3], [2, 1], [0, 1])?)?, b"be");
/// # Ok::<(), weft::Error>(())
/// ```
impl<T: Data> Layout<T> {
    fn new(constructor: Constructor) -> Result<Self> {
        let datatype = Datatype::new(constructor)?;
        datatype.commit();
        // No constructor here takes a negative displacement.
        let end = match items_in::<T>(datatype.size()) {
            0 => 0,
            _ => datatype.true_lb() as usize + datatype.true_extent() as usize,
        };
        Ok(Self {
            reach: end.div_ceil(size_of::<T>()),
            datatype,
            item: PhantomData,
        })
    }

    /// `count` runs of `run` items, which start `stride` items apart (`MPI_Type_vector`).
    pub fn strided(count: usize, run: usize, stride: usize) -> Result<Self> {
        Self::new(Constructor::Vector {
            count: signed("count", count)?,
            block: signed("run", run)?,
            stride: signed("stride", stride)?,
            old: T::datatype().clone(),
        })
    }

    /// The items at these indices (`MPI_Type_create_indexed_block`).
    pub fn indexed(indices: &[usize]) -> Result<Self> {
        Self::new(Constructor::IndexedBlock {
            block: 1,
            displacements: all_signed("an index", indices)?,
            old: T::datatype().clone(),
        })
    }

    /// The items in these ranges (`MPI_Type_indexed`).
    pub fn ranges(ranges: &[Range<usize>]) -> Result<Self> {
        let (starts, lens): (Vec<_>, Vec<_>) = ranges.iter().map(|it| (it.start, it.len())).unzip();
        Self::new(Constructor::Indexed {
            blocks: all_signed("a range's length", &lens)?,
            displacements: all_signed("a range's start", &starts)?,
            old: T::datatype().clone(),
        })
    }

    /// The box of shape `part` at `start` in a row-major array of shape `whole`
    /// (`MPI_Type_create_subarray`).
    pub fn subarray<const N: usize>(
        whole: [usize; N],
        part: [usize; N],
        start: [usize; N],
    ) -> Result<Self> {
        Self::new(Constructor::Subarray(Subarray {
            sizes: all_signed("whole", &whole)?,
            subsizes: all_signed("part", &part)?,
            starts: all_signed("start", &start)?,
            order: Order::C,
            old: T::datatype().clone(),
        }))
    }

    /// The same items, in a pattern that a [file's view](crate::File::set_view) repeats every
    /// `period` items. Otherwise it repeats after its last item, or after a subarray's whole.
    pub fn with_period(self, period: usize) -> Result<Self> {
        Self::new(Constructor::Resized {
            lb: 0,
            extent: signed("period", period.saturating_mul(size_of::<T>()))?,
            old: self.datatype,
        })
    }

    /// How many items it selects.
    pub fn count(&self) -> usize {
        items_in::<T>(self.datatype.size())
    }

    /// Its items of `slice`, to send. Fails if the slice is too short.
    #[inline]
    pub fn of<'a>(&'a self, slice: &'a [T]) -> Result<View<'a, T>> {
        self.check(slice.len())?;
        let layout = self;
        Ok(View { layout, slice })
    }

    /// Its items of `slice`, to receive into. Fails if the slice is too short.
    #[inline]
    pub fn of_mut<'a>(&'a self, slice: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        self.check(slice.len())?;
        let layout = self;
        Ok(ViewMut { layout, slice })
    }

    #[inline]
    fn check(&self, len: usize) -> Result<()> {
        match self.reach {
            reach if reach <= len => Ok(()),
            reach => Err(error!(
                Buffer,
                "the layout spans {reach} items, and the slice has {len}"
            )),
        }
    }

    #[inline]
    pub(crate) fn items(&self, start: *const T) -> Items<'_> {
        Items {
            start: start.cast(),
            count: 1,
            datatype: Some(&self.datatype),
        }
    }
}

/// Some items of a slice, as a [`Buffer`]. See [`Layout::of`].
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    layout: &'a Layout<T>,
    slice: &'a [T],
}

/// Some items of a slice, as a [`BufferMut`](crate::BufferMut). See [`Layout::of_mut`].
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    layout: &'a Layout<T>,
    slice: &'a mut [T],
}

macro_rules! readable {
    ($($view:ident)*) => {$(
        impl<T: Data> Buffer for $view<'_, T> {
            type Item = T;
        }

        impl<T: Data> Readable for $view<'_, T> {
            #[inline]
            fn items(&self) -> Items<'_> {
                self.layout.items(self.slice.as_ptr())
            }
        }
    )*};
}
readable!(View ViewMut);

impl<T: Data> Writable for ViewMut<'_, T> {
    #[inline]
    fn items_mut(&mut self) -> Items<'_> {
        self.layout.items(self.slice.as_mut_ptr())
    }
}
