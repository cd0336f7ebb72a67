//! A rank that fails must fail its test, and must not leave the others waiting.

use weft::op::Custom;
use weft::{Comm, Result, Window};

#[weft::test]
#[should_panic(expected = "rank 1 disagrees")]
fn a_panic_on_one_rank_fails_the_test(world: &Comm) -> Result<()> {
    assert!(world.rank() == 0, "rank 1 disagrees");
    world.barrier()
}

#[weft::test]
#[should_panic(expected = "dest = 2")]
fn an_error_leaves_without_waiting_to_free_a_window(world: &Comm) -> Result<()> {
    let _window = Window::<u8>::allocate(world, 1)?;
    world.send(&0, world.rank() + 1, 0)?;
    world.receive(&mut 0, 1, 0).map(drop)
}

#[weft::test(ranks = 1)]
#[should_panic(expected = "a panic left communication unfinished")]
fn a_panic_in_a_scope_cannot_be_caught(world: &Comm) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut room = [0];
        weft::scope(|scope| -> Result<()> {
            world.start_receive(scope, &mut room, 0, 0)?;
            panic!("with a receive under way");
        })
    }));
}

#[weft::test]
#[should_panic(expected = "a panic left communication unfinished")]
fn a_panic_in_an_operation_ends_the_job(world: &Comm) -> Result<()> {
    let op = Custom::commutative(|_: u8, _| panic!("in an operation"));
    world.all_reduce_value(1, &op).map(drop)
}

#[weft::test(timeout = 3)]
#[should_panic(expected = "the job reached its timeout")]
fn a_deadlock_fails_the_test(world: &Comm) -> Result<()> {
    world.receive(&mut 0, 1 - world.rank(), 3).map(drop)
}

#[weft::test(timeout = 8)]
#[should_panic(expected = "before returning this error")]
fn an_error_that_must_wait_for_other_ranks_is_printed(world: &Comm) -> Result<()> {
    Window::over(world, &mut [0u8], |window| {
        window.memory().load(world.rank() * 999)?;
        window.fence(|_| Ok(()))
    })
}

#[weft::test]
#[should_panic(expected = "exit status: 7")]
fn abort_gives_its_code(_: &Comm) {
    weft::abort(7);
}

#[test]
fn a_test_binary_under_mpiexec_still_runs_each_test_as_its_own_job() {
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.arg("endings::abort_gives_its_code");
    tests.arg("messages::bad_envelopes");
    let output = tests.env("WEFT_LAUNCHER", "").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 2 passed"), "{report}");
}

/// The only test that joins a job in the test runner's own process.
#[test]
fn objects_that_outlive_the_job_refuse_calls() -> Result<()> {
    let (world, window, receive) = weft::run(|world| {
        let receive = world.receive_owned(vec![0u8], 0, 0)?;
        Result::<_>::Ok((world.clone(), Window::<u8>::allocate(world, 1)?, receive))
    })?;
    let other = weft::ErrorClass::Other;
    crate::fails(world.barrier(), other, "after weft::run");
    crate::fails(window.memory().load(0), other, "after weft::run");
    let received = futures_lite::future::block_on(receive);
    crate::fails(received, other, "after weft::run");
    crate::fails(weft::run(Comm::barrier), other, "already");
    Ok(())
}
