//! Lets clients built on gRPC's C core connect: Python, Ruby, PHP and C++.
//!
//! They send the socket's path, percent-encoded, as `:authority`, and the HTTP/2 library resets a
//! request whose authority is not a host name. The daemon never looks at that header, so its bytes
//! are made harmless as they arrive. The length stays the same, which keeps both ends' header
//! tables in step.

const PREFACE: usize = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".len();
const FRAME_HEADER: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;

/// Those clients spell the name out, uncompressed, behind its length. Others refer to it by index.
const NAME: &[u8] = b"\x0a:authority";

/// Follows the frames of one connection, wherever its reads happen to end.
pub struct AuthorityRewriter {
    frame_header: [u8; FRAME_HEADER],
    frame_header_read: usize,
    payload_left: usize,
    in_headers: bool,
    field: Field,
}

#[derive(Clone, Copy)]
enum Field {
    /// This many bytes of [`NAME`] have just gone by.
    Name(usize),
    /// A length of 127 or more takes a second byte.
    LongLength,
    /// This many bytes of the value are still to come.
    Value(usize),
}

impl Default for AuthorityRewriter {
    fn default() -> Self {
        Self {
            frame_header: [0; FRAME_HEADER],
            frame_header_read: 0,
            payload_left: PREFACE,
            in_headers: false,
            field: Field::Name(0),
        }
    }
}

impl AuthorityRewriter {
    /// Takes the next bytes from the client. Data frames are skipped without being looked at.
    pub fn rewrite(&mut self, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let wanted = match self.payload_left {
                0 => FRAME_HEADER - self.frame_header_read,
                left => left,
            };
            let (part, rest) = bytes.split_at_mut(wanted.min(bytes.len()));
            if self.payload_left == 0 {
                self.read_frame_header(part);
            } else {
                self.payload_left -= part.len();
                if self.in_headers {
                    part.iter_mut().for_each(|byte| self.field = self.field.next(byte));
                }
            }
            bytes = rest;
        }
    }

    fn read_frame_header(&mut self, part: &[u8]) {
        self.frame_header[self.frame_header_read..][..part.len()].copy_from_slice(part);
        self.frame_header_read = (self.frame_header_read + part.len()) % FRAME_HEADER;
        if self.frame_header_read == 0 {
            let [high, middle, low, kind, ..] = self.frame_header;
            self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            self.in_headers = kind == HEADERS || kind == CONTINUATION;
            if kind != CONTINUATION {
                self.field = Field::Name(0);
            }
        }
    }
}

impl Field {
    fn next(self, byte: &mut u8) -> Self {
        match (self, *byte) {
            (Self::Name(seen), _) if NAME.get(seen) == Some(byte) => Self::Name(seen + 1),
            (Self::Name(seen), 0x7f) if seen == NAME.len() => Self::LongLength,
            (Self::Name(seen), length @ 1..0x7f) if seen == NAME.len() => {
                Self::Value(length.into())
            }
            (Self::LongLength, more @ 0..0x80) => Self::Value(0x7f + usize::from(more)),
            (Self::Value(left), _) => {
                if !byte.is_ascii_alphanumeric() {
                    *byte = b'-';
                }
                if left > 1 { Self::Value(left - 1) } else { Self::Name(0) }
            }
            _ => Self::Name((*byte == NAME[0]).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connection(authority: &[u8]) -> Vec<u8> {
        let field = |value: &[u8]| {
            let length = match value.len() {
                short @ 0..0x7f => vec![short as u8],
                long => vec![0x7f, (long - 0x7f) as u8],
            };
            [b"@", NAME, &length, value, b"@\x01k\x01%"].concat()
        };
        let frame = |kind: u8, payload: &[u8]| {
            [&[0, 0, payload.len() as u8, kind, 0, 0, 0, 0, 1], payload].concat()
        };
        let (settings, headers) = (frame(4, b""), frame(HEADERS, &field(authority)));
        let lookalike_data = frame(0, &field(b"a%2Fb"));
        [vec![b'P'; PREFACE], settings, headers.clone(), lookalike_data, headers].concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_reads_are_cut() {
        for repeats in [1, 30] {
            let expected = connection(&b"a-2Fb".repeat(repeats));
            for size in 1..=expected.len() {
                let (mut bytes, mut rewriter) =
                    (connection(&b"a%2Fb".repeat(repeats)), AuthorityRewriter::default());
                bytes.chunks_mut(size).for_each(|chunk| rewriter.rewrite(chunk));
                assert_eq!(bytes, expected, "in reads of {size}");
            }
        }
    }
}
