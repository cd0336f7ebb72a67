//! Reductions: their values, and the same bits at every level, length and placement.

use std::fmt::Debug;

use fastrand::Rng;
use half::{bf16, f16};
use weft_datatype::Builtin::{self, *};
use weft_datatype::{Basic, Constructor, Datatype, ErrorKind, Op};

use crate::at_each_simd_level;
use crate::guarded::Guarded;

/// `a op b` gives `expected` in every element of arrays of 1 to 130.
fn check<T: Copy + PartialEq + Debug>(op: Builtin, basic: Basic, a: T, b: T, expected: T) {
    assert_eq!(size_of::<T>(), basic.extent());
    let reducer = Op::from(op).bind(&basic.into()).unwrap();
    at_each_simd_level(|level| {
        for count in 1..=130 {
            let (input, mut inout) = (vec![a; count], vec![b; count]);
            // SAFETY: both hold `count` elements.
            unsafe { reducer.apply(input.as_ptr().cast(), inout.as_mut_ptr().cast(), count) };
            assert_eq!(
                inout,
                vec![expected; count],
                "{op:?} of {basic:?} at {level:?}"
            );
        }
    });
}

macro_rules! check_integers {
    ($($basic:ident: $t:ty),*) => {$(
        check(Max, Basic::$basic, <$t>::MIN, <$t>::MAX, <$t>::MAX);
        check(Min, Basic::$basic, <$t>::MIN, <$t>::MAX, <$t>::MIN);
        check(Sum, Basic::$basic, <$t>::MAX, 1, <$t>::MIN);
        check(Prod, Basic::$basic, <$t>::MAX, 3, <$t>::MAX.wrapping_mul(3));
        for (op, expected) in [(Band, 4), (Bor, 14), (Bxor, 10), (Land, 1), (Lor, 1), (Lxor, 0)] {
            check::<$t>(op, Basic::$basic, 12, 6, expected);
        }
    )*};
}

#[test]
fn integers_wrap_and_keep_their_sign() {
    check_integers!(Int8: i8, Short: i16, Int: i32, Long: i64, Integer16: i128);
    check_integers!(Uint8: u8, UnsignedShort: u16, Unsigned: u32, UnsignedLong: u64);
}

#[test]
fn floats_and_complex_numbers_have_the_right_values() {
    for (op, expected) in [(Max, 1.5f32), (Min, -4.0), (Sum, -2.5), (Prod, -6.0)] {
        check(op, Basic::Float, 1.5, -4.0, expected);
        check(op, Basic::Double, 1.5, -4.0, f64::from(expected));
        let [a, b, result] = [1.5, -4.0, expected].map(f16::from_f32);
        check(op, Basic::Float16, a, b, result);
        let [a, b, result] = [1.5, -4.0, expected].map(bf16::from_f32);
        check(op, Basic::Bfloat16, a, b, result);
        let [a, b, result] = [1.5, -4.0, expected].map(binary128);
        check(op, Basic::Real16, a, b, result);
    }
    for (op, expected) in [(Sum, [4.0f32, 6.0]), (Prod, [-5.0, 10.0])] {
        let operands = [[1.0, 2.0], [3.0, 4.0], expected];
        check(op, Basic::Complex8, operands[0], operands[1], expected);
        let [a, b, result] = operands.map(|z| z.map(f64::from));
        check(op, Basic::Complex16, a, b, result);
        let [a, b, result] = operands.map(|z| z.map(f16::from_f32));
        check(op, Basic::Complex4, a, b, result);
        let [a, b, result] = operands.map(|z| z.map(binary128));
        check(op, Basic::Complex32, a, b, result);
    }
}

/// The bits of a normal number in IEEE binary128.
fn binary128(value: f32) -> u128 {
    let magnitude = (u128::from(value.abs().to_bits()) << (112 - 23)) + ((16383 - 127) << 112);
    magnitude | u128::from(value < 0.0) << 127
}

#[test]
fn locations_prefer_the_better_value_then_the_lower_index() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Pair<V, I>(V, I);

    fn check_pair<V: Copy + PartialEq + Debug, I: Copy + PartialEq + Debug>(
        basic: Basic,
        [low, high]: [V; 2],
        [i, j]: [I; 2],
    ) {
        check(Maxloc, basic, Pair(low, i), Pair(high, j), Pair(high, j));
        check(Minloc, basic, Pair(low, j), Pair(high, i), Pair(low, j));
        check(Maxloc, basic, Pair(low, i), Pair(low, j), Pair(low, i));
        check(Minloc, basic, Pair(low, j), Pair(low, i), Pair(low, i));
    }
    check_pair(Basic::FloatInt, [-1f32, 2.0], [3, 7]);
    check_pair(Basic::DoubleInt, [-1f64, 2.0], [3, 7]);
    check_pair(Basic::LongInt, [-1i64, 2], [3, 7]);
    check_pair(Basic::ShortInt, [-1i16, 2], [3, 7]);
    check_pair(Basic::TwoInt, [-1, 2], [3, 7]);
    check_pair(Basic::TwoReal, [-1f32, 2.0], [3f32, 7.0]);
    check_pair(Basic::TwoDoublePrecision, [-1f64, 2.0], [3f64, 7.0]);
}

/// Bytes that are often all ones or all zeros, which makes NaNs, ties and false values.
fn awkward_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let kinds = rng.u8(1..5);
    (0..len)
        .map(|_| [rng.u8(..), 0xff, 0, 0xff][rng.u8(..kinds) as usize])
        .collect()
}

#[test]
fn every_kernel_gives_the_bits_of_one_element_at_a_time() {
    let mut rng = Rng::with_seed(1);
    let pairs = Builtin::ALL
        .iter()
        .flat_map(|&op| Basic::ALL.iter().map(move |&basic| (op, basic)));
    for (op, basic) in pairs {
        let Ok(reducer) = op.bind_packed(basic) else {
            continue;
        };
        let (count, size) = (rng.usize(200..700), basic.size());
        let (a, b) = (
            awkward_bytes(&mut rng, count * size),
            awkward_bytes(&mut rng, count * size),
        );
        let mut expected = b.clone();
        for (a, inout) in a.chunks(size).zip(expected.chunks_mut(size)) {
            // SAFETY: both hold one element.
            unsafe { reducer.apply(a.as_ptr(), inout.as_mut_ptr(), 1) };
        }
        at_each_simd_level(|level| {
            for out in 0..3 {
                let arrays = [&a, &b, &b].map(|bytes| Guarded::new(bytes, true));
                // SAFETY: all hold `count` elements.
                unsafe {
                    reducer.combine(
                        arrays[0].start(),
                        arrays[1].start(),
                        arrays[out].start(),
                        count,
                    )
                };
                assert!(
                    *arrays[out] == expected,
                    "{op:?} of {basic:?} at {level:?} into array {out}"
                );
            }
        });
    }
}

#[test]
fn a_user_function_keeps_its_operand_order_and_the_gaps() {
    let old = Basic::Int.into();
    let middle = Datatype::new(Constructor::IndexedBlock {
        block: 1,
        displacements: vec![1],
        old,
    })
    .unwrap();
    let datatype = Datatype::new(Constructor::Resized {
        lb: 0,
        extent: 12,
        old: middle,
    })
    .unwrap();
    datatype.commit();
    let subtract = Op::user(false, |input, inout, count| {
        for i in (0..count).map(|i| 3 * i + 1) {
            // SAFETY: the middle integer of each element exists in both.
            unsafe {
                *inout.cast::<i32>().add(i) =
                    *input.cast::<i32>().add(i) - *inout.cast::<i32>().add(i)
            };
        }
    });
    let reducer = subtract.bind(&datatype).unwrap();
    for out in 0..3 {
        let mut arrays = [[1, 50, 1, 1, 70, 1], [2, 8, 2, 2, 9, 2], [3; 6]];
        let starts = arrays
            .each_mut()
            .map(|array| array.as_mut_ptr().cast::<u8>());
        // SAFETY: all hold two elements.
        unsafe { reducer.combine(starts[0], starts[1], starts[out], 2) };
        let gap = out as i32 + 1;
        assert_eq!(arrays[out], [gap, 42, gap, gap, 61, gap]);
    }
}

#[test]
fn undefined_pairs_are_refused() {
    let derived = Datatype::new(Constructor::Contiguous {
        count: 2,
        old: Basic::Int.into(),
    })
    .unwrap();
    let basics = [
        (Band, Basic::Double),
        (Sum, Basic::Byte),
        (Max, Basic::Complex8),
        (Sum, Basic::CBool),
        (Maxloc, Basic::Int),
        (Sum, Basic::TwoInt),
        (Replace, Basic::Int),
        (NoOp, Basic::Int),
    ];
    for (op, datatype) in basics
        .map(|(op, basic)| (op, basic.into()))
        .into_iter()
        .chain([(Sum, derived)])
    {
        let error = Op::from(op).bind(&datatype).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Op);
        assert!(error.to_string().contains(op.name()));
    }
}
