//! Datatypes, packing and local reductions.

use weft_tests::{Program, c_tests};

c_tests! {
    constructors: "datatype/constructors.c", 1;
    errors: "datatype/errors.c", 1;
    reductions: "datatype/reductions.c", 1;
    reductions_between_ranks: "faults/extremes.c", 2;
    transfers: "datatype/transfers.c", 2;
}

/// The tests above run at the best level that the processor has.
#[test]
fn lower_simd_levels_give_the_same_data() {
    for (source, ranks) in [
        ("datatype/reductions.c", 1),
        ("faults/extremes.c", 2),
        ("datatype/transfers.c", 2),
    ] {
        let program = Program::new(source);
        for level in ["portable", "avx2"] {
            program.job(ranks).env("WEFT_SIMD", level).passes();
        }
    }
}
