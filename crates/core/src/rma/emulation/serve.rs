//! The target's side of the emulation. It trusts nothing in a message to stay inside the window.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::rc::{Rc, Weak};

use weft_datatype::Buffer;
use weft_transport::Header;

use super::wire::{Address, Command, Kind, Signal, Verb};
use crate::p2p::ActivePayload;
use crate::rma::update::Piece;
use crate::rma::window::{Target, Window};
use crate::{Engine, Process, error};

/// Commands or a reply of up to this length pass through the stack, so that the request can be
/// released before it is answered.
const SHORT: usize = 256;

/// The target buffer that an origin described last, which its next commands refer to.
#[derive(Default)]
pub struct Described {
    /// The parts that have arrived of the next description.
    encoded: RefCell<Vec<u8>>,
    /// As the origin sent it.
    layout: RefCell<Option<Buffer>>,
    /// Where the current operation has put it, in this rank's address space. `None` if that does
    /// not lie in the window.
    pub data: RefCell<Option<Buffer>>,
}

impl Described {
    /// Takes in the next part of a description. `None` if that ends a malformed one.
    fn learn(&self, part: &[u8], total_len: usize) -> Option<()> {
        let mut encoded = self.encoded.borrow_mut();
        encoded.extend_from_slice(part);
        if encoded.len() >= total_len {
            self.layout
                .replace(Buffer::decode(&std::mem::take(&mut *encoded)).ok());
            self.layout.borrow().as_ref()?;
        }
        Some(())
    }
}

/// Handles an active message.
pub fn receive(engine: &Engine, from: Process, header: Header, payload: ActivePayload) {
    // A window is freed without waiting for its last unlocks and replies.
    let Some(window) = engine
        .rma
        .windows
        .borrow()
        .get(&header.key)
        .and_then(Weak::upgrade)
    else {
        return;
    };
    let Some(Ok(peer)) = window.group().rank_of(from).map(|rank| window.target(rank)) else {
        return;
    };
    if Kind::from_tag(header.tag)
        .and_then(|kind| window.handle(peer, kind, payload))
        .is_none()
    {
        window.mark_busy(peer);
        peer.link.fail(error!(
            Intern,
            "rank {} sent a malformed one-sided message", peer.rank
        ));
    }
}

impl Window {
    /// `None` if the message is malformed. A peer that cannot be answered has failed, which the
    /// engine reports.
    #[inline]
    fn handle(self: &Rc<Self>, peer: &Target, kind: Kind, payload: ActivePayload) -> Option<()> {
        match kind {
            Kind::Batch { reply_len } => self.answer(peer, payload, reply_len as usize)?,
            Kind::Reply => {
                let (&refused, fetched) = payload.split_last()?;
                self.accept_reply(peer, fetched, refused != 0)?;
            }
            Kind::Key => peer.accept_key(&payload)?,
            Kind::Signal(Signal::WantKey) => self.lend_key(peer).ok()?,
            Kind::Signal(Signal::Lock(claim)) => self.grant_in_turn(peer.rank, claim),
            Kind::Signal(signal) => {
                let ran = self.run_all(
                    peer,
                    &payload,
                    Reply {
                        next: std::ptr::dangling_mut(),
                        room: 0,
                    },
                );
                self.note(peer, signal);
                ran.then_some(())?;
            }
        }
        Some(())
    }

    /// Acts on a signal that needs no answer.
    pub(super) fn note(&self, peer: &Target, signal: Signal) {
        match signal {
            Signal::Posted => peer.posts.update(|posts| posts + 1),
            Signal::Completed => self.note_completed_origin(),
            Signal::Granted(claim) => peer.grants.update(|grants| grants | claim.bit()),
            Signal::Unlock(claim) => self.release_on_node(self.node.slot, claim),
            Signal::Lock(_) | Signal::WantKey => {}
        }
    }

    #[inline]
    fn answer(&self, origin: &Target, request: ActivePayload, reply_len: usize) -> Option<()> {
        let mut stack = MaybeUninit::<[u8; SHORT]>::uninit();
        let stack = stack.as_mut_ptr().cast::<u8>();
        let serve = |commands: &[u8], out: *mut u8| {
            let ran = self.run_all(
                origin,
                commands,
                Reply {
                    next: out,
                    room: reply_len,
                },
            );
            // SAFETY: each caller below has room for one byte after what is fetched.
            unsafe { out.add(reply_len).write(u8::from(!ran)) };
        };
        let send =
            |fill: &dyn Fn(*mut u8)| self.send(origin, Kind::Reply, reply_len + 1, fill).ok();
        if reply_len < SHORT {
            serve(&request, stack);
            drop(request);
            // SAFETY: the whole reply has been written to the stack.
            return send(&|out| unsafe { out.copy_from_nonoverlapping(stack, reply_len + 1) });
        }
        if reply_len >= self.engine().max_active_len(origin.process).ok()? {
            return None;
        }
        if request.len() > SHORT {
            return send(&|out| serve(&request, out));
        }
        // SAFETY: the commands fit on the stack, which outlives the send.
        let commands = unsafe {
            stack.copy_from_nonoverlapping(request.as_ptr(), request.len());
            std::slice::from_raw_parts(stack, request.len())
        };
        drop(request);
        send(&|out| serve(commands, out))
    }

    /// Runs the commands and fills all of `reply`. False if any was refused.
    #[inline]
    fn run_all(&self, origin: &Target, mut commands: &[u8], mut reply: Reply) -> bool {
        let mut all_ran = true;
        while let Some((command, verb, payload)) = next_command(&mut commands) {
            let len = command.len as usize;
            let Some(fetched) = reply.take(verb.reply_len(len)) else {
                all_ran = false;
                break;
            };
            if self
                .run(origin, &command, &verb, payload, fetched)
                .is_none()
            {
                all_ran = false;
                Reply {
                    next: fetched,
                    room: verb.reply_len(len),
                }
                .clear();
            }
        }
        reply.clear();
        all_ran && commands.is_empty()
    }

    /// `None` if the command reaches outside the window, and so does nothing.
    #[inline]
    fn run(
        &self,
        origin: &Target,
        command: &Command,
        verb: &Verb,
        payload: &[u8],
        fetched: *mut u8,
    ) -> Option<()> {
        let len = command.len as usize;
        let (described, plain);
        let (data, offset) = match (verb, command.address()) {
            (Verb::Describe, Address::Plain(total)) => {
                return origin.described.learn(payload, total);
            }
            (_, Address::Plain(offset)) => {
                plain = self.resolve(Buffer::bytes(offset as *const u8, len))?;
                (&plain, 0)
            }
            (_, Address::Shifted(shift)) => {
                let layout = origin.described.layout.borrow().clone();
                origin
                    .described
                    .data
                    .replace(layout.and_then(|layout| self.resolve(layout.shifted(shift))));
                described = origin.described.data.borrow();
                (described.as_ref()?, 0)
            }
            (_, Address::Continued(offset)) => {
                described = origin.described.data.borrow();
                (described.as_ref()?, offset)
            }
        };
        if offset.checked_add(len)? > data.len() {
            return None;
        }
        // SAFETY: the range lies in the window, and the payload and the reply have the verb's lengths.
        unsafe {
            match verb {
                Verb::Describe => {}
                Verb::Put => data.unpack(offset, payload.as_ptr(), len),
                Verb::Get => data.pack(offset, fetched, len),
                Verb::Update { update, fetch } => {
                    let result = fetch.then_some(fetched);
                    let piece = Piece {
                        target: data,
                        offset,
                        len,
                        operands: payload.as_ptr(),
                        result,
                    };
                    update.apply(piece, self.rivals(self.own_contended_slot));
                }
            }
        }
        Some(())
    }
}

/// Takes one well-formed command and its payload off the front.
#[inline]
fn next_command<'a>(commands: &mut &'a [u8]) -> Option<(Command, Verb, &'a [u8])> {
    let (head, rest) = commands.split_first_chunk::<{ Command::SIZE }>()?;
    let command: Command = bytemuck::pod_read_unaligned(head);
    let verb = command.verb()?;
    let (payload, rest) = rest.split_at_checked(verb.payload_len(command.len as usize))?;
    *commands = rest;
    Some((command, verb, payload))
}

/// The part of an outgoing reply that is still to be written.
struct Reply {
    next: *mut u8,
    room: usize,
}

impl Reply {
    #[inline]
    fn take(&mut self, len: usize) -> Option<*mut u8> {
        self.room = self.room.checked_sub(len)?;
        let taken = self.next;
        self.next = taken.wrapping_add(len);
        Some(taken)
    }

    /// What no command fetched must not carry old contents of the transport's buffer.
    #[inline]
    fn clear(self) {
        if self.room > 0 {
            // SAFETY: the message has `room` bytes left.
            unsafe { self.next.write_bytes(0, self.room) };
        }
    }
}
