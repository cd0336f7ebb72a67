//! Damaged batches, which a rank must deliver whole or refuse whole.

use weft_fuzz::{Rng, damage_bytes};
use weft_transport::{Event, Header, Process};

use crate::{Wire, bed_on};

const BATCH: u32 = Header::FIRST_PRIVATE_KIND as u32 + 3;
/// A key, a tag, a length and a kind.
const LABEL: usize = 16;

fn damaged_batch(random: &mut Rng) -> Vec<u8> {
    let (mut batch, messages) = (Vec::new(), random.usize(1..8));
    let victim = random.usize(..messages);
    for index in 0..messages {
        let len = random.u16(..400) >> random.u8(..10);
        let kind = u16::from(random.u8(..Header::FIRST_PRIVATE_KIND));
        let mut label = vec![0; LABEL - 4];
        random.fill(&mut label);
        label.extend([len, kind].map(u16::to_ne_bytes).as_flattened());
        if index == victim {
            damage_bytes(random, &mut label);
        }
        batch.extend(label);
        batch.extend((0..len).map(|_| random.u8(..)));
    }
    batch
}

/// None if the batch must be refused.
fn messages_in(mut batch: &[u8]) -> Option<Vec<(Header, Vec<u8>)>> {
    let mut messages = Vec::new();
    while messages.is_empty() || !batch.is_empty() {
        let label = batch.split_off(..LABEL)?;
        let [len, kind]: [u16; 2] = bytemuck::pod_read_unaligned(&label[12..]);
        let header = Header {
            key: bytemuck::pod_read_unaligned(&label[..8]),
            tag: bytemuck::pod_read_unaligned(&label[8..12]),
            kind: u8::try_from(kind)
                .ok()
                .filter(|it| *it < Header::FIRST_PRIVATE_KIND)?,
        };
        messages.push((header, batch.split_off(..usize::from(len))?.to_vec()));
    }
    Some(messages)
}

#[test]
fn batches() {
    weft_fuzz::run(|random| {
        let (wire, batch) = (Wire::default(), damaged_batch(random));
        let [mut rank, _sender] = bed_on(&wire, 2).endpoints.try_into().ok().unwrap();
        // The first frame from rank 1.
        let head: [u32; 6] = [0, 0, 0, 1, 0, BATCH];
        wire.borrow_mut()[0] = Some(vec![[bytemuck::bytes_of(&head), &batch].concat()]);
        let (mut messages, mut is_refused) = (Vec::new(), false);
        while let Some(event) = rank.poll() {
            match event {
                Event::Message(message) if message.from == Process(1) => {
                    // SAFETY: copied before it is released.
                    messages.push((message.header, unsafe { message.bytes() }.to_vec()));
                    rank.release();
                }
                Event::Failed {
                    peer: Process(1),
                    cause,
                } => {
                    is_refused = cause.to_string().contains("malformed batch");
                }
                other => panic!("{other:?}"),
            }
        }
        let expected = messages_in(&batch);
        assert_eq!(is_refused, expected.is_none());
        assert_eq!(messages, expected.unwrap_or_default());
        !is_refused
    });
}
