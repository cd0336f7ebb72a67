//! Opening verbs, on the ports nearest to the rank.

use std::cell::LazyCell;
use std::io;

use weft_topology::Distance;
use weft_transport::Opened;
use weft_verbs::{Config, Endpoint, Limits, Route};

use super::Site;

pub fn open(site: &Site) -> io::Result<Opened> {
    let (settings, nics) = (site.settings, LazyCell::new(site.nics));
    let ports = settings.verbs_ports.split([',', ' ']);
    let config = Config {
        ports: ports.filter(|name| !name.is_empty()).collect(),
        gid_index: settings.verbs_gid_index,
        distance_to: &|device| Distance::between(&site.locality, device, &nics) as u8,
        turn: site.local_rank as usize,
        route: Route {
            service_level: settings.verbs_service_level.0,
            traffic_class: settings.verbs_traffic_class.0,
            timeout: settings.verbs_timeout.0,
        },
        cache: weft_registration::Limits::up_to(settings.registration_cache.0),
        limits: Limits::default(),
        reports: settings.verbose,
    };
    Endpoint::open(&config).map(Opened::from)
}
