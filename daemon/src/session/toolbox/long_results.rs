//! Results that are too long to give a model at once. The whole text goes to a private file. The
//! model gets its first part, and reads or searches the rest with a tool.

use std::fmt::Write;
use std::path::PathBuf;

use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tokens;
use crate::error::{Error, Kind, Result};
use crate::session::Session;
use crate::store::{excerpt, private};

pub const READ_TOOL: &str = "clarvis_read_result";
pub const READ_TOOL_DESCRIPTION: &str = "Reads on in a tool result that was cut, or searches it.";

/// What a part leaves free for the marker that follows it.
const MARKER_TOKENS: usize = 80;
/// Bounds a part of text that is nearly all white space.
const MAX_BYTES_PER_TOKEN: usize = 16;
/// How much of a long line a search shows on each side of a match.
const MATCH_CONTEXT_BYTES: usize = 120;
const MAX_SEARCH_BYTES: usize = 1000;

pub fn read_tool_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "The id in the marker where it was cut"},
            "offset": {"type": "integer", "description": "The byte to start at"},
            "search": {"type": "string", "description": "Returns only the lines with this text"},
        },
        "required": ["id"],
    })
}

#[derive(Deserialize)]
pub struct ReadArguments {
    id: String,
    offset: Option<u64>,
    search: Option<String>,
}

/// How much of a result a model is given at a time.
#[derive(Clone, Copy)]
pub struct PartLimit {
    pub bytes: usize,
    pub tokens: Option<usize>,
}

impl PartLimit {
    /// At most `bytes`, and at most the `max_result_tokens` of the session's profile.
    pub fn new(session: &Session, bytes: usize) -> Self {
        let (settings, actor) = (session.settings(), session.actor());
        let profile = actor.profile.as_ref().and_then(|name| settings.profile(name).ok());
        let tokens = profile.and_then(|profile| profile.max_result_tokens);
        let bytes = tokens.map_or(bytes, |tokens| bytes.min(tokens * MAX_BYTES_PER_TOKEN));
        Self { bytes, tokens }
    }

    /// A quick test that needs only the length: no text has more tokens than bytes.
    pub fn surely_allows(self, length: usize) -> bool {
        length <= self.tokens.unwrap_or(usize::MAX).min(self.bytes)
    }

    pub fn allows(self, text: &str) -> bool {
        text.len() <= self.bytes && self.tokens.is_none_or(|most| tokens::estimate(text) <= most)
    }

    /// All of `text` if it is allowed, or else a start that leaves room for a marker.
    pub fn first_part(self, text: &str) -> &str {
        if self.allows(text) { text } else { self.part_before_marker(text) }
    }

    fn part_before_marker(self, text: &str) -> &str {
        let text = &text[..text.floor_char_boundary(self.bytes)];
        self.tokens.map_or(text, |most| tokens::prefix(text, most.saturating_sub(MARKER_TOKENS)))
    }
}

/// A directory of whole results. Its methods block.
#[derive(Clone)]
pub struct LongResults {
    pub directory: PathBuf,
    pub limit: PartLimit,
}

fn marker(id: &str, from: u64, to: u64, total: u64) -> String {
    format!(
        "\n[Cut: this is bytes {from} to {to} of {total}. To read on, call {READ_TOOL} with \
         {{\"id\": \"{id}\", \"offset\": {to}}}, or give it a `search`.]"
    )
}

fn unknown_id(id: &str) -> Error {
    Kind::InvalidArgument.error(format!("no cut result with the id `{id}` is kept"))
}

/// The name of the file that holds a whole result. The id may come from a model.
pub fn file_name(id: &str) -> Result<String> {
    let is_id = (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_id.then(|| format!("{id}.txt")).ok_or_else(|| unknown_id(id))
}

impl LongResults {
    fn path(&self, id: &str) -> Result<PathBuf> {
        Ok(self.directory.join(file_name(id)?))
    }

    /// Saves all of `text` under `id`, and returns its first part with a marker.
    pub fn cut(&self, id: &str, text: &str) -> String {
        let (part, total) = (self.limit.part_before_marker(text), text.len() as u64);
        // The call has happened, so its result must arrive even when the rest cannot be kept.
        match self.path(id).and_then(|path| private::write_cache(&path, text.as_bytes())) {
            Ok(()) => part.to_owned() + &marker(id, 0, part.len() as u64, total),
            Err(error) => format!("{part}\n[Cut from {total} bytes. The rest is lost: {error}]"),
        }
    }

    /// Answers a call of [`READ_TOOL`].
    pub fn read(&self, ReadArguments { id, offset, search }: ReadArguments) -> Result<String> {
        let (search, offset) = (search.filter(|text| !text.is_empty()), offset.unwrap_or(0));
        let length = if search.is_some() { usize::MAX } else { self.limit.bytes };
        let excerpt =
            excerpt::read(&self.path(&id)?, offset, length).map_err(|_| unknown_id(&id))?;
        let (start, total) = (excerpt.place.start, excerpt.file_length);
        if offset >= total {
            return Err(Kind::InvalidArgument.error(format!("the result has only {total} bytes")));
        }
        if let Some(wanted) = search {
            return self.search(&excerpt.text, start, &wanted);
        }
        if excerpt.place.end == total && self.limit.allows(&excerpt.text) {
            return Ok(excerpt.text);
        }
        let part = self.limit.part_before_marker(&excerpt.text);
        Ok(part.to_owned() + &marker(&id, start, start + part.len() as u64, total))
    }

    /// The lines of `text` that hold `wanted` in any case, each after its offset. `text` begins at
    /// the offset `base`.
    fn search(&self, text: &str, base: u64, wanted: &str) -> Result<String> {
        if wanted.len() > MAX_SEARCH_BYTES {
            let message = format!("`search` may have at most {MAX_SEARCH_BYTES} bytes");
            return Err(Kind::InvalidArgument.error(message));
        }
        let pattern = RegexBuilder::new(&regex::escape(wanted)).case_insensitive(true).build();
        let pattern = pattern.map_err(|error| Kind::InvalidArgument.error(error.to_string()))?;
        // For each line of the answer: where it ends there, and where its match is in `text`.
        let (mut answer, mut lines, mut next) = (String::new(), Vec::new(), 0);
        while let Some(found) = pattern.find_at(text, next) {
            let from = text.ceil_char_boundary(found.start().saturating_sub(MATCH_CONTEXT_BYTES));
            let from = text[from..found.start()].rfind('\n').map_or(from, |at| from + at + 1);
            let to = text.floor_char_boundary(found.end() + MATCH_CONTEXT_BYTES);
            next = text[found.end()..to].find('\n').map_or(to, |at| found.end() + at);
            let _ = writeln!(answer, "byte {}: {}", base + from as u64, &text[from..next]);
            lines.push((answer.len(), found.start()));
            if answer.len() > self.limit.bytes {
                break;
            }
        }
        if answer.is_empty() {
            return Ok("The text was not found.".to_owned());
        }
        // The first line is always shown, so that following the markers comes to an end.
        let room = self.limit.first_part(&answer).len();
        let shown = lines.partition_point(|(end, _)| *end <= room).max(1);
        if let Some((_, offset)) = lines.get(shown) {
            answer.truncate(lines[shown - 1].0);
            let offset = base + *offset as u64;
            let _ = write!(answer, "[Cut: for more, search again with \"offset\": {offset}.]");
        }
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(results: &LongResults, arguments: Value) -> Result<String> {
        results.read(serde_json::from_value(arguments).unwrap())
    }

    #[test]
    fn following_the_markers_yields_the_whole_text() {
        let scratch = tempfile::tempdir().unwrap();
        let whole = "a日本語é🙂".repeat(900) + "end";
        for tokens in [None, Some(100), Some(1000)] {
            let limit = PartLimit { bytes: 4000, tokens };
            let results = LongResults { directory: scratch.path().into(), limit };
            let (mut part, mut joined) = (results.cut("a1", &whole), String::new());
            while let Some((text, marker)) = part.split_once("\n[Cut") {
                assert!(tokens.is_none_or(|most| tokens::estimate(&part) <= most));
                joined += text;
                let arguments = &marker[marker.find('{').unwrap()..=marker.find('}').unwrap()];
                part = read(&results, serde_json::from_str(arguments).unwrap()).unwrap();
            }
            assert_eq!(joined + &part, whole);

            assert!(read(&results, json!({"id": "a1", "offset": 2})).unwrap().starts_with("本"));
            assert!(read(&results, json!({"id": "a1", "offset": u64::MAX})).is_err());
            assert!(read(&results, json!({"id": "./a1"})).is_err());
        }
    }

    #[test]
    fn following_a_search_yields_each_matching_line_once() {
        let scratch = tempfile::tempdir().unwrap();
        let limit = PartLimit { bytes: 4000, tokens: Some(150) };
        let results = LongResults { directory: scratch.path().into(), limit };
        results.cut("a1", &String::from_iter((0..100).map(|n| format!("Érr {n} érr\nfine\n"))));
        let (mut found, mut offset) = (Vec::new(), Some(0));
        while let Some(from) = offset {
            let answer = read(&results, json!({"id": "a1", "search": "érr", "offset": from}));
            let answer = answer.unwrap();
            let lines = answer.lines().filter(|line| line.starts_with("byte "));
            found.extend(lines.map(|line| line.split(' ').nth(3).unwrap().parse::<u32>().unwrap()));
            let marker = answer.split_once("\"offset\": ");
            offset = marker.map(|(_, rest)| rest.trim_end_matches(".]").parse::<u64>().unwrap());
        }
        assert_eq!(found, Vec::from_iter(0..100));
    }
}
