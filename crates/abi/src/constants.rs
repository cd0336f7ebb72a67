//! The standard's named constants, whose values depend on the ABI.

use crate::Abi;

#[derive(Debug)]
pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    values: [Option<i64>; 2],
}

impl Constant {
    /// `None` if the ABI lacks the constant, or exports it as a symbol.
    #[inline(always)]
    pub fn get(&self, abi: Abi) -> Option<i64> {
        // A match, and not an index, folds to a choice between two immediates.
        match abi {
            Abi::Standard => self.values[0],
            Abi::Mpich => self.values[1],
        }
    }

    /// The value of a constant that every ABI has.
    #[inline(always)]
    pub fn of(&self, abi: Abi) -> i64 {
        self.get(abi).expect("every ABI has this constant")
    }

    #[inline(always)]
    pub fn is_at<T>(&self, pointer: *mut T, abi: Abi) -> bool {
        self.get(abi) == Some(pointer as i64)
    }

    /// The constant of a C type that has this value.
    pub fn find(c_type: &str, value: i64, abi: Abi) -> Option<&'static Self> {
        let mut all = ALL.iter().copied();
        all.find(|each| each.get(abi) == Some(value) && each.c_type == c_type)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        let index = ALL.binary_search_by_key(&name, |each| each.name).ok()?;
        Some(ALL[index])
    }
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));
