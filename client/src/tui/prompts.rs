//! MCP prompts: as slash commands, and from the browser.

use std::collections::HashMap;

use clarvis_proto::v1::{GetPromptRequest, ListRequest, Prompt};
use serde_json::Value;

use super::app::App;
use super::chat::Draft;
use super::commands::COMMANDS;
use super::screens::{self, Form, Page};
use super::widgets::text;
use crate::failure::Failure;
use crate::form::{self, Content, Field, Reply};
use crate::json::JsonRef;
use crate::{clients, content};

/// What becomes of a filled-in prompt.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// It goes to the model, or is shown when there is none.
    Send,
    Show,
}

/// Handles a line that starts with `/` and names no built-in command.
pub fn command(app: &mut App, line: String) {
    if app.world.session.is_none() {
        app.chat.composer.restore(&line);
    }
    app.perform(async move |call| {
        let request = ListRequest { session: call.session(), ..ListRequest::default() };
        let prompts = call.result(clients::mcp(&call.link).list_prompts(request)).await?.prompts;
        Ok(move |app: &mut App| resolve(app, line, &prompts))
    });
}

fn resolve(app: &mut App, line: String, prompts: &[Prompt]) {
    // An identity may hold spaces, so the longest that fits is meant.
    let named = prompts.iter().filter_map(|prompt| {
        let rest = line[1..].strip_prefix(&prompt.id)?;
        (rest.is_empty() || rest.starts_with(char::is_whitespace)).then_some((prompt, rest.trim()))
    });
    if let Some((prompt, typed)) = named.max_by_key(|(prompt, _)| prompt.id.len()) {
        return invoke(app, prompt, typed, Purpose::Send);
    }
    let word = line[1..].split_whitespace().next().unwrap_or_default();
    if word.is_empty() || word.contains('/') {
        // It starts with a path.
        return app.send(Draft::typed(line));
    }
    let known =
        COMMANDS.iter().map(|command| command.name).chain(prompts.iter().map(|prompt| &*prompt.id));
    let closest = known.map(|name| (strsim::osa_distance(word, name), name)).min();
    let hint = match closest.filter(|(distance, _)| *distance <= 2) {
        Some((_, name)) => format!("did you mean /{name}?"),
        None => "/help lists the commands; start with a space to send this as text".to_owned(),
    };
    app.notices
        .problem(Failure::usage(format!("there is no command /{word}")).hint(hint).problem());
    app.chat.composer.restore(&line);
}

/// Asks for the arguments with a form, unless `typed` gives all that are required.
pub fn invoke(app: &mut App, prompt: &Prompt, typed: &str, purpose: Purpose) {
    let mut fields = form::prompt_fields(&prompt.json);
    let id = prompt.id.clone();
    let given = arguments(&fields, typed).unwrap_or_else(|failure| {
        app.notices.problem(failure.problem());
        Content::new()
    });
    let complete = fields.iter().all(|field| !field.required || given.contains_key(&field.name));
    if fields.is_empty() && typed.is_empty() || complete && !given.is_empty() {
        return get(app, id, given, purpose);
    }
    for field in &mut fields {
        field.default = given.get(&field.name).cloned();
    }
    app.open(Form::for_prompt(prompt, fields, move |app, reply| {
        if let Reply::Send(content) = reply {
            get(app, id, content, purpose);
        }
    }));
}

/// Reads `key=value` words. Other words fill the remaining arguments in order, and the last of
/// those takes all that are left.
fn arguments(fields: &[Field], typed: &str) -> Result<Content, Failure> {
    let is_named = |word: &str| {
        word.split_once('=').is_some_and(|(name, _)| fields.iter().any(|field| field.name == name))
    };
    if let [only] = fields
        && !typed.is_empty()
        && !is_named(typed)
    {
        return Ok(Content::from_iter([(only.name.clone(), typed.into())]));
    }
    // Prose has apostrophes, backslashes and `#`, so only double quotes group words.
    let mut quoted = false;
    let words = typed.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    let words = words.filter(|word| !word.is_empty()).map(|word| word.replace('"', ""));
    let (named, mut rest): (Vec<_>, Vec<_>) = words.partition(|word| is_named(word));
    let pairs = named.iter().filter_map(|word| word.split_once('='));
    let mut given: Content = pairs.map(|(name, value)| (name.to_owned(), value.into())).collect();
    let open: Vec<_> = fields.iter().filter(|field| !given.contains_key(&field.name)).collect();
    for (at, field) in open.iter().enumerate().take(rest.len()) {
        let count = if at + 1 == open.len() { rest.len() } else { 1 };
        given.insert(field.name.clone(), rest.drain(..count).collect::<Vec<_>>().join(" ").into());
    }
    match rest.first() {
        Some(word) => Err(Failure::usage(format!("the prompt has no argument for `{word}`"))),
        None => Ok(given),
    }
}

fn get(app: &mut App, id: String, content: Content, purpose: Purpose) {
    let text = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let arguments: Vec<_> = content.into_iter().map(|(name, value)| (name, text(value))).collect();
    let shown =
        arguments.iter().fold(format!("/{id}"), |line, (name, value)| match value.contains(' ') {
            true => format!("{line} {name}=\"{value}\""),
            false => format!("{line} {name}={value}"),
        });
    app.perform(async move |call| {
        let arguments = HashMap::from_iter(arguments);
        let request = GetPromptRequest { session: call.session(), prompt: id, arguments };
        let messages = call.result(clients::mcp(&call.link).get_prompt(request)).await?.json;
        let draft = Draft::of_prompt(shown.clone(), messages.clone());
        let mut lines = Vec::new();
        for (role, block) in content::messages(JsonRef::from_daemon(&messages)?) {
            lines.push(text::heading(role));
            lines.extend(screens::block_lines(&block));
            lines.push(Default::default());
        }
        Ok(move |app: &mut App| match (purpose, app.chat.model(&app.world)) {
            (Purpose::Send, Some(_)) => app.send(draft),
            _ => {
                let page = Page::new(shown, lines).with("Enter", "send to the model", move |app| {
                    app.screens.clear();
                    app.send(draft.clone());
                });
                app.open(page);
            }
        })
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_fill_arguments_by_name_and_then_in_order() {
        let fields = form::prompt_fields(br#"{"arguments":[{"name":"a"},{"name":"b"}]}"#);
        let read = |fields, typed| Value::from(arguments(fields, typed).unwrap()).to_string();
        assert_eq!(read(&fields, r#"b="x y" it's #1"#), r#"{"b":"x y","a":"it's #1"}"#);
        assert_eq!(read(&fields, "x y z"), r#"{"a":"x","b":"y z"}"#);
        assert_eq!(read(&fields[..1], r#"say "x=1""#), r#"{"a":"say \"x=1\""}"#);
        assert!(arguments(&fields, "a=1 b=2 3").is_err());
    }
}
