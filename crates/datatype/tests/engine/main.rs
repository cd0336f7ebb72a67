//! Tests of the engine through its public interface.

mod constructors;
mod fuzz;
mod guarded;
mod random_types;
mod reductions;
mod transfers;
mod type_map;

use std::sync::Mutex;

use weft_datatype::{SimdLevel, cap_simd_level};

/// Runs `test` at each level that the processor has. The level is global, so callers take turns.
fn at_each_simd_level(mut test: impl FnMut(SimdLevel)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    for level in [SimdLevel::Portable, SimdLevel::Avx2, SimdLevel::Avx512] {
        if cap_simd_level(level) == level {
            test(level);
        }
    }
}
