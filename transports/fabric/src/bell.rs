//! A descriptor to sleep on when the library's own will not do.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(2);

pub struct Bell {
    timer: OwnedFd,
    nap: Duration,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            nap: SHORTEST_NAP,
        })
    }

    pub fn ring_now(&mut self) -> RawFd {
        // Zero would stop the timer.
        self.ring_after(Duration::from_nanos(1))
    }

    /// Rings after a nap, which grows while nothing happens.
    pub fn ring_soon(&mut self) -> RawFd {
        self.nap = (self.nap * 5 / 4).min(LONGEST_NAP);
        self.ring_after(self.nap)
    }

    #[inline]
    pub fn note_activity(&mut self) {
        self.nap = SHORTEST_NAP;
    }

    /// Setting the timer also silences it.
    fn ring_after(&self, time: Duration) -> RawFd {
        let setting = Itimerspec {
            it_interval: Default::default(),
            it_value: time.try_into().expect("a nap is short"),
        };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .expect("the timer and the time are valid");
        self.timer.as_raw_fd()
    }
}
