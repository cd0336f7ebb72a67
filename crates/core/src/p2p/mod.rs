//! Point-to-point messages (MPI 5.0, chapter 3): matching, protocols and flow control.
//!
//! A short message travels *eagerly*: whole, or in [`parts`]. A long one is *offered*: once it is
//! matched, the receiver fetches it, or asks the sender to stream it.

mod active;
mod buffered;
mod buffering;
mod calls;
mod cancel;
mod chooser;
mod direct;
mod envelope;
mod flow;
mod knock;
mod matching;
mod memo;
mod partitioned;
mod partner;
mod parts;
mod post;
mod probe;
mod queue;
mod receive;
mod roots;
mod send;
mod send_receive;
mod stored;
mod wire;

use weft_transport::{Event, Message};

pub use active::ActivePayload;
pub(crate) use buffered::Charge;
pub use buffered::{AttachedBuffer, SendBuffer};
pub use calls::{Mode, Peer, TAG_UPPER_BOUND};
pub(crate) use chooser::Way;
pub(crate) use envelope::Envelope;
pub(crate) use knock::Visit;
pub(crate) use partitioned::{PartitionedReceive, PartitionedSend};
pub use probe::MatchedMessage;
pub(crate) use roots::CALL_BITS;
pub use send_receive::SendReceive;
pub(crate) use wire::{ACTIVE, EAGER};

use crate::request::{Phase, Requests};
use crate::routes::{Carrier, Routes};
use crate::{Process, RequestId, Settings};

/// The state of a rank's messages.
pub(crate) struct Exchange {
    pub routes: Routes,
    pub requests: Requests,
    pub partners: partner::Partners,
    pub posted: matching::Posted,
    pub unexpected: matching::Unexpected,
    flow: flow::Flow,
    pub chooser: chooser::Chooser,
    roots: Box<roots::Roots>,
    ports: knock::Ports,
    /// The partners with something queued.
    backlog: Vec<Process>,
    /// Offers that are not answered yet.
    open_offers: usize,
    bufferable: buffering::Bufferable,
    /// What neighbours were asked to stream and have not. They cannot finish unless this rank polls.
    asked_bytes: usize,
    memos: memo::Memos,
}

impl Exchange {
    pub fn new(routes: Routes, world_size: u32, settings: &Settings) -> Self {
        let flow = flow::Flow::new(world_size, settings.unexpected_limit.0);
        Self {
            routes,
            requests: Requests::default(),
            partners: partner::Partners::new(world_size, flow.window),
            posted: matching::Posted::default(),
            unexpected: matching::Unexpected::default(),
            flow,
            chooser: chooser::Chooser::default(),
            roots: Box::default(),
            ports: knock::Ports::default(),
            backlog: Vec::new(),
            open_offers: 0,
            bufferable: buffering::Bufferable::default(),
            asked_bytes: 0,
            memos: memo::Memos::default(),
        }
    }

    /// Whether a peer may be held up until this rank polls again.
    #[inline(always)]
    pub fn has_deferred(&self) -> bool {
        !self.backlog.is_empty() || self.open_offers | self.asked_bytes != 0
    }

    #[inline(always)]
    pub fn has_chores(&self) -> bool {
        !self.backlog.is_empty() || !self.requests.retired.is_empty()
    }

    /// Whether an answer to an offer has found no room, or has started a stream.
    #[inline(always)]
    pub fn has_open_answers(&self) -> bool {
        !self.backlog.is_empty() || self.asked_bytes != 0
    }

    /// Whether more messages are awaited.
    #[inline(always)]
    pub fn has_posted(&self) -> bool {
        !self.posted.is_empty()
    }

    pub fn has_open_offers(&self) -> bool {
        self.open_offers != 0
    }

    /// Whether all is sent that can be, and no payload is on its way.
    pub fn is_settled(&self) -> bool {
        let moving = || {
            self.requests
                .live()
                .any(|(_, it)| it.phase == Phase::Moving)
        };
        self.backlog.is_empty() && !self.routes.is_holding() && !moving()
    }

    pub fn handle(&mut self, carrier: Carrier, event: Event) {
        self.requests.activity += 1;
        match event {
            Event::Message(message) => self.accept(carrier, message),
            Event::Bulk { from, header, len } => self.place_bulk(carrier, from, header, len),
            Event::Done(token) => self.transfer_done(RequestId::from_bits(token.0)),
            Event::Failed { peer, cause } => drop(self.fail(peer, &cause)),
        }
    }

    /// Acts on a message, and releases it.
    fn accept(&mut self, carrier: Carrier, message: Message) {
        let Message { from, header, .. } = message;
        // SAFETY: nothing keeps the slice beyond the release.
        let payload = unsafe { message.bytes() };
        if header.kind == wire::EAGER {
            return self.arrive(carrier, message);
        }
        if header.kind <= wire::LAST_MATCHED {
            self.arrive_offer(carrier, Envelope::of(from, header), header.kind, payload);
            return self.owe(from, flow::cost(header.kind, payload.len()));
        }
        if header.kind == wire::DATA {
            if carrier == Carrier::Shm {
                self.asked_bytes = self.asked_bytes.saturating_sub(payload.len());
            }
            self.take_fragment(from, header, payload);
            return self.routes.release(carrier);
        }
        if header.kind == wire::PART {
            self.take_part(from, payload);
            return self.routes.release(carrier);
        }
        if header.kind == wire::FETCH {
            let place = bytemuck::try_pod_read_unaligned(payload).ok();
            self.routes.release(carrier);
            return self.fetch_after_all(from, header, place);
        }
        if let wire::OFFER_IN_PARTS | wire::FOLLOW_UP = header.kind {
            let offer = bytemuck::try_pod_read_unaligned::<wire::Offer>(payload);
            self.routes.release(carrier);
            let Ok(wire::Offer { len, request }) = offer else {
                return self.reject(from, "a malformed offer");
            };
            let (envelope, len) = (Envelope::of(from, header), len as usize);
            return match header.kind {
                wire::FOLLOW_UP => self.accept_follow_up(envelope, len, request),
                _ => self.begin_parts(envelope, len, Some(request)),
            };
        }
        if header.kind == wire::MEMO {
            self.memos.accept(from, header, payload);
            return self.routes.release(carrier);
        }
        let word = payload
            .first_chunk()
            .map_or(0, |word| u32::from_le_bytes(*word));
        self.routes.release(carrier);
        let id = RequestId::from_bits(header.tag);
        match header.kind {
            wire::TAKEN => self.close_offer(from, id, false),
            wire::WITHDRAWN => self.close_offer(from, id, true),
            wire::ASK => self.stream(from, id, word, header.key as usize, true),
            wire::ASK_PIECES => self.stream(from, id, word, header.key as usize, false),
            wire::ASK_IF_AWAITED => self.stream_if_awaited(from, id, word, header.key as usize),
            wire::IN_PARTS => self.begin_parts(Envelope::of(from, header), word as usize, None),
            wire::WITHDRAW => self.withdraw_offer(Envelope::of(from, header), word),
            wire::RECALL => self.forget_place(Envelope::of(from, header), word),
            wire::RECALLED => self.end_loan(from, id),
            wire::ASK_ROOT => self.answer_about_root(Envelope::of(from, header), word),
            wire::OTHER_ROOT => self.give_up_broadcast(Envelope::of(from, header)),
            wire::CREDIT => self.take_credit(from, header),
            wire::KNOCK => self.hear_knock(from, header, word),
            kind => self.reject(from, format_args!("a message of unknown kind {kind}")),
        }
    }
}
