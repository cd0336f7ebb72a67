mod node;

use weft_transport::suite::Bed;
use weft_transport::{Process, Span, Transport, contract_tests};

fn bed(ranks: u32) -> Bed {
    let boxed = |shm| Box::new(shm) as Box<dyn Transport>;
    Bed {
        endpoints: node::open(ranks).into_iter().map(boxed).collect(),
        tick: Box::new(|| ()),
        has_chores: false,
    }
}

contract_tests!(bed);

#[test]
fn single_copy_takes_more_spans_than_one_system_call() {
    let source: Vec<u8> = (0..21_000).map(|i| (i % 251) as u8).collect();
    let mut target = vec![0u8; 9_000];
    let remote: Vec<Span> = source
        .chunks(7)
        .map(|run| Span::new(run.as_ptr(), 3))
        .collect();
    let local = target
        .chunks_mut(5)
        .map(|run| Span::new(run.as_mut_ptr(), 5));
    let local: Vec<Span> = local.collect();
    let mut bed = bed(2);
    let memory = bed.endpoints[0].shared_memory().unwrap();
    // SAFETY: `local` covers `target`.
    assert!(unsafe { memory.read(Process(1), &remote, &local) });
    let expected: Vec<u8> = source
        .chunks(7)
        .flat_map(|run| &run[..3])
        .copied()
        .collect();
    assert_eq!(target, expected);
}
