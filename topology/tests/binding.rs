//! The binding rule, on machines that hwloc builds from a description.

use weft_topology::{Level, Machine, Policy, range_list};

/// Two packages of two caches of two cores. As on real servers, CPUs `n` and `n + 8` share a core.
fn server() -> Machine {
    Machine::synthetic("package:2 [numa] l3:2 core:2 pu:2(indexes=2*8:1*2)").unwrap()
}

fn cpu_lists(policy: &str, ranks: usize) -> Vec<String> {
    let bindings = server().bind(policy.parse().unwrap(), ranks).unwrap();
    let list = |cpus: Option<Vec<u32>>| cpus.map_or("free".into(), range_list);
    bindings.into_iter().map(|b| list(b.cpus)).collect()
}

#[test]
fn ranks_share_out_whole_cores() {
    assert_eq!(cpu_lists("share", 1), ["0-15"]);
    assert_eq!(cpu_lists("share", 2), ["0-3,8-11", "4-7,12-15"]);
    assert_eq!(cpu_lists("share", 3), ["0-1,8-9", "2-4,10-12", "5-7,13-15"]);
}

#[test]
fn every_cpu_goes_to_exactly_one_rank_until_they_run_out() {
    for ranks in 1..=16 {
        let bindings = server().bind(Policy::Share, ranks).unwrap();
        let parts: Vec<_> = bindings.into_iter().map(|b| b.cpus.unwrap()).collect();
        assert!(parts.iter().all(|part| !part.is_empty()));
        assert_eq!(range_list(parts.concat()), "0-15", "{ranks} ranks");
    }
    assert_eq!(cpu_lists("share", 17), ["free"; 17]);
}

#[test]
fn a_named_level_gives_one_object_each() {
    assert_eq!(cpu_lists("core", 2), ["0,8", "1,9"]);
    assert_eq!(cpu_lists("hwthread", 3), ["0", "8", "1"]);
    assert_eq!(cpu_lists("core:3", 2), ["0-2,8-10", "3-5,11-13"]);
    assert_eq!(cpu_lists("none", 2), ["free", "free"]);
    let (first, second) = ("0-3,8-11", "4-7,12-15");
    assert_eq!(cpu_lists("SOCKET", 4), [first, first, second, second]);
    assert_eq!(cpu_lists("numa:overload-allowed", 2), [first, second]);
}

#[test]
fn what_the_machine_lacks_is_refused() {
    let error = server().bind(Policy::To(Level::L2Cache), 2).unwrap_err();
    assert!(error.to_string().contains("L2Cache"));
    let error = server().bind("core:3".parse().unwrap(), 3).unwrap_err();
    assert!(error.to_string().contains("the job has 8"));
}

#[test]
fn locality_names_only_objects_that_hold_the_whole_rank() {
    let bindings = server().bind(Policy::Share, 4).unwrap();
    let [a, b, c, _] = [0, 1, 2, 3].map(|rank| bindings[rank].locality);
    assert!(a.shares(&b, Level::Package) && a.shares(&b, Level::NumaNode));
    assert!(!a.shares(&b, Level::L3Cache) && !b.shares(&c, Level::Package));
    assert_eq!(c.domain(Level::L3Cache), Some(2));
    assert_eq!(c.domain(Level::Core), None);
}
