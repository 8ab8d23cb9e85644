//! Results that are too long to give a model at once. It gets the start, and reads on with a tool.

use std::path::{Path, PathBuf};

use genai::chat::Tool;
use serde::Deserialize;
use serde_json::json;

use super::conversation::record::call_id;
use crate::error::{Kind, Result};
use crate::store::excerpt::{self, Excerpt};
use crate::store::private;

pub const TOOL: &str = "clarvis_read_result";

/// The bytes of one result that a model gets at a time.
pub const PAGE: usize = 32 << 10;

#[derive(Deserialize)]
pub struct Arguments {
    id: String,
    #[serde(default)]
    offset: u64,
}

pub fn tool() -> Tool {
    Tool::new(TOOL).with_description("Reads on in a tool result that was cut.").with_schema(json!({
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "The id in the marker where it was cut"},
            "offset": {"type": "integer", "description": "The byte to start at"},
        },
        "required": ["id", "offset"],
    }))
}

fn file(directory: &Path, id: &str) -> PathBuf {
    directory.join(format!("{id}.txt"))
}

fn marker(id: &str, from: u64, to: u64, total: u64) -> String {
    format!(
        "\n[Cut: this is bytes {from} to {to} of {total}. \
         To read on, call {TOOL} with {{\"id\": \"{id}\", \"offset\": {to}}}.]"
    )
}

/// Saves all of `text` in `directory`, and leaves its first page. Blocks.
pub fn cut(directory: &Path, number: u64, text: &mut String) {
    let (id, total) = (call_id(number), text.len() as u64);
    let saved = private::write_cache(&file(directory, &id), text.as_bytes());
    let page = &text[..text.floor_char_boundary(PAGE)];
    // The call has happened, so its result must arrive even when the rest cannot be kept.
    *text = match saved {
        Ok(()) => page.to_owned() + &marker(&id, 0, page.len() as u64, total),
        Err(error) => format!("{page}\n[Cut from {total} bytes. The rest is lost: {error}]"),
    };
}

/// Blocks.
pub fn read(directory: &Path, Arguments { id, offset }: Arguments) -> Result<String> {
    let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let page = is_id.then(|| excerpt::read(&file(directory, &id), offset, PAGE).ok()).flatten();
    let Excerpt { text, place, file_length: total } = page
        .ok_or_else(|| Kind::InvalidArgument.error(format!("no cut result has the id `{id}`")))?;
    if offset >= total {
        return Err(Kind::InvalidArgument.error(format!("the result has only {total} bytes")));
    }
    Ok(if place.end < total { text + &marker(&id, place.start, place.end, total) } else { text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_the_markers_yields_the_whole_text() {
        let scratch = tempfile::tempdir().unwrap();
        let whole = "a日本語é🙂".repeat(9000) + "end";
        let (mut page, mut joined) = (whole.clone(), String::new());
        cut(scratch.path(), 1, &mut page);
        while let Some((text, marker)) = page.split_once("\n[Cut") {
            joined += text;
            let arguments = &marker[marker.find('{').unwrap()..=marker.find('}').unwrap()];
            page = read(scratch.path(), serde_json::from_str(arguments).unwrap()).unwrap();
        }
        assert_eq!(joined + &page, whole);

        let at = |id: &str, offset| read(scratch.path(), Arguments { id: id.into(), offset });
        assert!(at("call00001", 2).unwrap().starts_with("本"));
        assert!(at("call00001", u64::MAX).is_err());
        assert!(at("./call00001", 0).is_err());
    }
}
