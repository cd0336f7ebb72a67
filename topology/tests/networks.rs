//! The choice of network and device, on described nodes with several sockets and NICs.

use weft_topology::{
    Card, Chooser, Distance, Interface, Locality, Machine, Nic, Pair, PassedOver, Policy, Port,
    SelectionError,
};

/// Two packages of two NUMA nodes of two cores. eno1 and eth0 hang off the first package as a whole,
/// eth1 off the third NUMA node, and eth2 and mlx5_0 off the fourth.
const SERVER: &str = include_str!("two_socket_server.xml");

fn interface(name: &str, address: &str, megabits: u32) -> Interface {
    Interface {
        name: name.into(),
        address: address.parse().unwrap(),
        megabits,
        is_up: true,
    }
}

/// The interfaces of the server with this number: three fast rails and a management network.
fn interfaces(host: u32) -> Vec<Interface> {
    vec![
        interface("lo", "127.0.0.1/8", 0),
        interface("docker0", "172.17.0.1/16", 0),
        interface("eno1", &format!("192.168.0.{host}/24"), 1000),
        interface("eth0", &format!("10.0.0.{host}/24"), 100_000),
        interface("eth1", &format!("10.0.1.{host}/24"), 100_000),
        interface("eth2", &format!("10.0.2.{host}/24"), 100_000),
    ]
}

fn locality(core: u32) -> Locality {
    let machine = Machine::synthetic("package:2 numa:2 core:2 pu:1").unwrap();
    machine.bind(Policy::Share, 8).unwrap()[core as usize].locality
}

/// What a rank on a core of such a server publishes.
fn ports(interfaces: Vec<Interface>, core: u32, filter: &str) -> Vec<Port> {
    let chooser = Chooser {
        filter: &filter.parse().unwrap(),
        nics: &Nic::from_xml(SERVER).unwrap(),
        locality: locality(core),
        local_rank: core,
        spans_nodes: true,
    };
    let candidates = chooser.judge(interfaces);
    let offered = candidates.iter().filter(|it| it.passed_over.is_none());
    let ports: Vec<_> = offered.map(|it| Port::new(it, 4000)).collect();
    Port::decode(&Port::encode(&ports)).unwrap()
}

/// The addresses that the lower rank tries, in order. Checks that the other would begin alike.
#[track_caller]
fn tried(lower: &[Port], higher: &[Port]) -> Vec<String> {
    let from = |mine, theirs, leads| {
        let same_node = false;
        Pair {
            mine,
            theirs,
            same_node,
            leads,
        }
        .pairings()
    };
    let (there, back) = (from(lower, higher, true), from(higher, lower, false));
    if let Some(local) = there.first().and_then(|first| first.local) {
        assert_eq!(
            (local, Some(there[0].remote.ip())),
            (back[0].remote.ip(), back[0].local)
        );
    }
    there.iter().map(|it| it.remote.ip().to_string()).collect()
}

#[test]
fn hwloc_says_how_far_each_device_is() {
    use Distance::*;
    let nics = Nic::from_xml(SERVER).unwrap();
    assert_eq!(nics.len(), 5, "the disk is no NIC: {nics:?}");
    assert!(
        nics.iter()
            .all(|nic| Nic::parse(&nic.to_string()).as_ref() == Some(nic))
    );
    let from = |rank| {
        ["eth0", "eth1", "mlx5_0", "bond0"].map(|name| Distance::between(&rank, name, &nics))
    };
    assert_eq!(
        from(locality(0)),
        [SamePackage, OtherPackage, OtherPackage, Unknown]
    );
    assert_eq!(
        from(locality(4)),
        [OtherPackage, SameNumaNode, SamePackage, Unknown]
    );
    assert_eq!(
        from(locality(7)),
        [OtherPackage, SamePackage, SameNumaNode, Unknown]
    );
    assert_eq!(from(Locality::default()), [Unknown; 4]);
}

#[test]
fn a_rank_takes_its_turn_among_the_nearest_devices() {
    let nics = Nic::from_xml(SERVER).unwrap();
    let names = ["eth0", "eth2", "mlx5_0"].map(String::from);
    let choice = |core| Distance::nearest(&locality(core), core, &names, &nics);
    assert_eq!([0, 1, 6, 7].map(choice), [0, 0, 1, 2]);
}

#[test]
fn ranks_use_the_fast_rail_that_is_nearest_to_both() {
    let first = |mine, theirs| {
        tried(
            &ports(interfaces(1), mine, ""),
            &ports(interfaces(2), theirs, ""),
        )
        .remove(0)
    };
    assert_eq!(
        [first(0, 3), first(4, 5), first(7, 6)],
        ["10.0.0.2", "10.0.1.2", "10.0.2.2"]
    );
    assert_eq!([first(0, 4), first(7, 2)], ["10.0.1.2", "10.0.2.2"]);
    for (mine, theirs) in (0..64).map(|pair| (pair / 8, pair % 8)) {
        assert!(first(mine, theirs).starts_with("10.0."));
    }
}

#[test]
fn on_one_subnet_each_end_uses_its_own_nearest_device() {
    let flat = |host: u32| {
        let device = |n| interface(&format!("eth{n}"), &format!("10.0.{n}.{host}/16"), 25_000);
        vec![device(0), device(1), device(2)]
    };
    let (mine, theirs) = (ports(flat(1), 0, ""), ports(flat(2), 7, ""));
    assert_eq!(tried(&mine, &theirs)[0], "10.0.2.2");
    assert_eq!(tried(&theirs, &mine)[0], "10.0.0.1");
}

#[test]
fn ranks_spread_over_equally_good_devices() {
    let first = |core| {
        let ports = |host| ports(interfaces(host), core, "eth1,eth2");
        tried(&ports(1), &ports(2)).remove(0)
    };
    assert_eq!(
        [0, 1, 2, 3].map(first),
        ["10.0.1.2", "10.0.2.2", "10.0.1.2", "10.0.2.2"]
    );
}

#[test]
fn slow_networks_come_later_and_an_address_that_both_nodes_have_comes_last() {
    let order = tried(&ports(interfaces(1), 0, ""), &ports(interfaces(2), 0, ""));
    assert_eq!(order[3..], ["192.168.0.2", "172.17.0.1"]);
}

#[test]
fn other_subnets_are_left_to_routing_and_families_do_not_mix() {
    let node = |address| ports(vec![interface("eth0", address, 1000)], 0, "");
    assert_eq!(
        tried(&node("10.0.0.1/24"), &node("10.9.0.1/24")),
        ["10.9.0.1"]
    );
    assert_eq!(tried(&node("fd00::1/64"), &node("fd00::2/64")), ["fd00::2"]);
    assert!(tried(&node("10.0.0.1/24"), &node("fd00::2/64")).is_empty());
}

#[test]
fn the_filter_takes_names_and_subnets() {
    let chosen = |filter| Port::list(&ports(interfaces(1), 0, filter));
    assert_eq!(chosen("eno1"), "192.168.0.1/24");
    assert_eq!(chosen(" 10.0.2.0/24, lo "), "10.0.2.1/24, 127.0.0.1/8");
    assert_eq!(chosen("eth*,^eth1,^10.0.2.1"), "10.0.0.1/24");
    assert_eq!(chosen("^e*,^127.0.0.0/8"), "172.17.0.1/16");
    assert_eq!(chosen("eth"), "");
}

#[test]
fn a_job_on_one_node_listens_only_on_loopback() {
    let chooser = Chooser {
        filter: &Default::default(),
        nics: &[],
        locality: Locality::default(),
        local_rank: 0,
        spans_nodes: false,
    };
    for candidate in chooser.judge(interfaces(1)) {
        let expected = (candidate.interface.name != "lo").then_some(PassedOver::NotNeeded);
        assert_eq!(candidate.passed_over, expected);
    }
}

fn card(host: &str, networks: &[&str]) -> Card {
    let networks = networks.iter().map(|&name| (name.into(), vec![1, 2, 3]));
    Card {
        host: host.into(),
        fell_back: true,
        networks: networks.collect(),
    }
}

#[test]
fn the_best_network_that_both_have_is_chosen() {
    let (rdma, plain) = (card("a", &["tcp", "ucx", "verbs"]), card("b", &["tcp"]));
    let ucx = card("c", &["ucx", "ofi"]);
    for (one, other, best) in [
        (&rdma, &rdma, "verbs"),
        (&rdma, &ucx, "ucx"),
        (&rdma, &plain, "tcp"),
    ] {
        assert_eq!(
            (one.common_network(other), other.common_network(one)),
            (Ok(best), Ok(best))
        );
    }
    let failure = plain.common_network(&ucx).unwrap_err().to_string();
    assert!(
        failure.contains("b has tcp, and c has ucx,ofi"),
        "{failure}"
    );
}

#[test]
fn a_card_of_another_version_or_cut_short_is_refused() {
    let whole = card("node1", &["tcp"]);
    let mut bytes = whole.encode();
    for len in 0..bytes.len() {
        assert_ne!(Card::decode(&bytes[..len]).as_ref(), Ok(&whole));
    }
    assert_eq!(Card::decode(&bytes), Ok(whole));
    bytes[2] = b'9';
    let refusal = Card::decode(&bytes).unwrap_err();
    assert!(matches!(&refusal, SelectionError::OtherVersion(it) if it.starts_with("9.")));
}
