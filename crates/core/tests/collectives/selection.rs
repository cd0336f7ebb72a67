//! Tables and the forcing setting.

use weft_core::coll::{Algorithm, Collective, Rule, Shape, Table};
use weft_core::sim::Sim;

use crate::case::Case;

const TABLE: &str = "allreduce node 2-8 4K shared\nbcast * * * binomial\n";

#[test]
fn a_table_reads_as_people_save_it() {
    let table = Table::parse(TABLE).unwrap();
    let first = Rule {
        collective: Collective::Allreduce,
        shape: Some(Shape::Node),
        ranks: 2..=8,
        up_to: 4096,
        algorithm: Algorithm::Shared,
    };
    assert_eq!((table.rules.len(), &table.rules[0]), (2, &first));
    for text in [
        &TABLE.replace('\n', "\r\n"),
        &TABLE.replace('\n', "\r"),
        &TABLE.to_uppercase(),
        &TABLE.replace(' ', " \t").replace('\n', " # why\n\n"),
        &format!("\u{feff}{}", TABLE.trim_end()),
        &TABLE.replace("4K", "4096"),
        &TABLE.replace("4K", "4KiB"),
        &table.to_string(),
    ] {
        assert_eq!(Table::parse(text).as_ref(), Ok(&table), "{text:?}");
    }
}

#[test]
fn a_damaged_line_is_named_with_its_fault() {
    for (line, fault) in [
        ("allreduce node 2 4K", "5 fields"),
        (
            "allreduc node 2 4K shared",
            "\"allreduc\" is not a collective",
        ),
        ("allreduce nod 2 4K shared", "\"nod\" is not a shape"),
        (
            "allreduce node 8-2 4K shared",
            "\"8-2\" is not a number of ranks",
        ),
        (
            "allreduce node 0 4K shared",
            "\"0\" is not a number of ranks",
        ),
        (
            "allreduce node 2 4000 shared",
            "\"4000\" is not * or a power of two",
        ),
        ("allreduce node 2 99999999999999999M shared", "power of two"),
        (
            "allreduce node 2 4K bruck",
            "\"bruck\" is not an algorithm for allreduce",
        ),
        (
            "allreduce network 2 4K shared",
            "cannot run on the shape network",
        ),
    ] {
        let error = Table::parse(&format!("{TABLE}\r\n{line}")).unwrap_err();
        assert!(
            error.starts_with("line 4: ") && error.contains(fault),
            "{error}"
        );
    }
}

#[test]
fn any_damage_is_refused_or_reads_back_as_written() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let mut text: Vec<char> = TABLE.chars().collect();
        let place = random.usize(..text.len());
        text[place] = random
            .choice("0189*-KMB# \né".chars().collect::<Vec<_>>())
            .unwrap();
        match Table::parse(&String::from_iter(text)) {
            Ok(table) => assert_eq!(Table::parse(&table.to_string()), Ok(table)),
            Err(error) => assert!(error.starts_with("line ")),
        }
    }
}

/// How many messages rank 0 sends for a short allgather on 16 nodes, which tells the algorithm.
fn allgather_messages(sim: Sim) -> u64 {
    let run = |calls| {
        let outcome = sim.run(async |comm| {
            let case = Case::plain(Collective::Allgather, 1, 0);
            for _ in 0..calls {
                assert!(
                    comm.collective(async |turn| case.holds(&comm, turn).await)
                        .await
                        .unwrap()
                );
            }
        });
        outcome.traffic[0].messages
    };
    run(2) - run(1)
}

#[test]
fn the_setting_beats_the_table_which_beats_the_defaults() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table");
    std::fs::write(&path, "allgather * 2-15 * bruck\nallgather node * * bruck\nallgather * 16 2 bruck\nallgather * 16 4 ring").unwrap();
    let mut sim = Sim::new(16);
    assert_eq!(allgather_messages(sim.clone()), 4);
    sim.settings.coll_table = path.to_str().unwrap().into();
    assert_eq!(allgather_messages(sim.clone()), 15);
    sim.settings.coll_algorithm = "Shared, allgather = bruck".into();
    assert_eq!(allgather_messages(sim), 4);
}
