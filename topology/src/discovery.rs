//! Reading a [`Machine`] from hwloc.

use std::collections::HashMap;

use hwlocality::Topology;
use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::ObjectAttributes;
use hwlocality::object::types::{OSDeviceType, ObjectType};
use hwlocality::topology::builder::{TopologyBuilder, TypeFilter};

use crate::{Cpu, Level, Locality, Machine, Nic};

#[derive(Debug, thiserror::Error)]
#[error("hwloc cannot read the topology: {0}")]
pub struct DiscoveryError(String);

fn failed(error: impl std::fmt::Display) -> DiscoveryError {
    DiscoveryError(error.to_string())
}

impl Machine {
    /// This node, cut down to the caller's affinity mask.
    pub fn discover() -> Result<Self, DiscoveryError> {
        // The x86 component moves to every CPU in turn, to learn what sysfs has already told.
        let builder = Topology::builder().without_component("x86");
        Self::load(builder.map_err(failed)?)
    }

    /// A machine in hwloc's synthetic notation, such as `package:2 core:4 pu:2`.
    pub fn synthetic(description: &str) -> Result<Self, DiscoveryError> {
        let builder = Topology::builder().from_synthetic(description);
        Self::load(builder.map_err(failed)?)
    }

    fn load(builder: TopologyBuilder) -> Result<Self, DiscoveryError> {
        let topology = builder.build().map_err(failed)?;
        // On a described machine this is every CPU.
        let allowed = topology.cpu_binding(CpuBindingFlags::THREAD);
        let allowed = allowed.map_err(failed)?;
        let domains = Level::ALL.map(|level| domains(&topology, level));
        let cpus: Vec<Cpu> = topology
            .objects_with_type(ObjectType::PU)
            .filter_map(|thread| thread.os_index())
            .filter(|&number| allowed.is_set(number))
            .map(|number| Cpu {
                number: number as u32,
                locality: Locality::from_fn(|level| domains[level as usize].get(&number).copied()),
            })
            .collect();
        if cpus.is_empty() {
            return Err(failed("it shows no CPU that this process may use"));
        }
        let is_real = topology.is_this_system();
        Ok(Self { cpus, is_real })
    }
}

impl Nic {
    /// This node's devices. Finding them takes far longer than finding the CPUs.
    pub fn discover() -> Result<Vec<Self>, DiscoveryError> {
        let builder = || Topology::builder().without_component("x86");
        // The GL plugin would call ten X displays over TCP. Naming it fails if it is not installed.
        let quiet = builder().and_then(|it| it.without_component("gl"));
        Self::load(quiet.or_else(|_| builder()).map_err(failed)?)
    }

    /// The devices of a machine that `lstopo` has described.
    pub fn from_xml(xml: &str) -> Result<Vec<Self>, DiscoveryError> {
        Self::load(Topology::builder().from_xml(xml).map_err(failed)?)
    }

    fn load(builder: TopologyBuilder) -> Result<Vec<Self>, DiscoveryError> {
        let builder = builder.with_io_type_filter(TypeFilter::KeepImportant);
        let topology = builder.map_err(failed)?.build().map_err(failed)?;
        let domains = Level::ALL.map(|level| domains(&topology, level));
        let locate = |cpu| Locality::from_fn(|level| domains[level as usize].get(&cpu).copied());
        let describe = |device: &TopologyObject| {
            let ObjectAttributes::OSDevice(attributes) = device.attributes()? else {
                return None;
            };
            let kinds = [OSDeviceType::Network, OSDeviceType::OpenFabrics];
            let name = device
                .name()
                .filter(|_| kinds.contains(&attributes.device_type()))?;
            let cpus = device.first_non_io_ancestor()?.cpuset()?;
            let localities = cpus.iter_set().map(|cpu| locate(usize::from(cpu)));
            Some(Self {
                name: name.to_string_lossy().into(),
                locality: localities.reduce(Locality::union).unwrap_or_default(),
            })
        };
        Ok(topology.os_devices().filter_map(describe).collect())
    }
}

/// Maps each CPU's number to the index of the object that holds it.
fn domains(topology: &Topology, level: Level) -> HashMap<usize, u32> {
    let kind = match level {
        Level::Package => ObjectType::Package,
        Level::NumaNode => ObjectType::NUMANode,
        Level::L3Cache => ObjectType::L3Cache,
        Level::L2Cache => ObjectType::L2Cache,
        Level::L1Cache => ObjectType::L1Cache,
        Level::Core => ObjectType::Core,
        Level::HardwareThread => ObjectType::PU,
    };
    let mut domains = HashMap::new();
    for (index, object) in topology.objects_with_type(kind).enumerate() {
        for cpu in object.cpuset().iter().flat_map(|set| set.iter_set()) {
            // A CPU may be local to several NUMA nodes. hwloc lists ordinary memory first.
            domains.entry(cpu.into()).or_insert(index as u32);
        }
    }
    domains
}
