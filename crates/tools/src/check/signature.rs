//! Type signatures, reduced to a few words that another rank can compare (MPI 5.0, 3.3.1).

use std::fmt;

use serde::{Deserialize, Serialize};
use weft_datatype::{Basic, Datatype};

/// Any odd number with mixed bits.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Programs mix the names that LP64 has for one kind of number, and every MPI lets them.
fn plain_name(basic: Basic) -> Basic {
    use Basic::*;
    match basic {
        Int8 | Integer1 => SignedChar,
        Int16 | Integer2 => Short,
        Int32 | Integer | Integer4 => Int,
        Int64 | LongLong | Aint | Count | Offset | Integer8 => Long,
        Uint8 => UnsignedChar,
        Uint16 => UnsignedShort,
        Uint32 => Unsigned,
        Uint64 | UnsignedLongLong => UnsignedLong,
        Real | Real4 => Float,
        DoublePrecision | Real8 => Double,
        CxxFloatComplex | Complex | Complex8 => CFloatComplex,
        CxxDoubleComplex | DoubleComplex | Complex16 => CDoubleComplex,
        CxxLongDoubleComplex => CLongDoubleComplex,
        CxxBool => CBool,
        Character => Char,
        Logical4 => Logical,
        other => other,
    }
}

/// A sequence of basic types as a polynomial in [`BASE`]. Equal sequences give equal values however
/// they were put together, so a collision can hide an error but not make one up.
#[derive(Clone, Copy)]
struct Word {
    hash: u64,
    /// `BASE` to the power of the length.
    shift: u64,
    is_untyped: bool,
}

impl Word {
    const EMPTY: Self = Self {
        hash: 0,
        shift: 1,
        is_untyped: false,
    };

    fn letter(basic: Basic) -> Self {
        Self {
            hash: (plain_name(basic) as u64 + 1)
                .wrapping_mul(BASE)
                .rotate_left(29),
            shift: BASE,
            is_untyped: matches!(basic, Basic::Byte | Basic::Packed),
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            hash: self.hash.wrapping_mul(next.shift).wrapping_add(next.hash),
            shift: self.shift.wrapping_mul(next.shift),
            is_untyped: self.is_untyped || next.is_untyped,
        }
    }

    fn repeated(mut self, mut times: usize) -> Self {
        let mut whole = Self::EMPTY;
        while times > 0 {
            if times % 2 == 1 {
                whole = whole.then(self);
            }
            (self, times) = (self.then(self), times / 2);
        }
        whole
    }

    /// Of the first `bytes` of an array of `datatype`. `None` if they end inside a basic element.
    fn of(datatype: &Datatype, bytes: usize) -> Option<Self> {
        if bytes == 0 {
            return Some(Self::EMPTY);
        }
        if let Some(basic) = datatype.base().filter(|it| it.members().is_none()) {
            let is_whole = bytes.is_multiple_of(basic.size());
            return is_whole.then(|| Self::letter(basic).repeated(bytes / basic.size()));
        }
        let size = datatype.size();
        if bytes > size {
            let whole = Self::of(datatype, size)?.repeated(bytes.checked_div(size)?);
            return Some(whole.then(Self::of(datatype, bytes % size)?));
        }
        let (mut word, mut left) = (Self::EMPTY, bytes);
        datatype.for_each_member(&mut |member, copies| {
            let taken = left.min(copies * member.size());
            (word, left) = (word.then(Self::of(member, taken)?), left - taken);
            Some(())
        })?;
        Some(word)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Signature {
    pub bytes: usize,
    /// `None` if the data has `MPI_BYTE` or `MPI_PACKED` in it, and so matches any of its length.
    pub hash: Option<u64>,
    /// The one predefined type of all the data, if there is one.
    basic: Option<u8>,
}

impl Signature {
    pub fn of(datatype: &Datatype, count: usize) -> Self {
        let bytes = count.saturating_mul(datatype.size());
        Self::of_prefix(datatype, bytes).unwrap_or(Self {
            bytes,
            ..Self::default()
        })
    }

    fn of_prefix(datatype: &Datatype, bytes: usize) -> Option<Self> {
        let word = Word::of(datatype, bytes)?;
        Some(Self {
            bytes,
            hash: (bytes > 0 && !word.is_untyped).then_some(word.hash),
            basic: datatype.base().map(|basic| basic as u8),
        })
    }

    pub fn matches(self, other: Self) -> bool {
        self.bytes == other.bytes && self.hash.zip(other.hash).is_none_or(|(a, b)| a == b)
    }

    /// Whether an array of `datatype` that is long enough can take this data.
    pub fn begins(self, datatype: &Datatype) -> bool {
        self.hash.is_none()
            || Self::of_prefix(datatype, self.bytes).is_some_and(|prefix| self.matches(prefix))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.basic.map(|index| Basic::ALL[index as usize]) {
            _ if self.bytes == 0 => f.write_str("no data"),
            Some(basic) => write!(f, "{} {}", self.bytes / basic.size(), basic.name()),
            None => write!(f, "{} bytes of several types", self.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use weft_datatype::Constructor;

    use super::*;

    fn random_type(random: &mut fastrand::Rng, depth: u32) -> Datatype {
        if depth == 0 || random.u8(..4) == 0 {
            let basics = [Basic::Int, Basic::Float, Basic::TwoInt, Basic::FloatInt];
            return basics[random.usize(..basics.len())].into();
        }
        let fields = random.usize(1..3);
        let types: Vec<_> = (0..fields)
            .map(|_| random_type(random, depth - 1))
            .collect();
        let made = Datatype::new(Constructor::Struct {
            blocks: (0..fields).map(|_| random.i64(1..3)).collect(),
            displacements: vec![0; fields],
            types,
        });
        made.unwrap()
    }

    fn spelt_out(datatype: &Datatype, count: usize) -> Vec<Basic> {
        let mut basics = Vec::new();
        datatype.for_each_basic(count, &mut |basic, copies| {
            basics.extend(std::iter::repeat_n(basic, copies));
        });
        basics
    }

    #[test]
    fn a_signature_begins_a_type_exactly_when_its_list_does() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let (sent, taken) = (random_type(random, 2), random_type(random, 3));
            let count = random.usize(..4);
            let message = spelt_out(&sent, count);
            let expected = spelt_out(&taken, message.len()).starts_with(&message);
            assert_eq!(Signature::of(&sent, count).begins(&taken), expected);
            accepted += usize::from(expected && count > 0);
        }
        assert!(accepted > 1000);
    }
}
