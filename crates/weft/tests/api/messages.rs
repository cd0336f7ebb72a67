use weft::{Any, Comm, Data, ErrorClass, Layout, Result};

use crate::{Particle, fails};

#[weft::test(ranks = [1, 3])]
fn every_size_goes_round_a_ring(world: &Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    for len in [0, 1, 5, 1000, 2000, 30_000] {
        let of = |rank: usize| Vec::from_iter((0..len).map(|index| Particle::new(index + rank)));
        let mut received = vec![Particle::default(); len];
        let status = world.send_receive(&of(rank), right, &mut received, left, 4)?;
        assert_eq!((status.source, status.tag), (Some(left), 4));
        assert_eq!((status.count::<Particle>(), status.bytes), (len, 29 * len));
        assert_eq!(received, of(left));

        let own = of(rank);
        let (received, _) = weft::scope(|scope| {
            world.start_send(scope, &own, right, 5)?;
            world.receive_vec::<Particle>(left, 5)
        })?;
        assert_eq!(received, of(left));
    }
    Ok(())
}

#[weft::test(ranks = 1)]
fn structs_travel_as_their_fields_in_order(world: &Comm) -> Result<()> {
    #[derive(Clone, Copy, Data)]
    struct Reordered(u8, u16, u8);
    #[derive(Clone, Copy, Data)]
    #[repr(C, packed)]
    struct Packed(u8, u16);
    #[derive(Clone, Copy, Data)]
    #[repr(C, align(128))]
    struct Generic<T, const N: usize>([T; N], [u64; 0], u8);

    world.send(&[Reordered(1, 0x0202, 3); 2], 0, 0)?;
    world.send(&Packed(1, 0x0202), 0, 0)?;
    world.send(&[Generic([Reordered(1, 0x0202, 3); 1], [], 4); 2], 0, 0)?;
    world.send(&Generic([5u8; 2], [], 6), 0, 0)?;
    let expected: [&[u8]; 4] = [
        &[1, 2, 2, 3, 1, 2, 2, 3],
        &[1, 2, 2],
        &[1, 2, 2, 3, 4, 1, 2, 2, 3, 4],
        &[5, 5, 6],
    ];
    for bytes in expected {
        assert_eq!(world.receive_vec::<u8>(0, 0)?.0, bytes);
    }
    Ok(())
}

#[weft::test(ranks = 1)]
fn random_layouts_select_their_items_and_no_others(world: &Comm) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..300 {
        let [count, run, gap] = [(); 3].map(|()| random.usize(0..9));
        let mut indices =
            Vec::from_iter((0..count * run).map(|at| at / run * (run + gap) + at % run));
        let layout = if random.bool() {
            Layout::strided(count, run, run + gap)?
        } else {
            random.shuffle(&mut indices);
            Layout::indexed(&indices)?
        };
        let len = indices.iter().max().map_or(0, |last| last + 1);
        let all = Vec::from_iter((1..=len).map(Particle::new));
        let (mut copy, mut expected) = (
            vec![Particle::default(); len],
            vec![Particle::default(); len],
        );
        let mut packed = vec![Particle::default(); layout.count()];
        world.send_receive(&layout.of(&all)?, 0, &mut packed, 0, 0)?;
        assert!(packed.iter().eq(indices.iter().map(|&index| &all[index])));
        world.send_receive(&packed, 0, &mut layout.of_mut(&mut copy)?, 0, 0)?;
        indices.iter().for_each(|&at| expected[at] = all[at]);
        assert_eq!(copy, expected);
        if len > 0 {
            fails(layout.of(&all[1..]), ErrorClass::Buffer, "the layout spans");
        }
    }
    Ok(())
}

#[test]
fn layouts_that_overflow_are_refused() {
    assert!(Layout::<u64>::strided(3, 1, usize::MAX).is_err());
    assert!(Layout::<u64>::strided(1 << 40, 1, 1 << 40).is_err());
    assert!(Layout::<u64>::indexed(&[0, 1 << 61]).is_err());
    assert!(Layout::<u64>::subarray([4, 4], [2, 2], [3, 0]).is_err());
}

#[weft::test]
fn a_peer_that_sends_the_wrong_thing_causes_only_errors(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        for len in [9, 1 << 20, 3, 7] {
            world.send_as(weft::Mode::Synchronous, &vec![0xffu8; len], 1, 0)?;
        }
        return Ok(());
    }
    for _ in 0..2 {
        let mut room = [0u8; 16];
        fails(
            world.receive(&mut room[..8], 0, 0),
            ErrorClass::Truncate,
            "receive on rank 1",
        );
        assert_eq!(room[8..], [0; 8]);
    }
    fails(
        world.receive_value::<u32>(0, 0),
        ErrorClass::Type,
        "3 bytes",
    );
    fails(world.receive_vec::<u32>(0, 0), ErrorClass::Type, "7 bytes");
    Ok(())
}

#[weft::test(ranks = 1)]
fn bad_envelopes_are_errors_and_none_is_nobody(world: &Comm) -> Result<()> {
    fails(world.send(&1, 1, 0), ErrorClass::Rank, "dest = 1");
    fails(world.send(&1, 1 << 32, 0), ErrorClass::Rank, "dest");
    fails(world.receive(&mut 1, 0, -1), ErrorClass::Tag, "tag = -1");
    world.send(&1, None, 0)?;
    assert_eq!(world.receive(&mut 1, None, Any)?.source, None);
    assert_eq!(world.try_probe(Any, Any)?, None);
    world.send("abc", 0, 6)?;
    assert_eq!(world.probe(Any, Any)?.bytes, 3);
    Ok(())
}

#[weft::test]
fn a_scope_completes_requests_that_were_leaked(world: &Comm) -> Result<()> {
    let peer = 1 - world.rank();
    let (own, mut received) = (vec![world.rank(); 200 * 5000], vec![9; 200 * 5000]);
    weft::scope(|scope| {
        for (part, room) in own.chunks(5000).zip(received.chunks_mut(5000)) {
            Box::leak(Box::new(world.start_receive(scope, room, peer, 0)?));
            Box::leak(Box::new(world.start_send(scope, part, peer, 0)?));
        }
        Ok(())
    })?;
    assert!(received.iter().all(|&item| item == peer));
    Ok(())
}

#[weft::test]
fn one_buffer_is_reused_within_a_scope(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        return (0..500).try_for_each(|round| world.send(&round, 1, 0));
    }
    let mut value = -1;
    weft::scope(|scope| {
        let mut room = &mut value;
        for round in 0..500 {
            let receive = world.start_receive(scope, room, 0, 0)?;
            while round % 2 == 0 && !receive.is_complete() {}
            room = receive.wait()?.0;
            assert_eq!(*room, round);
        }
        assert_eq!(world.start_receive(scope, room, 0, 0)?.cancel()?.1, None);
        Ok(())
    })
}

#[weft::test]
fn a_scope_that_fails_withdraws_its_messages(world: &Comm) -> Result<()> {
    // Too long to leave before it is received.
    let (peer, long, mut room) = (1 - world.rank(), vec![1u8; 4 << 20], 0);
    let outcome = weft::scope(|scope| {
        world.start_receive(scope, &mut room, peer, 1)?;
        world.start_send(scope, &long, peer, 2)?;
        world.send(&0, 5, 0)
    });
    fails(outcome, ErrorClass::Rank, "dest = 5");
    world.barrier()?;
    assert_eq!(world.try_probe(Any, Any)?, None);
    Ok(())
}

#[weft::test]
fn threads_share_a_communicator(world: &Comm) {
    let peer = 1 - world.rank();
    std::thread::scope(|threads| {
        for tag in 0..4 {
            let world = world.clone();
            threads.spawn(move || {
                for round in 0..200 {
                    let mut echo = [0; 2];
                    let own = world.clone();
                    own.send_receive(&[tag, round], peer, &mut echo, peer, tag)
                        .unwrap();
                    assert_eq!(echo, [tag, round]);
                }
            });
        }
    });
}

#[weft::test]
fn a_dropped_message_lets_its_sender_go_on(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        world.send(&vec![1u8; 1 << 20], 1, 0)?;
        return world.send_as(weft::Mode::Ready, "next", 1, 0);
    }
    drop(world.take_message(0, 0)?);
    assert_eq!(world.receive_vec::<u8>(0, 0)?.0, b"next");
    assert_eq!(world.receive_vec::<u8>(None, 0)?.0, b"");
    Ok(())
}

#[weft::test]
fn persistent_requests_can_be_misused_and_dropped(world: &Comm) -> Result<()> {
    let (peer, long) = (1 - world.rank(), vec![Particle::new(3); 50_000]);
    let mut unmatched = world.prepare_receive(vec![0u8; 8], peer, 0)?;
    assert_eq!(unmatched.wait()?.source, None);
    unmatched.start()?;
    fails(unmatched.start(), ErrorClass::Request, "already active");
    fails(unmatched.buffer(), ErrorClass::Request, "in use");
    drop(unmatched);
    world.barrier()?;

    let mut sending = world.prepare_send(weft::Mode::Synchronous, long.clone(), peer, 0)?;
    sending.start()?;
    drop(sending);
    assert!(world.receive_vec::<Particle>(peer, 0)?.0 == long);
    Ok(())
}
