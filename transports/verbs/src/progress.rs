//! Posting work and taking in completions. Nothing here delivers a message, so it may run while the
//! caller holds one.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::{io, slice};

use weft_transport::{Event, Link, Token};

use crate::frame::{Credit, Head, malformed};
use crate::lane::{Sequel, Work};
use crate::objects::Harvest;
use crate::pool::{RECEIVE, Slot};
use crate::{Verbs, sys};

impl Verbs {
    /// Queues work on one of a link's lanes, and posts what there is room for.
    #[inline]
    pub(crate) fn submit(&mut self, link: Link, rail: usize, work: impl IntoIterator<Item = Work>) {
        let connection = &mut self.connections[link.0 as usize];
        for work in work {
            match connection.is_closed {
                true => self.pool.free.extend(work.sequel.slot()),
                false => connection.lanes[rail].waiting.push_back(work),
            }
        }
        self.post(link, rail);
    }

    #[inline]
    fn post(&mut self, link: Link, rail: usize) {
        let connection = &mut self.connections[link.0 as usize];
        let lane = &mut connection.lanes[rail];
        if let Err(cause) = lane.post(link.0.into(), &mut self.posters[rail], &mut self.counts) {
            self.lose(link, cause);
        } else if !lane.waiting.is_empty() && !std::mem::replace(&mut connection.is_listed, true) {
            self.congested.push_back(link);
        }
    }

    pub(crate) fn advance(&mut self) {
        if self.connector.mailbox.may_have_notices() {
            self.take_notices();
        }
        self.reap(0);
        if self
            .posters
            .get(1)
            .is_some_and(|it| it.awaits_completions())
        {
            self.reap(1);
        }
        for _ in 0..self.congested.len() {
            let link = self.congested.pop_front().expect("counted just now");
            self.connection(link).is_listed = false;
            (0..self.posters.len()).for_each(|rail| self.post(link, rail));
        }
    }

    /// Empties a completion queue, since what stays in it wakes no sleeper. Credit bounds that.
    #[inline]
    fn reap(&mut self, rail: usize) {
        let mut room: Harvest = [MaybeUninit::uninit(); _];
        loop {
            let completions = match self.rails[rail].completions.poll(&mut room) {
                Ok(completions) => completions,
                Err(cause) => return self.lose_all(&cause),
            };
            for completion in completions {
                match completion.wr_id & RECEIVE {
                    0 => self.complete(Link(completion.wr_id as u32), rail, completion),
                    _ => self.arrive(Slot(completion.wr_id as u32), completion),
                }
            }
            if completions.len() < room.len() {
                return;
            }
        }
    }

    fn arrive(&mut self, slot: Slot, completion: &sys::ibv_wc) {
        if !self.links_by_pair.contains_key(&completion.qp_num) {
            self.take_notices();
        }
        let Some(&link) = self.links_by_pair.get(&completion.qp_num) else {
            return self.receive_in(slot);
        };
        if completion.status != sys::IBV_WC_SUCCESS {
            self.lose(link, cause_of(completion));
            return self.receive_in(slot);
        }
        if !self.connection(link).lanes[0].is_open {
            self.confirm(link);
        }
        if completion.wc_flags & sys::IBV_WC_WITH_IMM != 0 {
            // SAFETY: the flag says which form the union has.
            let [credit, _]: [Credit; 2] =
                bytemuck::cast(unsafe { completion.__bindgen_anon_1.imm_data });
            self.take_credit(link, credit);
            return self.receive_in(slot);
        }
        // SAFETY: the device has written this much of the slot, and is done with it.
        let bytes =
            unsafe { slice::from_raw_parts(self.pool.at(slot), completion.byte_len as usize) };
        let Some(head) = Head::of(bytes) else {
            self.lose(link, malformed());
            return self.receive_in(slot);
        };
        self.take_credit(link, head.credit);
        self.arrivals.push_back((link, slot));
    }

    fn complete(&mut self, link: Link, rail: usize, completion: &sys::ibv_wc) {
        let connection = &mut self.connections[link.0 as usize];
        let (lane, poster) = (&mut connection.lanes[rail], &mut self.posters[rail]);
        if completion.status != sys::IBV_WC_SUCCESS {
            return match rail == 0 || connection.stripes {
                true => self.lose(link, cause_of(completion)),
                false => lane.close(poster, &mut self.pool.free),
            };
        }
        // There is none if the link has ended since.
        let Some(sequel) = lane.complete(poster) else {
            return;
        };
        match sequel {
            Sequel::Nothing => {}
            Sequel::Free(slot) => self.pool.free.push(slot),
            Sequel::Report(token, None) => self.report(token),
            Sequel::Report(token, Some((slot, to))) => {
                if let Some(to) = to {
                    // SAFETY: the caller lends the span until the token is reported.
                    unsafe { self.pool.at(slot).copy_to(to.address as *mut u8, to.len) };
                }
                self.pool.free.push(slot);
                self.report(token);
            }
            Sequel::Part(transfer) => {
                if let Some(transfer) = Rc::into_inner(transfer) {
                    self.report(transfer.token);
                }
            }
            Sequel::Swap(swap) => self.continue_swap(link, swap),
            Sequel::Stripe => connection.stripes = true,
            Sequel::GoodbyeArrived(slot) => {
                connection.goodbye_arrived = true;
                self.pool.free.push(slot);
            }
        }
    }

    pub(crate) fn report(&mut self, token: Token) {
        self.events.push_back(Event::Done(token));
    }
}

#[cold]
pub fn cause_of(completion: &sys::ibv_wc) -> io::Error {
    // SAFETY: it gives a static string for any number.
    let status = unsafe { CStr::from_ptr(sys::library().ibv_wc_status_str(completion.status)) };
    let status = status.to_string_lossy();
    io::Error::other(match completion.status {
        sys::IBV_WC_RETRY_EXC_ERR => format!("it has ended or is out of reach ({status})"),
        _ => format!(
            "{status} (the vendor's code is {:#x})",
            completion.vendor_err
        ),
    })
}
