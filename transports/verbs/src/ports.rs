//! Finding this host's ports, and choosing those that a rank uses.

use std::ffi::CStr;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::{fmt, io, ptr, slice};

use bytemuck::{Pod, Zeroable};

use crate::objects::{Context, Object};
use crate::sys::{self, check, library};
use crate::{Config, planes};

/// `IBV_QPF_GRH_REQUIRED`, as on the virtual functions of an InfiniBand device.
const NEEDS_GLOBAL_ROUTE: u8 = 1;

/// What a peer must know of a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    pub gid: [u8; 16],
    pub lid: u16,
    /// An `ibv_mtu`, or 0 for no port at all.
    pub mtu: u8,
    pub is_ethernet: u8,
    pub needs_global_route: u8,
    /// How many of a peer's reads and atomics it serves at once.
    pub reads_served: u8,
    pub has_atomics: u8,
    pub unused: u8,
    /// The most bytes in one work request.
    pub max_message: u32,
}

impl Place {
    /// Ports that agree in this are taken to be on one network. An IPv4 network is taken as a /24.
    fn subnet(&self) -> &[u8] {
        match Ipv6Addr::from(self.gid).to_ipv4_mapped() {
            Some(_) => &self.gid[..15],
            None => &self.gid[..8],
        }
    }

    /// Whether its subnet has the prefix that any network has until it is given another.
    fn has_default_subnet(&self) -> bool {
        Ipv6Addr::from(self.gid).is_unicast_link_local()
    }

    /// False if no route can exist. Ethernet may be routed.
    pub fn may_reach(&self, other: &Self) -> bool {
        other.mtu != 0
            && self.is_ethernet == other.is_ethernet
            && (self.is_ethernet != 0 || self.subnet() == other.subnet())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gid = Ipv6Addr::from(self.gid).to_canonical();
        match self.is_ethernet {
            0 => write!(f, "InfiniBand LID {} GID {gid}", self.lid),
            _ => write!(f, "RoCE {gid}"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub gid_index: u8,
    /// In units of 100 Mbit/s.
    pub rate: u32,
    pub place: Place,
    pub limits: sys::ibv_device_attr,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", self.device, self.number, self.place)
    }
}

/// The port for a rank's messages, and perhaps a second for a half of each long transfer.
pub fn open(config: &Config) -> io::Result<Vec<(Port, Context)>> {
    let (mut ports, mut contexts, mut objections) = (Vec::new(), Vec::new(), Vec::new());
    for (name, context) in open_devices(config)? {
        match context.and_then(|context| Ok((ports_of(&name, &context, config)?, context))) {
            Ok((found, context)) => found.into_iter().for_each(|port| match port {
                Ok(port) => {
                    ports.push(port);
                    contexts.push(context.clone());
                }
                Err(objection) => objections.push(format!("; {objection}")),
            }),
            Err(cause) => objections.push(format!("; {name}: {cause}")),
        }
    }
    if ports.is_empty() {
        let objections = objections.concat();
        return Err(io::Error::other(format!(
            "it has no port to use{objections}"
        )));
    }
    let distances = Vec::from_iter(ports.iter().map(|port| match ports.len() {
        1 => 0,
        _ => (config.distance_to)(&port.device),
    }));
    let are_joined = |ends: [usize; 2]| {
        planes::are_joined(ends.map(|it| (&ports[it], &contexts[it])), config).unwrap_or(false)
    };
    let chosen = choose(&ports, &distances, config.turn, &are_joined);
    Ok(Vec::from_iter(
        chosen.map(|it| (ports[it].clone(), contexts[it].clone())),
    ))
}

/// Every node must put its messages on the same network, so that comes before nearness.
fn choose(
    ports: &[Port],
    distances: &[u8],
    turn: usize,
    are_joined: &dyn Fn([usize; 2]) -> bool,
) -> impl Iterator<Item = usize> + use<> {
    let kind = |port: &Port| (port.place.is_ethernet, u32::MAX - port.rate);
    let network = |it: usize| (kind(&ports[it]), ports[it].place.subnet());
    let merit = |&it: &usize| (network(it), distances[it]);
    let mut ranked = Vec::from_iter(0..ports.len());
    ranked.sort_by_key(|&it| (network(it), &ports[it].device, ports[it].number));
    // Of planes that look alike, all nodes take that of the first port by name.
    let anchor = ranked[0];
    ranked.sort_by_key(merit);
    let equals = ranked.partition_point(|it| merit(it) == merit(&ranked[0]));
    ranked[..equals].rotate_left(turn % equals);
    let is_on_the_network = |&it: &usize| {
        it == anchor || !ports[it].place.has_default_subnet() || are_joined([it, anchor])
    };
    let first = ranked.iter().position(is_on_the_network);
    let first = ranked.remove(first.expect("the anchor is among them"));
    // A slower or more distant port would hold up the half that it carries.
    let is_as_good =
        |&it: &usize| kind(&ports[it]) == kind(&ports[first]) && distances[it] <= distances[first];
    [first]
        .into_iter()
        .chain(ranked.into_iter().find(is_as_good))
}

fn open_devices(config: &Config) -> io::Result<Vec<(String, io::Result<Context>)>> {
    let verbs = sys::load()?;
    let mut count = 0;
    // SAFETY: the list is used only until it is freed, and an open device outlasts it.
    unsafe {
        let list = verbs.ibv_get_device_list(&mut count);
        if list.is_null() {
            return Err(io::Error::other("this host has no RDMA device"));
        }
        let devices = slice::from_raw_parts(list, count as usize).iter();
        let devices = Vec::from_iter(devices.map(|&device| {
            let name = CStr::from_ptr(verbs.ibv_get_device_name(device)).to_string_lossy();
            let context = if !config.allows(&name, None) {
                Err(io::Error::other("WEFT_VERBS_PORTS leaves it out"))
            } else if (*device).transport_type != sys::IBV_TRANSPORT_IB {
                Err(io::Error::other("it is neither InfiniBand nor RoCE"))
            } else {
                let raw = verbs.ibv_open_device(device);
                Object::new("open it", raw, verbs.ibv_close_device, Vec::new()).map(Arc::new)
            };
            (name.into(), context)
        }));
        verbs.ibv_free_device_list(list);
        Ok(devices)
    }
}

fn ports_of(
    name: &str,
    context: &Context,
    config: &Config,
) -> io::Result<Vec<Result<Port, String>>> {
    let mut limits = sys::ibv_device_attr::default();
    // SAFETY: the context is open.
    let code = unsafe { library().ibv_query_device(context.raw, &mut limits) };
    check("read its limits", code)?;
    if limits.max_srq == 0 {
        return Err(io::Error::other("it has no shared receive queues"));
    }
    let mut states = vec![sys::ibv_port_attr::default(); limits.phys_port_cnt.into()];
    for (number, state) in (1..).zip(&mut states) {
        // SAFETY: the exported function fills the first fields of the structure.
        let code =
            unsafe { library().ibv_query_port(context.raw, number, ptr::from_mut(state).cast()) };
        check("read a port's state", code)?;
    }
    let gids = gids_of(
        context,
        states.iter().map(|it| it.gid_tbl_len as usize).sum(),
    )?;
    let port = |(number, state): (u8, &sys::ibv_port_attr)| {
        let object = |reason| format!("{name}:{number}: {reason}");
        if !config.allows(name, Some(number)) {
            return Err(object("WEFT_VERBS_PORTS leaves it out"));
        }
        if state.state != sys::IBV_PORT_ACTIVE {
            return Err(object("it is not active"));
        }
        let gid =
            choose_gid(&gids, number, config.gid_index).ok_or_else(|| match config.gid_index {
                Some(_) => object("it has no GID at WEFT_VERBS_GID_INDEX"),
                None => object("it has no GID"),
            })?;
        let place = Place {
            gid: bytes_of(gid),
            lid: state.lid,
            mtu: state.active_mtu as u8,
            is_ethernet: (u32::from(state.link_layer) == sys::IBV_LINK_LAYER_ETHERNET).into(),
            needs_global_route: state.flags & NEEDS_GLOBAL_ROUTE,
            reads_served: limits.max_qp_rd_atom.min(16) as u8,
            has_atomics: (limits.atomic_cap != sys::IBV_ATOMIC_NONE).into(),
            unused: 0,
            max_message: state.max_msg_sz.min(config.limits.message),
        };
        Ok(Port {
            device: name.into(),
            number,
            gid_index: gid.gid_index as u8,
            rate: rate(state),
            place,
            limits,
        })
    };
    Ok(Vec::from_iter((1..).zip(&states).map(port)))
}

fn gids_of(context: &Context, most: usize) -> io::Result<Vec<sys::ibv_gid_entry>> {
    let mut gids = vec![sys::ibv_gid_entry::default(); most];
    let (room, size) = (gids.as_mut_ptr(), size_of::<sys::ibv_gid_entry>());
    // SAFETY: there is room for `most` entries of that size.
    let count = unsafe { library()._ibv_query_gid_table(context.raw, room, most, 0, size) };
    check("read its GIDs", (-count).max(0) as i32)?;
    gids.truncate(count as usize);
    Ok(gids)
}

fn bytes_of(entry: &sys::ibv_gid_entry) -> [u8; 16] {
    // SAFETY: every form of the union is these 16 bytes.
    unsafe { entry.gid.raw }
}

/// On Ethernet, the one that can be routed: RoCE v2 on IPv4, or else on a global IPv6 address.
fn choose_gid(
    gids: &[sys::ibv_gid_entry],
    port: u8,
    index: Option<u8>,
) -> Option<&sys::ibv_gid_entry> {
    let is_allowed = |it: &&sys::ibv_gid_entry| {
        let its = u8::try_from(it.gid_index);
        it.port_num == port.into() && its.is_ok_and(|its| index.is_none_or(|index| index == its))
    };
    gids.iter().filter(is_allowed).min_by_key(|it| {
        let address = Ipv6Addr::from(bytes_of(it));
        let is_local = match address.to_ipv4_mapped() {
            Some(address) => address.is_link_local(),
            None => address.is_unicast_link_local(),
        };
        let is_old = it.gid_type != sys::IBV_GID_TYPE_ROCE_V2;
        (is_local, is_old, address.to_ipv4_mapped().is_none())
    })
}

/// Speed and width are each one bit of a mask (InfiniBand volume 1, PortInfo).
fn rate(state: &sys::ibv_port_attr) -> u32 {
    let by_bit = |table: &[u32], mask: u8| table.get(mask.trailing_zeros() as usize).copied();
    let speed = by_bit(&[25, 50, 100, 100, 140, 250, 500, 1000], state.active_speed);
    speed.unwrap_or(1) * by_bit(&[1, 4, 8, 12, 2], state.active_width).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gid(text: &str) -> [u8; 16] {
        text.parse::<Ipv6Addr>().unwrap().octets()
    }

    /// Each port is its GID, rate and distance. Gives the choices of a node's first two ranks.
    fn choices(ports: &[(&str, u32, u8)]) -> [Vec<usize>; 2] {
        choices_on(ports, &|_| true)
    }

    fn choices_on(
        ports: &[(&str, u32, u8)],
        are_joined: &dyn Fn([usize; 2]) -> bool,
    ) -> [Vec<usize>; 2] {
        let distances = Vec::from_iter(ports.iter().map(|it| it.2));
        let ports = Vec::from_iter(ports.iter().map(|&(text, rate, _)| {
            let mut port = Port {
                rate,
                ..Port::default()
            };
            (port.place.gid, port.place.is_ethernet) = (gid(text), text.contains('.').into());
            port
        }));
        [0, 1].map(|turn| choose(&ports, &distances, turn, are_joined).collect())
    }

    #[test]
    fn messages_keep_to_one_of_two_planes_with_the_default_prefix() {
        let (near, far) = (("fe80::1", 2, 0), ("fe80::2", 2, 3));
        let alternate = &|[one, other]: [usize; 2]| one % 2 == other % 2;
        assert_eq!(choices_on(&[near, near], alternate), [[0, 1], [0, 1]]);
        assert_eq!(choices_on(&[far, near], alternate), [[0, 1], [0, 1]]);
        let sockets = [far, far, near, near];
        assert_eq!(choices_on(&sockets, alternate), [[2, 3], [2, 3]]);
    }

    #[test]
    fn ranks_take_turns_on_the_best_ports_of_one_network() {
        let (near, far, slow) = (("fe80::1", 2, 0), ("fe80::2", 2, 3), ("fe80::3", 1, 0));
        assert_eq!(choices(&[near, near]), [[0, 1], [1, 0]]);
        assert_eq!(choices(&[far, slow, near]), [[2], [2]]);
        assert_eq!(choices(&[("::ffff:10.0.0.1", 9, 0), slow]), [[1], [1]]);
        assert_eq!(choices(&[("fec0::1", 2, 0), far]), [[1, 0], [1, 0]]);
        let rails = [("::ffff:10.0.1.7", 2, 0), ("::ffff:10.0.0.7", 2, 0)];
        assert_eq!(choices(&rails), [[1, 0], [1, 0]]);
    }

    #[test]
    fn the_routable_gid_is_preferred() {
        let (old, new) = (sys::IBV_GID_TYPE_ROCE_V1, sys::IBV_GID_TYPE_ROCE_V2);
        let table = [
            ("fe80::1", old),
            ("fe80::1", new),
            ("fd00::1", new),
            ("::ffff:10.0.0.1", old),
            ("::ffff:10.0.0.1", new),
        ];
        let table = Vec::from_iter((0..).zip(table).map(|(gid_index, (text, gid_type))| {
            sys::ibv_gid_entry {
                gid: sys::ibv_gid { raw: gid(text) },
                gid_index,
                port_num: 1,
                gid_type,
                ndev_ifindex: 0,
            }
        }));
        let chosen = |len, port, index| Some(choose_gid(&table[..len], port, index)?.gid_index);
        assert_eq!(
            [5, 4, 2].map(|len| chosen(len, 1, None)),
            [4, 2, 1].map(Some)
        );
        assert_eq!(chosen(5, 1, Some(3)), Some(3));
        assert_eq!((chosen(5, 1, Some(9)), chosen(5, 2, None)), (None, None));
    }
}
