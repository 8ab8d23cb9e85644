//! Cuts a byte stream into lines, in bounded memory.

use bytes::{Buf, Bytes, BytesMut};

use crate::json::{Json, Members};

const READ_SIZE: usize = 8 << 10;
/// After a line this long the buffer is given up, so that an idle stream holds little.
const SHRINK_ABOVE: usize = 256 << 10;
const TAIL: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// A line, without its line ending.
    Line(Bytes),
    /// A line passed the limit. This is its start, and the rest is being skipped.
    TooLong(Bytes),
    /// The skipped line has ended. This is its end.
    Skipped(Bytes),
}

pub struct Framer {
    buffer: BytesMut,
    /// How much of `buffer` is known to have no newline.
    scanned: usize,
    limit: usize,
    skipping: bool,
    /// The length of the next frame, when a header has given it.
    expected: Option<usize>,
}

impl Framer {
    pub fn new(limit: usize) -> Self {
        Self { buffer: BytesMut::new(), scanned: 0, limit, skipping: false, expected: None }
    }

    /// Where to append input. It has room for one read.
    pub fn input(&mut self) -> &mut BytesMut {
        self.buffer.reserve(if self.skipping { SHRINK_ABOVE } else { READ_SIZE });
        &mut self.buffer
    }

    /// The input that has not become a frame yet.
    pub fn held(&self) -> &[u8] {
        &self.buffer
    }

    /// Makes the next `length` bytes one [`Frame::Line`], whatever they hold.
    pub fn expect_length(&mut self, length: usize) {
        self.expected = Some(length);
    }

    /// Ends a last line that has no newline.
    pub fn end(&mut self) {
        self.expected = None;
        if !self.buffer.is_empty() {
            self.buffer.extend_from_slice(b"\n");
        }
    }

    fn take(&mut self, length: usize) -> Bytes {
        let taken = self.buffer.split_to(length).freeze();
        if length > SHRINK_ABOVE {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        self.scanned = 0;
        taken
    }

    /// The next frame, or `None` when more input is needed.
    pub fn next_frame(&mut self) -> Option<Frame> {
        if self.expected.is_some() {
            let length = self.expected.take_if(|length| *length <= self.buffer.len())?;
            return Some(Frame::Line(self.take(length)));
        }
        let newline = memchr::memchr(b'\n', &self.buffer[self.scanned..]);
        let length = newline.map_or(self.buffer.len(), |offset| self.scanned + offset);
        let carriage_return = usize::from(self.buffer[..length].ends_with(b"\r"));
        if !self.skipping && length - carriage_return > self.limit {
            self.skipping = true;
            let head = self.take(self.limit);
            return Some(Frame::TooLong(head));
        }
        if newline.is_none() {
            if self.skipping {
                self.buffer.advance(length.saturating_sub(TAIL));
            }
            self.scanned = self.buffer.len();
            return None;
        }
        let line = self.take(length + 1).slice(..length - carriage_return);
        Some(if std::mem::take(&mut self.skipping) {
            Frame::Skipped(line.slice(line.len().saturating_sub(TAIL)..))
        } else {
            Frame::Line(line)
        })
    }
}

/// A short member of a message that was too long to read. It is found only at the message's start
/// or end, which is where the SDKs put the `id` and the `method`.
pub fn member_of_fragments(name: &str, head: &[u8], tail: &[u8]) -> Option<Json> {
    let found_in = |text: Vec<u8>| Members::scan(&text.into())?.take(name);
    let head = &head[..head.len().min(TAIL)];
    // The members before a comma of the head, or after one of the tail, parse as an object only
    // when that comma is at the top level.
    let mut heads = memchr::memchr_iter(b',', head).map(|end| [&head[..end], b"}"].concat());
    let mut tails = memchr::memchr_iter(b',', tail).map(|at| [b"{", &tail[at + 1..]].concat());
    heads.find_map(found_in).or_else(|| tails.find_map(found_in))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_chunking_gives_the_same_lines(
            lines in prop::collection::vec(("[a-z]{0,20}", any::<bool>()), 0..12),
            chunk in 1..40usize,
        ) {
            let ending = |crlf: bool| if crlf { "\r\n" } else { "\n" };
            let text: String = lines.iter().flat_map(|(line, crlf)| [line, ending(*crlf)]).collect();
            let mut framer = Framer::new(12);
            let mut frames = Vec::new();
            for chunk in text.as_bytes().chunks(chunk) {
                framer.input().extend_from_slice(chunk);
                frames.extend(std::iter::from_fn(|| framer.next_frame()));
            }
            let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
            let expected: Vec<_> = lines.iter().flat_map(|(line, _)| match line.len() {
                0..=12 => vec![Frame::Line(bytes(line))],
                _ => vec![Frame::TooLong(bytes(&line[..12])), Frame::Skipped(bytes(&line[12..]))],
            }).collect();
            prop_assert_eq!(frames, expected);
        }
    }

    #[test]
    fn only_a_top_level_id_names_a_skipped_message() {
        let id = |head: &str, tail: &str| {
            member_of_fragments("id", head.as_bytes(), tail.as_bytes())
                .map(|id| id.as_str().to_owned())
        };
        assert_eq!(id(r#"{"jsonrpc":"2.0","id":7,"result":{"a"#, "").as_deref(), Some("7"));
        assert_eq!(id(r#"{"result":{"a"#, r#"x"},"jsonrpc":"2.0","id":8}"#).as_deref(), Some("8"));
        assert_eq!(id(r#"{"result":{"id":1,"a":"#, r#"x","id":2}}"#), None);
    }
}
