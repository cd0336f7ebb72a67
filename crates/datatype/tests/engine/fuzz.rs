//! Damaged layouts, as the target of a one-sided operation might get them.

use weft_datatype::Buffer;
use weft_fuzz::{Rng, damage_bytes};

use crate::guarded::Guarded;
use crate::random_types::random_message;

const LONGEST_SPAN: usize = 1 << 20;
const LONGEST_PART: usize = 4096;

/// Packs and unpacks a part between guard pages. The kernels must agree with the list of runs.
fn exercise(random: &mut Rng, buffer: Buffer) {
    let span = buffer.span();
    let is_saturated = span.start == isize::MIN || span.end == isize::MAX;
    if is_saturated || span.end.abs_diff(span.start) > LONGEST_SPAN {
        return;
    }
    let mut contents = vec![0; span.len()];
    random.fill(&mut contents);
    let memory = Guarded::new(&contents, random.bool());
    let first = memory.start() as isize;
    let buffer = buffer.shifted(first.wrapping_sub(span.start));
    let len = buffer.len().min(LONGEST_PART);
    let offset = random.usize(..=buffer.len() - len);
    let mut expected = Vec::new();
    for run in buffer.runs(offset, len) {
        expected.extend_from_slice(&contents[(run.address - first) as usize..][..run.len]);
    }
    let packed = Guarded::new(&vec![0; len], true);
    // A layout changes kernel after a few uses.
    for _ in 0..6 {
        // SAFETY: the buffer's span is `memory`, and `packed` is as long as the part.
        unsafe {
            buffer.pack(offset, packed.start(), len);
            buffer.unpack(offset, packed.start(), len);
        }
        assert!(*packed == expected && *memory == contents);
    }
}

#[test]
fn layouts() {
    weft_fuzz::run(|random| {
        let ((datatype, count), mut wire) = (random_message(random), Vec::new());
        let buffer = Buffer::new(std::ptr::null(), count, &datatype).unwrap();
        buffer.encode(&mut wire);
        damage_bytes(random, &mut wire);
        let decoded = Buffer::decode(&wire);
        decoded.map(|buffer| exercise(random, buffer)).is_ok()
    });
}
