use std::path::PathBuf;

use tempfile::TempDir;
use weft::{Access, Comm, ErrorClass, File, Layout, Position, Result};

use crate::{Particle, fails};

/// Runs `body` on the path of a file that does not exist yet.
pub fn with_path(world: &Comm, body: impl FnOnce(PathBuf) -> Result<()>) -> Result<()> {
    let folder = TempDir::new().unwrap();
    if world.rank() == 0 {
        (1..world.size())
            .try_for_each(|rank| world.send(folder.path().to_str().unwrap(), rank, 0))?;
        body(folder.path().join("data"))?;
    } else {
        let name = String::from_utf8(world.receive_vec(0, 0)?.0).unwrap();
        body(PathBuf::from(name).join("data"))?;
    }
    world.barrier()
}

#[weft::test(ranks = 3)]
fn interleaved_views_make_one_array(world: &Comm) -> Result<()> {
    with_path(world, |path| {
        let own = Vec::from_iter((0..40_000).map(|index| 3 * index + world.rank() as u32));
        let mut file =
            File::open_with_hints(world, &path, Access::CreateNew, &[("cb_nodes", "2")])?;
        file.set_view(
            4 * world.rank(),
            &Layout::<u32>::indexed(&[0])?.with_period(3)?,
        )?;
        file.write_all(0, &own)?;
        file.sync()?;
        let mut back = vec![0; 50_000];
        assert_eq!(file.read_all(0, &mut back)?, own.len());
        assert_eq!(back[..own.len()], own);
        file.close()?;
        let serial = Vec::from_iter((0..120_000).flat_map(u32::to_ne_bytes));
        assert!(std::fs::read(&path).unwrap() == serial);
        world.barrier()?;
        assert_eq!(File::open(world, &path, Access::Create)?.size()?, 0);
        Ok(())
    })
}

#[weft::test(ranks = 3)]
fn structs_are_appended_in_order_and_read_in_the_background(world: &Comm) -> Result<()> {
    with_path(world, |path| {
        let mut file = File::open(world, &path, Access::Create)?;
        file.write_all(Position::Shared, &Particle::new(world.rank()))?;
        let last = Particle::new(3 + world.rank());
        weft::scope(|scope| {
            file.start_write(scope, 29 * (3 + world.rank()), &last)?
                .wait()
        })?;
        file.close()?;

        let mut file = File::open(world, &path, Access::Read)?;
        let mut all = [Particle::default(); 7];
        assert_eq!(file.read(Position::Next, &mut all[0])?, 1);
        let status = weft::scope(|scope| {
            Ok(file
                .start_read(scope, Position::Next, &mut all[1..])?
                .wait()?
                .1)
        })?;
        assert_eq!(status.count::<Particle>(), 5);
        assert_eq!(all[..6], [0, 1, 2, 3, 4, 5].map(Particle::new));
        Ok(())
    })
}

#[weft::test]
fn failures_are_errors_on_every_rank(world: &Comm) -> Result<()> {
    with_path(world, |path| {
        fails(
            File::open(world, &path, Access::Update),
            ErrorClass::NoSuchFile,
            "data",
        );
        let mut file = File::open(world, &path, Access::Create)?;
        fails(
            File::open(world, &path, Access::CreateNew),
            ErrorClass::FileExists,
            "data",
        );
        let offset = world.rank() * usize::MAX;
        fails(file.write_all(offset, &1), ErrorClass::Arg, "write_all");
        let padded = Layout::<Particle>::indexed(&[0])?;
        fails(file.set_view(0, &padded), ErrorClass::Type, "Particle");
        let bytes = Layout::<u8>::strided(1, 1, 1)?;
        fails(file.set_view(usize::MAX, &bytes), ErrorClass::Arg, "2^62");
        let mut read_only = File::open(world, &path, Access::Read)?;
        fails(read_only.write(0, &1), ErrorClass::ReadOnly, "write");
        Ok(())
    })
}
