//! Prints a server's result for people and pipes: text as it is, and binary blocks as files.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use clarvis_proto::v1::ProblemKind;

use crate::content::{self, Block};
use crate::failure::{Failure, Result};
use crate::json::{Cursor, JsonRef};
use crate::output::{self, BOLD, DIM, paint};
use crate::{escape, words};

/// A tool's blocks, then its structured content unless a text block stands for that.
fn tool_blocks(result: JsonRef<'_>) -> Vec<Block<'_>> {
    let (mut blocks, mut structured) = (Vec::new(), None);
    let mut cursor = Cursor::new(result);
    let is_object = cursor.enter('{');
    while is_object && let Some(name) = cursor.value().and_then(JsonRef::text) {
        if name == "content" && cursor.enter('[') {
            blocks.extend(std::iter::from_fn(|| Block::read(&mut cursor)));
            cursor.leave();
            if blocks.iter().any(|block| matches!(block, Block::Text(text) if !text.is_empty())) {
                return blocks;
            }
        } else if let Some(value) = cursor.value().filter(|value| value.as_str() != "null")
            && matches!(&*name, "content" | "structuredContent")
        {
            structured = Some(value);
        }
    }
    blocks.extend(structured.map(Block::Other));
    blocks
}

pub fn print_tool(result: JsonRef<'_>) -> Result<()> {
    tool_blocks(result).into_iter().try_for_each(print)
}

/// A result with `isError` is not data, so it becomes the command's error.
pub fn tool_error(tool: &str, result: JsonRef<'_>) -> Result<Failure> {
    let lines = tool_blocks(result).into_iter().map(text).collect::<Result<Vec<_>>>()?;
    let message = match lines.join("\n") {
        detail if detail.is_empty() => format!("`{tool}` reported an error"),
        detail => format!("`{tool}` reported an error: {detail}"),
    };
    Ok(Failure::new(ProblemKind::Failed, message))
}

/// A lone user message is printed bare, so that it can be piped on.
pub fn print_prompt(result: JsonRef<'_>) -> Result<()> {
    let messages: Vec<_> = content::messages(result).collect();
    let bare = matches!(&messages[..], [(role, _)] if role == "user");
    for (at, (role, block)) in messages.into_iter().enumerate() {
        if !bare {
            let gap = if at == 0 { "" } else { "\n" };
            output::line(format!("{gap}{}", paint(BOLD, &format!("[{role}]"))))?;
        }
        print(block)?;
    }
    Ok(())
}

/// A lone text is redirected byte for byte, with no line break added.
pub fn print_resource(result: JsonRef<'_>) -> Result<()> {
    let contents = result.get("contents").into_iter().flat_map(JsonRef::elements);
    let blocks: Vec<_> = contents.map(Block::new).collect();
    match &blocks[..] {
        [Block::Text(text)] if !io::stdout().is_terminal() => output::text(text),
        _ => blocks.into_iter().try_for_each(print),
    }
}

fn print(block: Block<'_>) -> Result<()> {
    match block {
        Block::Other(json) => output::raw_json(json.as_str().as_bytes()),
        block => output::paragraph(&text(block)?),
    }
}

/// What stands for a block. A binary one is saved, and its path does.
fn text(block: Block<'_>) -> Result<Cow<'_, str>> {
    Ok(match block {
        Block::Text(text) | Block::Link { uri: text } => text,
        Block::Binary { base64, media_type } => save(&base64, &media_type)?.into(),
        Block::Other(json) => json.as_str().into(),
    })
}

/// Writes a new owner-only file in the temporary directory. The server has no say in its name.
fn save(base64: &str, media_type: &str) -> Result<String> {
    // Some encoders break their output into lines.
    let compact: Vec<u8> = base64.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let bytes = STANDARD_PAD_INDIFFERENT.decode(compact).map_err(|error| {
        Failure::new(ProblemKind::Failed, format!("a binary block is not valid base64: {error}"))
            .hint("--json prints the result as the server sent it")
    })?;
    let suffix = format!(".{}", extension(media_type));
    let mut file = tempfile::Builder::new().prefix("clarvis-").suffix(&suffix).tempfile()?;
    file.write_all(&bytes)?;
    let (_, path) = file.keep().map_err(|error| error.error)?;
    let what = if media_type.is_empty() { "binary data".into() } else { escape::line(media_type) };
    output::note(paint(DIM, &format!("Saved {} of {what}:", words::bytes(bytes.len() as u64))));
    Ok(path.display().to_string())
}

fn extension(media_type: &str) -> &'static str {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match mime2ext::mime2ext(essence) {
        // The registry lists this first, and players know the other.
        Some("mpga") => "mp3",
        known => known.unwrap_or("bin"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_gets_the_usual_extension() {
        let types = ["Image/PNG", "image/jpeg", "audio/mpeg", "text/plain ; charset=utf-8", "*/*"];
        assert_eq!(types.map(super::extension), ["png", "jpg", "mp3", "txt", "bin"]);
    }
}
