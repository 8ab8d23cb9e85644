//! Checks a JSON object while it is still arriving, and finds its members on the way.
//!
//! A library's parser needs the whole text, and then takes longer over a large result than its pipe
//! did. This does the work between reads, while the server is writing the next part.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Json, Members};

/// A message, and its `params` or `result`.
const OUTLINED_LEVELS: usize = 2;

/// Each step takes whole tokens or nothing, so text that is wrong and text that is merely cut short
/// look alike until the end.
#[derive(Default)]
pub struct Check {
    /// Everything before this is valid.
    at: usize,
    stage: Stage,
    /// The bracket that ends each open container.
    closers: SmallVec<[u8; 16]>,
    /// The level and the end of each member of the outer objects.
    ends: SmallVec<[(usize, usize); 12]>,
    /// A step that has failed is tried again only on twice the text, which keeps the work linear.
    wanted: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    BeforeValue,
    InString,
    AfterValue,
}

impl Check {
    /// `text` must begin with all that this check has been given before.
    pub fn advance(&mut self, text: &[u8]) {
        if text.len() >= self.wanted {
            self.wanted = text.len() + self.run(text).len();
        }
    }

    /// `None` unless `text`, which has now ended, is one valid object.
    pub fn finish(mut self, text: &Bytes) -> Option<Outline<'_>> {
        let rest = self.run(text);
        let is_valid = (self.stage, self.closers.len()) == (Stage::AfterValue, 0)
            && spaces(rest).is_empty()
            && spaces(text).starts_with(b"{")
            && simdutf8::basic::from_utf8(text).is_ok();
        is_valid.then_some(Outline { text, ends: self.ends })
    }

    /// Goes as far as it can, and returns what is left.
    fn run<'a>(&mut self, text: &'a [u8]) -> &'a [u8] {
        let mut rest = &text[self.at..];
        self.stage = loop {
            if self.stage == Stage::BeforeValue {
                let Some((stage, after)) = self.value(rest) else { break Stage::BeforeValue };
                (self.stage, rest) = (stage, after);
            }
            if self.stage == Stage::InString {
                rest = characters(rest);
                let [b'"', after @ ..] = rest else { break Stage::InString };
                (self.stage, rest) = (Stage::AfterValue, after);
            }
            if self.stage == Stage::AfterValue {
                let level = self.closers.len();
                let is_outlined = level <= OUTLINED_LEVELS && self.closers.last() == Some(&b'}');
                let Some((stage, after)) = self.separator(rest) else { break Stage::AfterValue };
                if is_outlined {
                    self.ends.push((level, text.len() - rest.len()));
                }
                (self.stage, rest) = (stage, after);
            }
        };
        self.at = text.len() - rest.len();
        rest
    }

    /// Takes a whole value, or the start of a string or a container.
    #[inline(always)]
    fn value<'a>(&mut self, text: &'a [u8]) -> Option<(Stage, &'a [u8])> {
        let (closer, inside) = match spaces(text) {
            [b'"', rest @ ..] => return Some((Stage::InString, rest)),
            [b'{', rest @ ..] => (b'}', spaces(rest)),
            [b'[', rest @ ..] => (b']', spaces(rest)),
            text => return Some((Stage::AfterValue, scalar(text)?)),
        };
        if *inside.first()? == closer {
            return Some((Stage::AfterValue, &inside[1..]));
        }
        let rest = if closer == b'}' { name(inside)? } else { inside };
        self.closers.push(closer);
        Some((Stage::BeforeValue, rest))
    }

    /// Takes what leads to the next value, or ends the container.
    #[inline(always)]
    fn separator<'a>(&mut self, text: &'a [u8]) -> Option<(Stage, &'a [u8])> {
        match (*self.closers.last()?, spaces(text)) {
            (b'}', [b',', rest @ ..]) => Some((Stage::BeforeValue, name(rest)?)),
            (_, [b',', rest @ ..]) => Some((Stage::BeforeValue, rest)),
            (closer, [first, rest @ ..]) if *first == closer => {
                self.closers.pop();
                Some((Stage::AfterValue, rest))
            }
            _ => None,
        }
    }
}

/// A valid object, whose members can be had without another pass over it.
pub struct Outline<'a> {
    text: &'a Bytes,
    ends: SmallVec<[(usize, usize); 12]>,
}

impl Outline<'_> {
    /// `None` when a name is no text, since it has a lone surrogate.
    pub fn members(&self) -> Option<Members> {
        self.split(1, spaces(self.text))
    }

    /// The members of `value`, which is one of [`Outline::members`], if it is an object.
    pub fn members_of(&self, value: &Json) -> Option<Members> {
        value.is_object().then(|| self.split(2, value.as_bytes()))?
    }

    fn split(&self, level: usize, object: &[u8]) -> Option<Members> {
        let mut start = object.as_ptr().addr() - self.text.as_ptr().addr();
        let within = start..start + object.len();
        let ends = self.ends.iter().filter(|(at, end)| *at == level && within.contains(end));
        let mut members = Vec::with_capacity(4);
        for &(_, end) in ends {
            // It begins with the brace or a comma.
            let member = spaces(&spaces(&self.text[start..end])[1..]);
            let value = name(member)?;
            let key = member[..member.len() - value.len() - 1].trim_ascii_end();
            // SAFETY: the text has been checked, and this is cut at its quotes.
            let key = super::unquote(unsafe { str::from_utf8_unchecked(key) })?;
            members.push((key.into(), Json(self.text.slice_ref(spaces(value)))));
            start = end;
        }
        Some(Members(members))
    }
}

// Each of these returns the text that follows what it names.

#[inline(always)]
fn spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

/// With its colon.
#[inline(always)]
fn name(text: &[u8]) -> Option<&[u8]> {
    let closed = characters(spaces(text).strip_prefix(b"\"")?).strip_prefix(b"\"")?;
    spaces(closed).strip_prefix(b":")
}

/// The inside of a string.
#[inline(always)]
fn characters(mut text: &[u8]) -> &[u8] {
    const EACH: u64 = u64::MAX / 255;
    loop {
        while let Some((word, rest)) = text.split_first_chunk() {
            // Marks the first control character, quote or backslash. Flipping one bit puts the
            // quote just above the control characters, and the space above that.
            let word = u64::from_le_bytes(*word);
            let low = (word ^ (EACH * 0x02)).wrapping_sub(EACH * 0x21);
            let backslash = (word ^ (EACH * 0x5c)).wrapping_sub(EACH);
            let marks = (low | backslash) & !word & (EACH * 0x80);
            if marks != 0 {
                text = &text[marks.trailing_zeros() as usize / 8..];
                break;
            }
            text = rest;
        }
        text = match text {
            [] | [b'"' | ..0x20, ..] => return text,
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => rest,
            [b'\\', b'u', a, b, c, d, rest @ ..]
                if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) =>
            {
                rest
            }
            [b'\\', ..] => return text,
            [_, rest @ ..] => rest,
        };
    }
}

#[inline(always)]
fn scalar(text: &[u8]) -> Option<&[u8]> {
    match text.first()? {
        b't' => text.strip_prefix(b"true"),
        b'f' => text.strip_prefix(b"false"),
        b'n' => text.strip_prefix(b"null"),
        // More of a number may be on its way.
        _ => number(text).filter(|rest| !rest.is_empty()),
    }
}

#[inline(always)]
fn number(text: &[u8]) -> Option<&[u8]> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut rest = unsigned.strip_prefix(b"0").or_else(|| digits(unsigned))?;
    if let [b'.', fraction @ ..] = rest {
        rest = digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => digits(power),
        _ => Some(rest),
    }
}

#[inline(always)]
fn digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::value::RawValue;

    use super::*;

    /// What is accepted is later skipped without checks, so this must be no laxer than serde_json.
    fn assert_agrees(text: &[u8]) {
        let parsed = serde_json::from_slice::<&RawValue>(text);
        let expected = parsed.is_ok_and(|raw| raw.get().starts_with('{'));
        let whole = Bytes::copy_from_slice(text);
        for cut in (0..=text.len()).filter(|cut| expected || cut % 8 == 0) {
            let mut check = Check::default();
            check.advance(&text[..cut]);
            let outline = check.finish(&whole);
            assert_eq!(outline.is_some(), expected, "{} cut at {cut}", text.escape_ascii());
            let Some(outline) = outline else { continue };
            let pairs = |members: Option<Members>| members.map(|members| members.0);
            let members = pairs(outline.members());
            assert_eq!(members, pairs(Json::new(whole.clone()).unwrap().members()));
            for (_, value) in members.iter().flatten() {
                assert_eq!(pairs(outline.members_of(value)), pairs(value.members()));
            }
        }
    }

    #[test]
    fn every_byte_in_every_place_is_judged_as_serde_json_does() {
        let valid = r#"{"a":[-10.5e+3,0,{},[ ],true,false,null],"é" : {"\t":"long enough\u00e9" , "b":{"c":1}}} "#;
        for (place, byte) in (0..valid.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut text = valid.as_bytes().to_vec();
            text[place] = byte;
            assert_agrees(&text);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Config::default() })]

        #[test]
        fn near_misses_are_judged_as_serde_json_does(
            text in r#" ?\{("(a|\\n|é)" ?: ?(1|-|01|1e999|"\\ud800"|"\\x"|nul|null|\[\]|\[1 ,"\]"\]|\{"a":\}|\{\}) ?,?){0,3}\}?[ x}]?"#,
        ) {
            assert_agrees(text.as_bytes());
        }
    }
}
