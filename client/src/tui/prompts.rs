//! MCP prompts: as slash commands, and from the browser.

use clarvis_proto::v1::complete_request::Target;
use clarvis_proto::v1::{GetPromptRequest, ListRequest, Prompt};
use serde_json::Value;

use super::command::{self, COMMANDS};
use super::daemon::DaemonState;
use super::message::{ChatMessage, Draft, Message, PromptUse};
use super::screen::Step;
use super::screens::form::FormScreen;
use super::screens::page::Page;
use super::widgets::form::Form;
use super::widgets::viewer::PageText;
use crate::clients;
use crate::failure::Failure;
use crate::form::{self, Content, Field, Reply};

/// Handles a line that starts with `/` and names no built-in command. [`resolve`] follows.
pub fn look_up(daemon: &DaemonState, line: String) {
    let typed = line.clone();
    let started = daemon.perform(async move |client| {
        let request = ListRequest { session: client.session(), ..ListRequest::default() };
        let prompts =
            client.result(clients::mcp(&client.link).list_prompts(request)).await?.prompts;
        Ok(Message::PromptsListed { line, prompts })
    });
    if !started {
        daemon.post(ChatMessage::Restore(typed));
    }
}

pub fn resolve(daemon: &DaemonState, line: String, prompts: &[Prompt]) -> Step {
    // An identity may hold spaces, so the longest that fits is meant.
    let named = prompts.iter().filter_map(|prompt| {
        let rest = line[1..].strip_prefix(&prompt.id)?;
        (rest.is_empty() || rest.starts_with(char::is_whitespace)).then_some((prompt, rest.trim()))
    });
    if let Some((prompt, typed)) = named.max_by_key(|(prompt, _)| prompt.id.len()) {
        return invoke(daemon, prompt, typed, PromptUse::Send);
    }
    let word = line[1..].split_whitespace().next().unwrap_or_default();
    if word.is_empty() || word.contains('/') {
        // It starts with a path.
        daemon.post(ChatMessage::Send(Draft::typed(line)));
        return Step::Stay;
    }
    let known =
        COMMANDS.iter().map(|(_, name, _)| *name).chain(prompts.iter().map(|prompt| &*prompt.id));
    let hint = match command::closest(word, known) {
        Some(name) => format!("did you mean /{name}?"),
        None => "/help lists the commands; a leading space sends this as text".to_owned(),
    };
    daemon.report(&Failure::usage(format!("there is no command /{word}")).hint(hint));
    daemon.post(ChatMessage::Restore(line));
    Step::Stay
}

/// Asks for the arguments with a form, unless `typed` gives all that are required.
pub fn invoke(daemon: &DaemonState, prompt: &Prompt, typed: &str, purpose: PromptUse) -> Step {
    let mut fields = form::prompt_fields(&prompt.json);
    let id = prompt.id.clone();
    let given = arguments(&fields, typed).unwrap_or_else(|failure| {
        daemon.report(&failure);
        Content::new()
    });
    let complete = fields.iter().all(|field| !field.required || given.contains_key(&field.name));
    if fields.is_empty() && typed.is_empty() || complete && !given.is_empty() {
        get(daemon, id, given, purpose);
        return Step::Stay;
    }
    for field in &mut fields {
        field.default = given.get(&field.name).cloned();
    }
    let form = Form::new(format!("Prompt {id}"), &prompt.description, fields, "Invoke");
    let screen = FormScreen::new(form, move |daemon, reply| {
        if let Reply::Send(content) = reply {
            get(daemon, id.clone(), content, purpose);
        }
        Step::Close
    });
    Step::open(screen.completing(&prompt.server, Target::Prompt(prompt.name.clone())))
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

/// Has the server fill in the prompt. [`filled`] follows.
fn get(daemon: &DaemonState, id: String, content: Content, purpose: PromptUse) {
    let text = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let arguments: Vec<_> = content.into_iter().map(|(name, value)| (name, text(value))).collect();
    let command =
        arguments.iter().fold(format!("/{id}"), |line, (name, value)| match value.contains(' ') {
            true => format!("{line} {name}=\"{value}\""),
            false => format!("{line} {name}={value}"),
        });
    daemon.perform(async move |client| {
        let arguments = arguments.into_iter().collect();
        let request = GetPromptRequest { session: client.session(), prompt: id, arguments };
        let messages = client.result(clients::mcp(&client.link).get_prompt(request)).await?.json;
        Ok(Message::PromptFilled(Draft { text: command, prompt_messages: Some(messages) }, purpose))
    });
}

pub fn filled(daemon: &DaemonState, draft: Draft, purpose: PromptUse, has_model: bool) -> Step {
    if has_model && matches!(purpose, PromptUse::Send) {
        daemon.post(ChatMessage::Send(draft));
        return Step::Stay;
    }
    let content = PageText::of_prompt(draft.prompt_messages.as_deref().unwrap_or_default());
    Step::open(Page::new(draft.text.clone(), content).with_key(
        "Enter",
        "send to the model",
        move |daemon| {
            daemon.post(Message::CloseScreens);
            daemon.post(ChatMessage::Send(draft.clone()));
            Step::Stay
        },
    ))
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
