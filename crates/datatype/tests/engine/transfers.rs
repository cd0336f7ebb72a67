//! Random types against the reference, cut at random bytes, between guard pages.

use std::ops::Range;

use fastrand::Rng;
use weft_datatype::{Basic, Buffer, Builtin, Constructor, Datatype, Run, Succession};

use crate::at_each_simd_level;
use crate::guarded::Guarded;
use crate::random_types::random_message;
use crate::type_map::TypeMap;

const SEEDS: Range<u64> = 0..3000;

/// A random message in guarded memory that is no larger than its data needs.
struct Case {
    rng: Rng,
    datatype: Datatype,
    count: usize,
    memory: Guarded,
    /// For each packed byte, its index in `memory`.
    places: Vec<usize>,
    base: *mut u8,
    buffer: Buffer,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (datatype, count) = random_message(&mut rng);
        let map = TypeMap::of(&datatype).placed([(0, count as i64)]);
        let (first, end) = map.true_bounds().unwrap_or((0, 0));
        let memory = random_bytes(&mut rng, (end - first) as usize);
        let base = memory.start().wrapping_offset(-first as isize);
        let places = map.bytes().iter().map(|at| (at - first) as usize).collect();
        let buffer = Buffer::new(base, count, &datatype).unwrap();
        Self {
            rng,
            datatype,
            count,
            memory,
            places,
            base,
            buffer,
        }
    }

    /// The whole message and a partition of it, twice: a layout changes kernel after a few uses.
    fn ranges(&mut self) -> Vec<Range<usize>> {
        let len = self.places.len();
        let mut cuts: Vec<_> = (0..3)
            .map(|_| self.rng.usize(0..=len))
            .chain([0, len])
            .collect();
        cuts.sort();
        let once = std::iter::once(0..len).chain(cuts.windows(2).map(|cut| cut[0]..cut[1]));
        once.clone().chain(once).collect()
    }

    fn packed(&self, range: Range<usize>) -> Vec<u8> {
        self.places[range]
            .iter()
            .map(|&at| self.memory[at])
            .collect()
    }

    /// The memory as it should be once `packed` is unpacked from `offset` on.
    fn unpacked(&self, offset: usize, packed: &[u8]) -> Vec<u8> {
        let mut memory = self.memory.to_vec();
        self.places[offset..]
            .iter()
            .zip(packed)
            .for_each(|(&at, &byte)| memory[at] = byte);
        memory
    }

    /// Only a send may use a type whose entries overlap.
    fn can_receive(&self) -> bool {
        let mut seen = vec![false; self.memory.len()];
        self.places
            .iter()
            .all(|&at| !std::mem::replace(&mut seen[at], true))
    }

    fn check_pack(&mut self, buffer: &Buffer, label: &str) {
        for range in self.ranges() {
            let out = random_bytes(&mut self.rng, range.len());
            // SAFETY: the buffer lies in `memory`, and `out` is as long as the range.
            unsafe { buffer.pack(range.start, out.start(), range.len()) };
            assert!(
                *out == self.packed(range.clone()),
                "{label}: {range:?} of {:?}",
                self.datatype
            );
        }
    }
}

fn random_bytes(rng: &mut Rng, len: usize) -> Guarded {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    Guarded::new(&bytes, rng.bool())
}

#[test]
fn measures_match_the_type_map() {
    for seed in SEEDS {
        let (datatype, _) = random_message(&mut Rng::with_seed(seed));
        let map = TypeMap::of(&datatype);
        let (first, end) = map.true_bounds().unwrap_or((0, 0));
        let bounds = [
            datatype.lb(),
            datatype.extent(),
            datatype.true_lb(),
            datatype.true_extent(),
        ];
        assert_eq!(
            bounds.map(|n| n as i64),
            [map.lb(), map.extent(), first, end - first],
            "{datatype:?}"
        );
        assert_eq!(
            (datatype.size(), datatype.elements()),
            (map.bytes().len(), map.entries.len())
        );
    }
}

#[test]
fn signatures_match_the_type_map() {
    for seed in SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (datatype, count) = random_message(&mut rng);
        let entries = TypeMap::of(&datatype).placed([(0, count as i64)]).entries;
        let mut listed = Vec::new();
        datatype.for_each_basic(count, &mut |basic, n| {
            listed.extend(std::iter::repeat_n(basic, n))
        });
        assert!(
            listed.iter().eq(entries.iter().map(|entry| &entry.0)),
            "{datatype:?}"
        );

        let elements = rng.usize(0..=listed.len());
        let bytes = listed[..elements].iter().map(|basic| basic.size()).sum();
        assert_eq!(datatype.bytes_in(elements), Some(bytes), "{datatype:?}");
        assert_eq!(datatype.elements_in(bytes), Some(elements), "{datatype:?}");
        if listed.get(elements).is_some_and(|next| next.size() > 1) {
            assert_eq!(datatype.elements_in(bytes + 1), None, "{datatype:?}");
        }
    }
}

#[test]
fn any_range_packs_and_unpacks_at_each_level() {
    for seed in SEEDS {
        let mut case = Case::new(seed);
        let (buffer, can_receive) = (case.buffer.clone(), case.can_receive());
        assert_eq!(buffer.len(), case.places.len());
        at_each_simd_level(|level| {
            case.check_pack(&buffer, &format!("seed {seed}, {level:?}"));
            for range in case.ranges().into_iter().filter(|_| can_receive) {
                let packed = random_bytes(&mut case.rng, range.len());
                let expected = case.unpacked(range.start, &packed);
                // SAFETY: the buffer lies in `memory`, and `packed` is as long as the range.
                unsafe { buffer.unpack(range.start, packed.start(), range.len()) };
                assert!(
                    *case.memory == expected,
                    "seed {seed}, {level:?}: {range:?} of {:?}",
                    case.datatype
                );
            }
        });
    }
}

#[test]
fn runs_are_the_longest_possible() {
    for seed in SEEDS {
        let mut case = Case::new(seed);
        let start = case.memory.start() as isize;
        for range in case.ranges() {
            let runs = case.places[range.clone()].chunk_by(|a, b| a + 1 == *b);
            let expected = runs.map(|run| Run {
                address: start + run[0] as isize,
                len: run.len(),
            });
            assert!(
                case.buffer.runs(range.start, range.len()).eq(expected),
                "seed {seed}"
            );
        }
        if !case.buffer.is_empty() {
            assert_eq!(
                case.buffer.span(),
                start..start + case.memory.len() as isize,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn one_layout_copies_to_another() {
    for seed in SEEDS.step_by(2) {
        let (source, target) = (Case::new(seed), Case::new(seed + 1));
        if target.can_receive() {
            let len = source.buffer.len().min(target.buffer.len());
            let expected = target.unpacked(0, &source.packed(0..len));
            // SAFETY: each buffer lies in its own memory and has `len` bytes.
            unsafe { target.buffer.copy_from(&source.buffer, len) };
            assert!(*target.memory == expected, "seed {seed}");
        }
    }
}

#[test]
fn accumulation_reduces_into_a_layout() {
    let sum = Builtin::Sum.bind_packed(Basic::Uint8).unwrap();
    for mut case in SEEDS.step_by(4).map(Case::new).filter(Case::can_receive) {
        for range in case.ranges() {
            let from = random_bytes(&mut case.rng, range.len());
            let old = case.packed(range.clone());
            let sums: Vec<_> = old
                .iter()
                .zip(&*from)
                .map(|(a, b)| a.wrapping_add(*b))
                .collect();
            let expected = case.unpacked(range.start, &sums);
            // SAFETY: the buffer lies in `memory`, and `from` is as long as the range.
            unsafe { sum.accumulate(from.start(), &case.buffer, range.start, range.len()) };
            assert!(*case.memory == expected, "{:?}", case.datatype);
        }
    }
}

#[test]
fn a_decoded_buffer_is_the_same_and_a_damaged_one_stays_in_its_span() {
    for seed in SEEDS {
        let mut case = Case::new(seed);
        let mut wire = Vec::new();
        case.buffer.encode(&mut wire);
        let decoded = Buffer::decode(&wire).unwrap();
        assert_eq!(
            (decoded.len(), decoded.span()),
            (case.buffer.len(), case.buffer.span())
        );
        case.check_pack(&decoded, &format!("seed {seed}"));

        assert!(Buffer::decode(&wire[..case.rng.usize(..wire.len())]).is_err());
        let at = case.rng.usize(8..wire.len());
        wire[at] ^= 1 << case.rng.u8(..8);
        if let Ok(damaged) = Buffer::decode(&wire) {
            let span = damaged.span();
            let inside =
                |run: Run| span.start <= run.address && run.address + run.len as isize <= span.end;
            assert!(
                damaged.runs(0, damaged.len().min(100_000)).all(inside),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn external32_survives_a_round_trip() {
    for mut case in SEEDS.step_by(4).map(Case::new).filter(Case::can_receive) {
        let (datatype, count) = (case.datatype.clone(), case.count);
        let size = count * datatype.external_size();
        let (mut first, mut second) = (vec![0; size], vec![1; size]);
        // Bytes below 0x40 make no NaN. The first conversion may still round or narrow a value.
        first.fill_with(|| case.rng.u8(1..0x40));
        // SAFETY: the elements lie in `memory`, and both vectors have their external size.
        unsafe {
            datatype
                .unpack_external(case.base, count, first.as_ptr())
                .unwrap();
            let native = case.packed(0..case.places.len());
            datatype
                .pack_external(case.base, count, second.as_mut_ptr())
                .unwrap();
            case.memory.fill(0xee);
            datatype
                .unpack_external(case.base, count, second.as_ptr())
                .unwrap();
            assert!(case.packed(0..case.places.len()) == native, "{datatype:?}");
        }
    }
}

#[test]
fn blocks_further_apart_than_32_bits_keep_their_places() {
    let displacements = vec![0, 16, 40, 1 << 40, (1 << 40) + 24, -(1 << 35), 64];
    let old = Datatype::basic(Basic::Double);
    let list = Constructor::HindexedBlock {
        block: 1,
        displacements: displacements.clone(),
        old,
    };
    let datatype = Datatype::new(list).unwrap();
    datatype.commit();
    let buffer = Buffer::new(std::ptr::null(), 1, &datatype).unwrap();
    let expected = displacements.iter().map(|&at| Run {
        address: at as isize,
        len: 8,
    });
    assert!(buffer.runs(0, buffer.len()).eq(expected));
}

#[test]
fn slices_and_addresses_follow_the_type_map() {
    for seed in SEEDS {
        let mut case = Case::new(seed);
        let start = case.memory.start() as isize;
        let addresses: Vec<_> = case.places.iter().map(|&at| start + at as isize).collect();
        for range in case.ranges() {
            let slice = case.buffer.slice(range.clone());
            let bytes = |run: Run| run.address..run.address + run.len as isize;
            let listed: Vec<_> = slice.runs(0, slice.len()).flat_map(bytes).collect();
            assert_eq!(listed, addresses[range.clone()], "seed {seed}");
            let ascends = listed.is_sorted_by(|a, b| a < b);
            assert_eq!(
                slice.succession() == Succession::Ascending,
                ascends,
                "seed {seed}"
            );
            for (position, &address) in listed.iter().enumerate().step_by(7) {
                assert_eq!(case.buffer.address_of(range.start + position), address);
                let below = listed.partition_point(|&other| other < address + 2);
                assert!(
                    !ascends || slice.bytes_below(address + 2) == below,
                    "seed {seed}"
                );
            }
        }
    }
}
