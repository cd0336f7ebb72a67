//! The normal form, limits and refusals.

use std::ptr::null;

use weft_datatype::Constructor::{self, *};
use weft_datatype::{Basic, Buffer, Datatype, ErrorKind, MAX_NESTING, Order, Run};

const DOUBLE: Datatype = Datatype::basic(Basic::Double);

fn committed(constructor: Constructor) -> Datatype {
    let datatype = Datatype::new(constructor).unwrap();
    datatype.commit();
    datatype
}

fn encoded(count: usize, datatype: &Datatype) -> Vec<u8> {
    let mut wire = Vec::new();
    Buffer::new(null(), count, datatype)
        .unwrap()
        .encode(&mut wire);
    wire
}

#[test]
fn equal_layouts_have_one_normal_form() {
    let vector = committed(Vector {
        count: 60,
        block: 2,
        stride: 5,
        old: DOUBLE,
    });
    let starts = || (0..60).map(|i| i * 5);
    let pair = committed(Contiguous {
        count: 2,
        old: DOUBLE,
    });
    let ten = committed(Vector {
        count: 10,
        block: 2,
        stride: 5,
        old: DOUBLE,
    });
    let descriptions = [
        Hvector {
            count: 60,
            block: 1,
            stride: 40,
            old: pair.clone(),
        },
        Hvector {
            count: 6,
            block: 1,
            stride: 400,
            old: ten.clone(),
        },
        Indexed {
            blocks: vec![2; 60],
            displacements: starts().collect(),
            old: DOUBLE,
        },
        IndexedBlock {
            block: 1,
            displacements: starts().flat_map(|i| [i, i + 1]).collect(),
            old: DOUBLE,
        },
        Struct {
            blocks: vec![1; 6],
            displacements: (0..6).map(|i| i * 400).collect(),
            types: vec![ten; 6],
        },
        Subarray(weft_datatype::Subarray {
            sizes: vec![60, 5],
            subsizes: vec![60, 2],
            starts: vec![0, 0],
            order: Order::C,
            old: DOUBLE,
        }),
    ];
    for description in descriptions {
        let datatype = committed(description);
        assert_eq!(encoded(1, &datatype), encoded(1, &vector), "{datatype:?}");
    }
    let padded_pair = committed(Resized {
        lb: 0,
        extent: 40,
        old: pair,
    });
    assert_eq!(encoded(60, &padded_pair), encoded(1, &vector));
}

#[test]
fn a_list_of_fields_is_an_array_of_structs() {
    let fields = |n: i64| Hindexed {
        blocks: (0..n).flat_map(|_| [12, 4, 1]).collect(),
        displacements: (0..n)
            .flat_map(|i| [0, 16, 28].map(|at| at + 32 * i))
            .collect(),
        old: Datatype::BYTE,
    };
    let element = committed(Resized {
        lb: 0,
        extent: 32,
        old: committed(fields(1)),
    });
    assert_eq!(encoded(1, &committed(fields(91))), encoded(91, &element));
}

#[test]
fn cost_follows_the_description_and_not_the_count() {
    let row = committed(Vector {
        count: 1 << 24,
        block: 1,
        stride: 2,
        old: DOUBLE,
    });
    let plane = committed(Hvector {
        count: 1 << 24,
        block: 1,
        stride: 1 << 30,
        old: row,
    });
    assert!(encoded(1, &plane).len() < 100);
    let buffer = Buffer::new(null(), 1, &plane).unwrap();
    let last = Run {
        address: plane.true_extent() - 3,
        len: 3,
    };
    assert!(buffer.runs(buffer.len() - 3, 3).eq([last]));
}

#[test]
fn shared_subtrees_stay_shared() {
    let mut datatype = committed(Vector {
        count: 99,
        block: 1,
        stride: 2,
        old: DOUBLE,
    });
    for _ in 0..40 {
        let step = datatype.extent() as i64 + 8;
        let types = vec![datatype.clone(), DOUBLE, datatype];
        datatype = committed(Struct {
            blocks: vec![1; 3],
            displacements: vec![0, step, step + 24],
            types,
        });
    }
    let wire = encoded(1, &datatype);
    assert!(wire.len() < 4000);
    assert_eq!(Buffer::decode(&wire).unwrap().len(), datatype.size());
}

#[test]
fn nesting_works_up_to_the_limit_and_no_further() {
    let wrap = |inner: Datatype| {
        let displacements = vec![0, inner.extent() as i64 + 1];
        Datatype::new(Struct {
            blocks: vec![1, 1],
            displacements,
            types: vec![inner, Datatype::BYTE],
        })
    };
    let deepest = (0..MAX_NESTING)
        .try_fold(Datatype::BYTE, |inner, _| wrap(inner))
        .unwrap();
    deepest.commit();
    let memory: Vec<u8> = (0..deepest.extent()).map(|i| (i / 2) as u8).collect();
    let mut packed = vec![0; deepest.size()];
    let buffer = Buffer::decode(&encoded(1, &deepest))
        .unwrap()
        .shifted(memory.as_ptr() as isize);
    // SAFETY: `memory` is one extent long, and `packed` one size.
    unsafe { buffer.pack(0, packed.as_mut_ptr(), packed.len()) };
    assert!(packed.iter().eq(memory.iter().step_by(2)));
    assert_eq!(wrap(deepest).unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn overflow_is_refused() {
    let huge = 1 << 61;
    for constructor in [
        Contiguous {
            count: huge,
            old: DOUBLE,
        },
        Vector {
            count: 2,
            block: 1,
            stride: huge,
            old: DOUBLE,
        },
        Hvector {
            count: huge,
            block: 1,
            stride: 0,
            old: DOUBLE,
        },
        Indexed {
            blocks: vec![1],
            displacements: vec![huge],
            old: DOUBLE,
        },
        HindexedBlock {
            block: 1,
            displacements: vec![-3 * huge, 3 * huge],
            old: DOUBLE,
        },
        Resized {
            lb: i64::MAX,
            extent: 1,
            old: DOUBLE,
        },
    ] {
        assert_eq!(
            Datatype::new(constructor).unwrap_err().kind(),
            ErrorKind::Count
        );
    }
    let sparse = committed(Resized {
        lb: 0,
        extent: huge,
        old: DOUBLE,
    });
    for (count, datatype) in [(huge as usize, DOUBLE), (5, sparse)] {
        assert_eq!(
            Buffer::new(null(), count, &datatype).unwrap_err().kind(),
            ErrorKind::Count
        );
    }
}

#[test]
fn only_a_committed_type_makes_a_buffer() {
    let datatype = Datatype::new(Contiguous {
        count: 2,
        old: DOUBLE,
    })
    .unwrap();
    let early_copy = Datatype::new(Dup(datatype.clone())).unwrap();
    assert_eq!(
        Buffer::new(null(), 1, &datatype).unwrap_err().kind(),
        ErrorKind::Type
    );
    datatype.commit();
    assert!(!early_copy.is_committed());
    assert!(Datatype::new(Dup(datatype)).unwrap().is_committed());
}
