use std::time::Duration;

use futures_lite::future::{block_on, poll_fn, poll_once, zip};
use weft::op::Sum;
use weft::{Comm, Result};

#[weft::test(ranks = 3)]
fn collectives_are_awaited_together(world: &Comm) -> Result<()> {
    let sum = world.all_reduce_owned(vec![world.rank(); 50_000], Sum)?;
    let told = world.broadcast_owned(vec![world.rank()], 2)?;
    let (told, sum) = std::thread::spawn(|| block_on(zip(told, sum)))
        .join()
        .unwrap();
    assert_eq!((told?.0, sum?.0), (vec![2], vec![3; 50_000]));
    Ok(())
}

#[weft::test]
fn a_long_wait_lets_the_executor_sleep(world: &Comm) -> Result<()> {
    for round in 0..3 {
        if world.rank() == 0 {
            std::thread::sleep(Duration::from_millis(200));
            world.send(&round, 1, 0)?;
            continue;
        }
        let (mut receive, mut polls) = (world.receive_owned(vec![9], 0, 0)?, 0);
        let (received, _) = block_on(poll_fn(|context| {
            polls += 1;
            std::pin::Pin::new(&mut receive).poll(context)
        }))?;
        assert_eq!(received, [round]);
        assert!(polls < 2000, "{polls} polls");
    }
    Ok(())
}

#[weft::test]
fn a_dropped_send_goes_on_and_a_dropped_receive_does_not(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        let mut receive = world.receive_owned(vec![0u8; 1 << 22], 0, 0)?;
        assert!(block_on(poll_once(&mut receive)).is_none());
    }
    world.barrier()?;
    if world.rank() == 0 {
        drop(world.send_owned(vec![5u8; 1 << 22], 1, 0)?);
        // This would take the place of a buffer that had been freed.
        let _other = std::hint::black_box(vec![6u8; 1 << 22]);
        world.barrier()?;
    } else {
        world.barrier()?;
        assert!(world.receive_owned(vec![0u8; 1 << 22], 0, 0)?.wait()?.0 == [5; 1 << 22]);
    }
    Ok(())
}

#[weft::test(ranks = 1, timeout = 60)]
fn the_thread_that_wakes_futures_takes_none_of_the_programs_signals(world: &Comm) -> Result<()> {
    let mut receive = world.receive_owned(vec![0u8], 0, 0)?;
    // It starts once a future has been polled often.
    let watchers_status = || {
        assert!(block_on(poll_once(&mut receive)).is_none());
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut all = threads.flat_map(|it| std::fs::read_to_string(it.path().join("status")));
        all.find(|status| status.contains("weft-futures"))
    };
    let status = std::iter::repeat_with(watchers_status).flatten().next();
    assert!(status.unwrap().contains("SigBlk:\tfffffffe7ffbfeff"));
    world.send(&1u8, 0, 0)?;
    block_on(receive).map(drop)
}
