//! Damage that keeps most of an input's structure, so that it gets past a parser's first checks.

use std::ops::Range;

use fastrand::Rng;

/// What people and other programs put into text files.
const ODDITIES: &[&str] = &[
    "", " ", "\t", "\n", "\r", "\r\n", "\0", "#", "\"", "'", "\\", "-", "+", ".", "é", "\u{a0}",
    "\u{feff}", "\u{2028}", "０",
];

/// A number near this one, or at the edge of some width.
pub fn damage_number(random: &mut Rng, number: u64) -> u64 {
    match random.u8(..6) {
        0 => number.wrapping_add_signed(random.i64(-9..=9)),
        1 => number ^ 1 << random.u32(..64),
        2 => number.wrapping_neg(),
        3 => random.u64(..24),
        4 => (1u64 << random.u32(..64)).wrapping_add_signed(random.i64(-1..=1)),
        _ => u64::MAX >> [0, 1, 32, 33][random.usize(..4)],
    }
}

fn some_range(random: &mut Rng, len: usize) -> Range<usize> {
    let start = random.usize(..=len);
    start..len.min(start + (random.usize(1..=64) >> random.u8(..6)))
}

/// Drops, repeats, moves or cuts off some of the items.
fn rearrange<T: Clone>(random: &mut Rng, items: &mut Vec<T>) {
    let range = some_range(random, items.len());
    match random.u8(..4) {
        0 => drop(items.drain(range)),
        1 => items.truncate(range.start),
        2 => {
            let (run, times) = (items[range.clone()].to_vec(), 1 << random.u8(..8));
            items.splice(range, std::iter::repeat_n(run, times + 1).flatten());
        }
        _ => {
            let run = Vec::from_iter(items.drain(range));
            let place = random.usize(..=items.len());
            items.splice(place..place, run);
        }
    }
}

/// For binary formats. Mostly it changes one little-endian field, which it finds by its zeros.
pub fn damage_bytes(random: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..1 << (random.u8(..5) / 2) {
        let width = [1, 2, 4, 8, 8][random.usize(..5)];
        if bytes.len() < width || random.u8(..5) == 0 {
            rearrange(random, bytes);
            continue;
        }
        let mut start = random.usize(..=bytes.len() - width);
        if random.bool() {
            start = bytes[..=start].iter().rposition(|&it| it != 0).unwrap_or(0);
        }
        let (field, mut word) = (&mut bytes[start..start + width], [0; 8]);
        word[..width].copy_from_slice(field);
        let damaged = damage_number(random, u64::from_le_bytes(word));
        field.copy_from_slice(&damaged.to_le_bytes()[..width]);
    }
}

/// For text. It changes whole numbers, words and signs, and brings in the format's own `words`.
pub fn damage_text(random: &mut Rng, text: &str, words: &[&str]) -> String {
    let characters = Vec::from_iter(text.chars());
    let belong_together = |a: &char, b: &char| {
        a.is_ascii_digit() && b.is_ascii_digit() || a.is_alphabetic() && b.is_alphabetic()
    };
    let mut tokens = Vec::from_iter(characters.chunk_by(belong_together).map(String::from_iter));
    for _ in 0..1 << (random.u8(..5) / 2) {
        let place = random.usize(..=tokens.len());
        let source = [words, ODDITIES][random.usize(..2)];
        let new = source[random.usize(..source.len())];
        match random.u8(..5) {
            0 => rearrange(random, &mut tokens),
            1 => tokens.insert(place, new.into()),
            2 if place < tokens.len() => tokens[place] = new.into(),
            _ => {
                let mut later = tokens[place..].iter_mut();
                let found = later.find_map(|token| Some((token.parse().ok()?, token)));
                if let Some((number, token)) = found {
                    *token = damage_number(random, number).to_string();
                }
            }
        }
    }
    tokens.concat()
}
