use std::num::NonZeroU8;

use weft::op::{BitOr, Replace, Sum};
use weft::{Comm, Data, Layout, Window};

#[derive(Clone, Copy, Data)] // E0277
struct Flag(bool);

#[derive(Clone, Copy, Data)] // E0277
struct Pointer(&'static u8);

#[derive(Clone, Copy, Data)]
enum Choice { // error
    Only,
}

#[derive(Clone, Copy, Data)]
struct Wrapper<T>(T);

struct ByHand;
impl weft::Buffer for ByHand { // E0277
    type Item = u8;
}

fn invalid_values(world: &Comm, text: &mut str) {
    world.receive(&mut true, 0, 0); // E0277
    world.receive(&mut ['a'], 0, 0); // E0277
    world.receive(&mut NonZeroU8::MIN, 0, 0); // E0277
    world.receive(&mut Wrapper(true), 0, 0); // E0277
    world.receive(&mut vec![Box::new(1)], 0, 0); // E0277
    world.receive(text, 0, 0); // E0277
    Window::<bool>::allocate(world, 1); // E0599
}

fn write_through_a_shared_view(world: &Comm, layout: &Layout<u8>) {
    world.receive(&mut layout.of(&[0]).unwrap(), 0, 0); // E0277
}

fn a_layout_of_other_items(layout: &Layout<u64>) {
    layout.of_mut(&mut [0u8]); // E0308
}

fn undefined_operations(world: &Comm) {
    world.all_reduce_value(1.0f32, BitOr); // E0277
    world.all_reduce_value(Wrapper(1u8), Sum); // E0277
    world.all_reduce_value(1u8, Replace); // E0277
}

fn in_place_between_groups(across: &weft::InterComm) {
    across.all_reduce_in_place(&mut 1, Sum); // E0599
}

fn window_memory_as_a_slice(window: &Window<u8>) {
    let _: &[u8] = &window.memory(); // E0308
}

fn access_outside_an_epoch(window: &Window<u8>) {
    window.put(&1, 0, 0); // E0599
}

fn a_scope_on_another_thread(world: &Comm) {
    weft::scope(|scope| {
        std::thread::scope(|threads| drop(threads.spawn(|| drop(world.start_barrier(scope))))); // E0277
        Ok(())
    });
}
