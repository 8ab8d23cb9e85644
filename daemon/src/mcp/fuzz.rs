//! Properties of framing and of raw JSON.

use bytes::Bytes;
use serde_json::value::RawValue;

use super::framing::{Frame, Framer, member_of_fragments};
use super::wire::{self, Message};
use crate::json::{Json, Members};

const LIMIT: usize = 400;

/// However a stream is cut into reads it gives the same frames, and a line counts as JSON exactly
/// when serde_json says so.
pub fn framing(stream: &[u8]) {
    let whole = frames(stream, usize::MAX);
    assert_eq!(whole, frames(stream, 1 + stream.len() % 17));
    for frame in whole {
        match frame {
            Frame::Line(line) => message(&line),
            Frame::TooLong(part) | Frame::Skipped(part) => {
                member_of_fragments("id", &part, &part).inspect(|id| walk(id, 0));
            }
        }
    }
}

/// The end of a skipped line is left out, since how much of it is kept depends on the reads.
fn frames(stream: &[u8], read: usize) -> Vec<Frame> {
    let (mut framer, mut frames) = (Framer::new(LIMIT), Vec::new());
    for chunk in stream.chunks(read).chain([&b"\n"[..]]) {
        framer.input().extend_from_slice(chunk);
        frames.extend(std::iter::from_fn(|| framer.next_frame()));
        assert!(framer.held().len() <= LIMIT + 1);
    }
    let last = |tail: Bytes| tail.slice(tail.len().saturating_sub(1)..);
    let steady = |frame| match frame {
        Frame::Skipped(tail) => Frame::Skipped(last(tail)),
        other => other,
    };
    frames.into_iter().map(steady).collect()
}

fn message(line: &Bytes) {
    let reference = serde_json::from_slice::<&RawValue>(line).ok();
    let is_object = reference.is_some_and(|raw| raw.get().starts_with('{'));
    let scanned = Members::scan_nested(line, &["result"]);
    assert_eq!(scanned.is_some(), is_object, "{line:?}");
    if let Some((members, nested)) = scanned {
        walk(&members.to_json(), 0);
        let again = members.get("result").and_then(Json::members).unwrap_or_default();
        assert_eq!(nested.to_json(), again.to_json());
    }
    for text in wire::batch(line).unwrap_or_else(|| vec![line.clone()]) {
        if let Some(Message::Response { id, outcome: Ok(reply) }) = Message::parse(&text) {
            assert!(Json::new(wire::response(&id, Ok(&reply.json))).is_ok());
        }
    }
}

/// Every part of a valid value is valid too.
fn walk(json: &Json, depth: usize) {
    assert!(Json::new(json.clone().into_bytes()).is_ok_and(|again| again == *json));
    drop(json.text());
    if depth < 8 {
        json.members().iter().flat_map(Members::iter).for_each(|(_, part)| walk(part, depth + 1));
        json.elements().iter().flatten().for_each(|part| walk(part, depth + 1));
    }
}
