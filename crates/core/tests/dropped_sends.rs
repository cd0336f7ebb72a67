//! A long send that is dropped, on a real rank whose peer is itself.

use weft_core::{Context, Gate, Runtime};
use weft_datatype::Buffer;

#[test]
fn a_dropped_send_delivers_what_its_buffer_held() {
    const LEN: usize = 1 << 20;
    static GATE: Gate = Gate::new();
    let _inside = GATE.enter();
    let runtime = Runtime::start(&GATE).unwrap();
    let (engine, context) = (runtime.engine(), Context(1 << 40));
    let buffer = |bytes: &mut Vec<u8>| Buffer::bytes(bytes.as_mut_ptr(), LEN);
    for is_awaited in [false, true] {
        let mut sent = [1, 2].map(|byte| vec![byte; LEN]);
        let mut received = [0; 2].map(|byte| vec![byte; LEN]);
        // SAFETY: each buffer outlives its transfer.
        let send = |from| unsafe { engine.send(engine.me(), context, 0, buffer(from), false) };
        // SAFETY: as above.
        let receive = |into| unsafe { engine.receive(engine.me(), context, 0, buffer(into)) };
        let ([first, second], [into_first, into_second]) = (&mut sent, &mut received);
        let mut into = [into_first, into_second].into_iter();
        let early = is_awaited.then(|| receive(into.next().unwrap()));
        // The later message must not overtake it.
        let (dropped, later) = (send(first), send(second));
        drop(dropped);
        sent[0].fill(0xff);
        for transfer in early.into_iter().chain(into.map(receive)) {
            assert_eq!(engine.block_on(transfer).unwrap(), LEN);
        }
        engine.block_on(later).unwrap();
        assert!(received == [1, 2].map(|byte| vec![byte; LEN]));
    }
    runtime.leave();
}
