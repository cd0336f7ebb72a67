//! The operations of reductions and accumulates (MPI 5.0, 6.9).
//!
//! Integers wrap on overflow. A reduction gives the same bits on every rank, and in every run with
//! the same ranks and placement. With the cargo feature `complex`, which is on by default, [`Sum`]
//! and [`Product`] also reduce the `Complex<f32>` and `Complex<f64>` of `num-complex`.
//!
//! ```
//! use weft::op::*;
//!
//! fn of_6_and_3(comm: &weft::Comm, op: impl Operation<u8>) -> u8 {
//!     comm.all_reduce_value([6, 3][comm.rank()], op).unwrap()
//! }
//!
//! # weft::launch(2, |world| {
//! assert_eq!([of_6_and_3(world, Sum), of_6_and_3(world, Product)], [9, 18]);
//! assert_eq!([of_6_and_3(world, Min), of_6_and_3(world, Max)], [3, 6]);
//! assert_eq!([of_6_and_3(world, BitAnd), of_6_and_3(world, And)], [2, 1]);
//! assert_eq!([of_6_and_3(world, BitOr), of_6_and_3(world, Or)], [7, 1]);
//! assert_eq!([of_6_and_3(world, BitXor), of_6_and_3(world, Xor)], [5, 0]);
//! assert_eq!(of_6_and_3(world, &Custom::commutative(u8::saturating_mul)), 18);
//! # Ok::<_, weft::Error>(()) }).unwrap();
//! ```

#[cfg(feature = "complex")]
mod complex;

use std::marker::PhantomData;

use weft_core::coll::Reduction;
use weft_datatype::{Basic, Builtin, Op};

use crate::rank::without_unwinding;
use crate::{Data, Integer, Number, Result};

mod sealed {
    pub trait Binds<T> {
        fn bind(self) -> super::Result<super::Reduction>;
    }

    pub trait Predefined {
        const BUILTIN: super::Builtin;
    }
}
use sealed::{Binds, Predefined};

/// An operation that reduces items of type `T`.
pub trait Operation<T>: Binds<T> {}

/// An operation that a [`Window`](crate::Window) applies atomically to items of type `T`.
pub trait Atomic<T>: Predefined {}

#[inline(always)]
fn builtin(op: Builtin, basic: Basic) -> Result<Reduction> {
    Reduction::new(Op::Builtin(op).bind(&basic.into())?)
}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident = $builtin:ident for $kind:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Predefined for $name {
            const BUILTIN: Builtin = Builtin::$builtin;
        }

        impl<T: $kind> Binds<T> for $name {
            #[inline(always)]
            fn bind(self) -> Result<Reduction> {
                builtin(Self::BUILTIN, T::BASIC)
            }
        }

        impl<T: $kind> Operation<T> for $name {}
        impl<T: $kind> Atomic<T> for $name {}
    )*};
}

predefined! {
    /// `a + b`.
    Sum = Sum for Number;
    /// `a * b`.
    Product = Prod for Number;
    /// The smaller.
    Min = Min for Number;
    /// The larger.
    Max = Max for Number;
    /// `a & b`.
    BitAnd = Band for Integer;
    /// `a | b`.
    BitOr = Bor for Integer;
    /// `a ^ b`.
    BitXor = Bxor for Integer;
    /// 1 if neither is 0, and otherwise 0.
    And = Land for Integer;
    /// 1 if either is not 0, and otherwise 0.
    Or = Lor for Integer;
    /// 1 if just one is not 0, and otherwise 0.
    Xor = Lxor for Integer;
}

/// Stores the operand in a window.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

impl Predefined for Replace {
    const BUILTIN: Builtin = Builtin::Replace;
}

impl<T: Number> Atomic<T> for Replace {}

/// An associative function of the program's, which is passed by reference. It must not communicate,
/// and if it panics the job ends.
///
/// ```
/// #[derive(Clone, Copy, weft::Data)]
/// struct Best {
///     score: f64,
///     rank: usize,
/// }
///
/// # weft::launch(3, |world| {
/// let better = weft::op::Custom::ordered(|a: Best, b| if b.score > a.score { b } else { a });
/// let own = Best { score: [0.5, 2.0, 1.0][world.rank()], rank: world.rank() };
/// assert_eq!(world.all_reduce_value(own, &better)?.rank, 1);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub struct Custom<T>(Op, PhantomData<fn(T) -> T>);

impl<T: Data> Custom<T> {
    /// The first operand always comes from lower ranks than the second.
    pub fn ordered(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(false, function)
    }

    /// The order of the operands does not matter, which allows faster algorithms.
    pub fn commutative(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(true, function)
    }

    fn new(commutes: bool, function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        let apply = move |input: *const u8, inout: *mut u8, count| {
            let (input, inout) = (input.cast::<T>(), inout.cast::<T>());
            // SAFETY: the engine gives `count` items of the bound type, `T`, and any bytes are one.
            // They pass by value, since the engine's buffers are not aligned for every `T`.
            let combine = |index| unsafe {
                let (left, right) = (input.add(index), inout.add(index));
                right.write_unaligned(function(left.read_unaligned(), right.read_unaligned()));
            };
            without_unwinding(|| (0..count).for_each(combine));
        };
        Self(Op::user(commutes, apply), PhantomData)
    }
}

impl<T: Data> Binds<T> for &Custom<T> {
    #[inline]
    fn bind(self) -> Result<Reduction> {
        Reduction::new(self.0.bind(T::datatype())?)
    }
}

impl<T: Data> Operation<T> for &Custom<T> {}
