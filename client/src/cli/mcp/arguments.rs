//! Reads `key=value`, `key:=json`, `key=@file` and `--args`. The daemon gives values their types.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use clarvis_proto::MAX_MCP_MESSAGE;
use clarvis_proto::v1::{ProblemKind, TextArgument};

use crate::failure::{Failure, Result};
use crate::json::{Json, JsonRef, Members};

static STDIN_READ: AtomicBool = AtomicBool::new(false);

pub struct ToolArguments {
    /// An object, or empty.
    pub json: String,
    pub text: Vec<TextArgument>,
}

/// Words override `--args`, and a later word overrides an earlier one of the other form.
pub fn for_tool(args: Option<String>, words: &[String]) -> Result<ToolArguments> {
    let base = args.map(object).transpose()?.unwrap_or_default();
    let (mut typed, mut text) = (Vec::<(&str, &str)>::new(), Vec::<TextArgument>::new());
    for word in words {
        let (name, value) = split(word)?;
        if let Some(name) = name.strip_suffix(':') {
            JsonRef::parse(value.as_bytes()).map_err(|error| {
                Failure::usage(format!("argument `{name}` is not valid JSON: {error}"))
                    .hint(format!("quote it for the shell, or write {name}=VALUE for text"))
            })?;
            text.retain(|argument| argument.name != name);
            typed.retain(|(earlier, _)| *earlier != name);
            typed.push((name, value));
        } else {
            text.push(TextArgument { name: name.to_owned(), value: text_value(name, value)? });
        }
    }
    let json = if typed.is_empty() { base } else { merge(base, &typed) };
    Ok(ToolArguments { json, text })
}

/// A prompt's arguments are all text.
pub fn for_prompt(words: &[String]) -> Result<HashMap<String, String>> {
    let argument = |word: &String| {
        let (name, value) = split(word)?;
        if let Some(name) = name.strip_suffix(':') {
            return Err(Failure::usage("a prompt's arguments are text, and cannot be JSON")
                .hint(format!("write {name}=VALUE")));
        }
        Ok((name.to_owned(), text_value(name, value)?))
    };
    words.iter().map(argument).collect()
}

fn split(word: &str) -> Result<(&str, &str)> {
    let hint = if word.trim_start().starts_with('{') {
        "pass a JSON object with --args"
    } else {
        "write key=value, key:=json or key=@file, and quote a value that has spaces"
    };
    word.split_once('=')
        .filter(|(name, _)| !matches!(*name, "" | ":") && !name.starts_with('{'))
        .ok_or_else(|| Failure::usage(format!("`{word}` is not an argument")).hint(hint))
}

fn text_value(name: &str, value: &str) -> Result<String> {
    match value.strip_prefix('@') {
        Some(literal) if literal.starts_with('@') => Ok(literal.to_owned()),
        Some(path) => read(path).map_err(|failure| match failure.problem().hint.as_str() {
            "" => failure.hint(format!("for text that starts with @, write {name}=@{value}")),
            _ => failure,
        }),
        None => Ok(value.to_owned()),
    }
}

fn object(args: String) -> Result<String> {
    let text = match args.strip_prefix('@') {
        Some(path) => read(path)?,
        None if args == "-" => read("-")?,
        None => args,
    };
    let hint = r#"write an object, such as --args '{"path": "a.txt"}'"#;
    match JsonRef::parse(text.as_bytes()) {
        Ok(json) if json.is_object() => Ok(text),
        Ok(_) => Err(Failure::usage("--args is not a JSON object").hint(hint)),
        Err(error) => Err(Failure::usage(format!("--args is not valid JSON: {error}")).hint(hint)),
    }
}

/// The text of a file, or of stdin for `-`, without its byte-order mark.
fn read(path: &str) -> Result<String> {
    let name = if path == "-" { "stdin" } else { path };
    let unreadable = |error| Failure::usage(format!("cannot read `{name}`: {error}"));
    let source: Box<dyn Read> = match path {
        "-" if STDIN_READ.swap(true, Ordering::Relaxed) => {
            return Err(
                Failure::usage("stdin can be read only once").hint("put the rest in a file")
            );
        }
        "-" => Box::new(io::stdin()),
        path => Box::new(std::fs::File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_MCP_MESSAGE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_MCP_MESSAGE {
        let message = format!("`{name}` is larger than the 64 MiB limit of one MCP message");
        return Err(Failure::new(ProblemKind::LimitExceeded, message).hint("send it in parts"));
    }
    let mut text = String::from_utf8(bytes).map_err(|_| {
        Failure::usage(format!("`{name}` is not UTF-8 text"))
            .hint("save it as UTF-8 or, if it is binary, encode it as the tool expects")
    })?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// `base` is an object or empty, and each value is valid JSON.
fn merge(base: String, typed: &[(&str, &str)]) -> String {
    let mut members = Members::scan(&base.into()).unwrap_or_default();
    for (name, value) in typed {
        members.set(name, Json::new(value.to_string()).expect("JSON that has been checked"));
    }
    members.to_json().as_str().to_owned()
}
