//! The bars and the arrows of the timeline, as flat lists of small numbers.

use rustc_hash::FxHashMap;
use serde::Serialize;

/// Up to this many events the timeline has every call and every message.
const MOST_EXACT_EVENTS: u64 = 3_000_000;
/// Beyond that, each thread's time is cut into its share of this many spans.
const SPANS: u64 = 400_000;

/// A call, or several within one span: then it is as long as they are together, and has the kind
/// of the longest.
struct Bar {
    start: u64,
    busy: u64,
    kind: u32,
    calls: u64,
    longest: u64,
}

#[derive(Serialize)]
struct Row {
    label: String,
    host: String,
    /// For each bar: the time since the last one ended, its length, its kind, and its calls.
    bars: Vec<u64>,
}

/// The messages that MPI keeps in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Channel {
    pub comm: u32,
    pub from: u32,
    pub to: u32,
    pub tag: u32,
}

/// One end of a message: when it was posted, when it happened, and on which row.
type End = (u64, u64, usize);

pub struct Timeline {
    length: u64,
    /// Zero if nothing is merged.
    span: u64,
    rows: Vec<Row>,
    open: Option<Bar>,
    last_end: u64,
    /// The sends and the receives.
    channels: FxHashMap<Channel, [Vec<End>; 2]>,
}

#[derive(Serialize)]
pub struct Drawing {
    length: u64,
    span: u64,
    rows: Vec<Row>,
    /// For each message: the time since the last was sent, its time under way, and its two rows.
    arrows: Vec<i64>,
}

impl Timeline {
    pub fn new(length: u64, threads: usize, events: u64) -> Self {
        let spans = (SPANS / threads.max(1) as u64).max(1);
        Self {
            length,
            span: if events > MOST_EXACT_EVENTS {
                length.div_ceil(spans)
            } else {
                0
            },
            rows: Vec::new(),
            open: None,
            last_end: 0,
            channels: FxHashMap::default(),
        }
    }

    /// What follows is added to this row.
    pub fn add_row(&mut self, label: String, host: String) {
        self.close_bar();
        self.rows.push(Row {
            label,
            host,
            bars: Vec::new(),
        });
        self.last_end = 0;
    }

    pub fn add_call(&mut self, start: u64, busy: u64, kind: u32) {
        match &mut self.open {
            Some(bar) if start + busy < bar.start + self.span => {
                (bar.busy, bar.calls) = (bar.busy + busy, bar.calls + 1);
                if busy > bar.longest {
                    (bar.longest, bar.kind) = (busy, kind);
                }
            }
            _ => {
                self.close_bar();
                self.open = Some(Bar {
                    start,
                    busy,
                    kind,
                    calls: 1,
                    longest: busy,
                });
            }
        }
    }

    fn close_bar(&mut self) {
        if let (Some(bar), Some(row)) = (self.open.take(), self.rows.last_mut()) {
            let gap = bar.start.saturating_sub(self.last_end);
            row.bars.extend([gap, bar.busy, bar.kind.into(), bar.calls]);
            self.last_end += gap + bar.busy;
        }
    }

    pub fn add_send(&mut self, channel: Channel, time: u64) {
        self.add_end(channel, 0, time, time);
    }

    pub fn add_receive(&mut self, channel: Channel, posted: u64, time: u64) {
        self.add_end(channel, 1, posted, time);
    }

    fn add_end(&mut self, channel: Channel, side: usize, posted: u64, time: u64) {
        if self.span == 0 {
            let end = (posted, time, self.rows.len() - 1);
            self.channels.entry(channel).or_default()[side].push(end);
        }
    }

    pub fn finish(mut self) -> Drawing {
        self.close_bar();
        let mut messages = Vec::new();
        // Receives match in the order of their posting, and not of their completion.
        for [mut sends, mut receives] in self.channels.into_values() {
            sends.sort_by_key(|end| end.0);
            receives.sort_by_key(|end| end.0);
            messages.extend(sends.into_iter().zip(receives));
        }
        messages.sort_unstable();
        let mut last_sent = 0;
        let arrows = messages
            .into_iter()
            .flat_map(|((_, sent, from), (_, received, to))| {
                let since = sent - std::mem::replace(&mut last_sent, sent);
                [
                    since as i64,
                    received as i64 - sent as i64,
                    from as i64,
                    to as i64,
                ]
            });
        Drawing {
            length: self.length,
            span: self.span,
            rows: self.rows,
            arrows: arrows.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_has_a_bounded_number_of_bars_with_all_of_its_time() {
        let calls = 4_000_000;
        let mut timeline = Timeline::new(calls * 10, 1, calls * 2);
        timeline.add_row(String::new(), String::new());
        (0..calls).for_each(|call| timeline.add_call(call * 10, 3 + call % 2, call as u32 % 2));
        let drawing = timeline.finish();
        let bars = drawing.rows[0].bars.chunks(4);
        assert!(bars.len() as u64 <= SPANS);
        assert_eq!(bars.clone().map(|bar| bar[1]).sum::<u64>(), calls * 7 / 2);
        assert_eq!(bars.clone().map(|bar| bar[3]).sum::<u64>(), calls);
        assert!(bars.clone().all(|bar| bar[2] == 1));
    }

    #[test]
    fn receives_that_complete_out_of_order_get_their_own_messages() {
        let channel = Channel {
            comm: 0,
            from: 0,
            to: 1,
            tag: 0,
        };
        let mut timeline = Timeline::new(100, 2, 4);
        timeline.add_row(String::new(), String::new());
        timeline.add_send(channel, 10);
        timeline.add_send(channel, 20);
        timeline.add_row(String::new(), String::new());
        timeline.add_receive(channel, 2, 50);
        timeline.add_receive(channel, 1, 90);
        assert_eq!(timeline.finish().arrows, [10, 80, 0, 1, 10, 30, 0, 1]);
    }
}
