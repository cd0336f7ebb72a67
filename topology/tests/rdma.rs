//! Which transports suit which hardware, on described copies of `/sys/class`.

use std::fs;
use std::os::unix::fs::symlink;

use weft_topology::{RdmaPort, fabrics_for};

/// A device's name, driver and node type, and its port's link layer and state.
type Device = [&'static str; 5];

const INFINIBAND: Device = ["mlx5_1", "mlx5_core", "1: CA", "InfiniBand", "4: ACTIVE"];
const ROCE: Device = ["mlx5_0", "mlx5_core", "1: CA", "Ethernet", "4: ACTIVE"];
const UNPLUGGED: Device = ["mlx5_2", "mlx5_core", "1: CA", "InfiniBand", "1: DOWN"];
const EFA: Device = ["rdmap0s6", "efa", "7: unspecified", "Unknown", "4: ACTIVE"];
const OMNI_PATH: Device = ["hfi1_0", "hfi1", "1: CA", "InfiniBand", "4: ACTIVE"];
const IWARP: Device = ["irdma0", "i40e", "4: RNIC", "Ethernet", "4: ACTIVE"];

fn ports(devices: &[Device], others: &[&str]) -> Vec<RdmaPort> {
    let classes = tempfile::tempdir().unwrap();
    for [name, driver, node_type, link_layer, state] in devices {
        let device = classes.path().join("infiniband").join(name);
        fs::create_dir_all(device.join("ports/1")).unwrap();
        fs::create_dir(device.join("device")).unwrap();
        symlink(format!("../{driver}"), device.join("device/driver")).unwrap();
        for (file, text) in [
            ("node_type", node_type),
            ("ports/1/link_layer", link_layer),
            ("ports/1/state", state),
        ] {
            fs::write(device.join(file), format!("{text}\n")).unwrap();
        }
    }
    for other in others {
        fs::create_dir_all(classes.path().join(other)).unwrap();
    }
    RdmaPort::listed_in(classes.path())
}

#[test]
fn each_kind_of_hardware_gets_its_transports() {
    let order = |devices, others| fabrics_for(&ports(devices, others)).join(",");
    assert_eq!(order(&[], &[]), "");
    assert_eq!(order(&[UNPLUGGED], &[]), "");
    assert_eq!(order(&[INFINIBAND], &[]), "verbs,ucx,ofi");
    assert_eq!(order(&[ROCE, UNPLUGGED], &[]), "verbs,ucx,ofi");
    assert_eq!(order(&[EFA], &[]), "ofi");
    assert_eq!(order(&[IWARP], &[]), "ofi");
    assert_eq!(order(&[OMNI_PATH], &[]), "ofi,verbs");
    assert_eq!(order(&[ROCE], &["cxi/cxi0"]), "ofi,verbs,ucx");
}

#[test]
fn ports_are_named_with_their_fabric_the_best_first() {
    let ports = ports(&[ROCE, INFINIBAND, UNPLUGGED], &[]);
    let names = Vec::from_iter(ports.iter().map(RdmaPort::to_string));
    assert_eq!(names, ["mlx5_1:1 (InfiniBand)", "mlx5_0:1 (RoCE)"]);
}
