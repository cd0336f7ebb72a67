//! Finding out whether two ports of this host are on one network.
//!
//! Separate InfiniBand networks, or *planes*, often all keep the default subnet prefix, and give out
//! the same LIDs. Only a datagram from one port to the other tells.

use std::io;
use std::time::Duration;

use crate::datagrams::Datagrams;
use crate::objects::Context;
use crate::ports::Port;
use crate::rail::Rail;
use crate::{Config, Limits};

const TRIES: usize = 10;
const PAUSE: Duration = Duration::from_millis(5);

pub fn are_joined(ends: [(&Port, &Context); 2], config: &Config) -> io::Result<bool> {
    let limits = Limits {
        buffers: 0,
        signals: 1,
        ..config.limits
    };
    let open = |(port, context): (&Port, &Context)| {
        let rail = Rail::open(port.clone(), context.clone(), limits, config.route)?;
        io::Result::Ok((Datagrams::open(&rail)?, rail))
    };
    let ((mut near, rail), (mut far, _rail)) = (open(ends[0])?, open(ends[1])?);
    // On another plane it may reach a stranger, who takes no datagram of this length for a greeting.
    let token = fastrand::u128(..);
    for _ in 0..TRIES {
        near.send(&rail, &far.address, &token)?;
        std::thread::sleep(PAUSE);
        if far.receive()?.is_some_and(|it| it.contains(&token)) {
            return Ok(true);
        }
    }
    Ok(false)
}
