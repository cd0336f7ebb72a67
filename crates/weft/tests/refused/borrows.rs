use weft::op::Sum;
use weft::{Comm, File, Layout, Lock, Result, Window, scope};

fn read_during_a_receive(world: &Comm, mut value: u8) -> Result<u8> {
    scope(|scope| {
        std::mem::forget(world.start_receive(scope, &mut value, 0, 0)?);
        Ok(value) // E0503
    })
}

fn write_during_a_send(world: &Comm, mut data: Vec<u8>) -> Result<()> {
    scope(|scope| {
        world.start_send(scope, &data, 0, 0)?;
        Ok(data.clear()) // E0502
    })
}

fn receive_twice_into_one_buffer(world: &Comm, mut value: u8) -> Result<()> {
    scope(|scope| {
        world.start_receive(scope, &mut value, 0, 0)?;
        world.start_receive(scope, &mut value, 0, 0).map(drop) // E0499
    })
}

fn free_before_the_scope_ends(world: &Comm) -> Result<()> {
    scope(|scope| {
        let mut local = vec![0u8];
        world.start_broadcast(scope, &mut local, 0).map(drop) // E0597
    })
}

fn carry_a_request_out_of_its_scope(world: &Comm) {
    let mut kept = None;
    scope(|scope| Ok(kept = world.start_barrier(scope).ok())); // E0521
}

fn reduce_a_buffer_into_itself(world: &Comm, mut data: Vec<u8>) -> Result<()> {
    world.all_reduce(&data, &mut data, Sum) // E0502
}

fn free_what_a_view_selects_from(world: &Comm, layout: &Layout<u8>, data: Vec<u8>) -> Result<()> {
    let view = layout.of(&data)?;
    drop(data); // E0505
    world.send(&view, 0, 0)
}

fn use_what_a_future_owns(world: &Comm, data: Vec<u8>) -> u8 {
    let _future = world.receive_owned(data, 0, 0);
    data[0] // E0382
}

fn read_during_a_get(window: &mut Window<u8>, mut value: u8) -> Result<u8> {
    window.fence(|epoch| {
        epoch.get(&mut value, 0, 0)?;
        Ok(value) // E0503
    })
}

fn free_before_the_epoch_ends(window: &mut Window<u8>) -> Result<()> {
    window.lock(0, Lock::Shared, |epoch| {
        let local = vec![0];
        epoch.put(&local, 0, 0) // E0597
    })
}

fn carry_an_epoch_out(window: &mut Window<u8>) {
    let mut kept = None;
    window.lock_all(|epoch| Ok(kept = Some(epoch))); // E0521
}

fn overlap_epochs(window: &mut Window<u8>) -> Result<()> {
    window.fence(|_| window.lock_all(|_| Ok(()))) // E0500 E0501
}

fn use_the_memory_of_a_freed_window(window: Window<u8>) -> Result<u8> {
    let memory = window.memory();
    drop(window); // E0505
    memory.load(0)
}

fn look_during_a_read(file: &mut File, mut value: u8) -> Result<u8> {
    scope(|scope| {
        file.start_read(scope, 0, &mut value)?;
        Ok(value) // E0503
    })
}

fn read_under_a_window(world: &Comm, mut items: Vec<u8>) -> Result<u8> {
    Window::over(world, &mut items, |_| Ok(items[0])) // E0502
}

fn swap_a_window_out_of_its_scope(world: &Comm, outer: &mut [u8], inner: &mut [u8]) -> Result<()> {
    Window::over(world, outer, |first| {
        Window::over(world, inner, |second| Ok(std::mem::swap(first, second))) // E0521
    })
}

fn keep_a_persistent_buffer(request: &mut weft::Persistent<u8>) -> Result<u8> {
    let items = request.buffer()?;
    request.start()?; // E0499
    Ok(items[0])
}
