//! Puts a question from the daemon to the person at the terminal.

use clarvis_proto::v1::answer_request::Answer;
use clarvis_proto::v1::{Approval, ApprovalRequest, Question, question};
use serde_json::Value;
use url::Url;

use crate::form::{self, Content, Elicitation, Field, Kind, Mode, Reply};
use crate::output::{self, ACCENT, BAD, BOLD, CAUTION, DIM, paint};
use crate::table::Table;
use crate::{ask, browser, escape, json};

pub async fn put(question: &Question) -> Option<Answer> {
    Some(match question.kind.as_ref()? {
        question::Kind::Approval(request) => Answer::Approval(approve(request).await.into()),
        question::Kind::ElicitationJson(params) => {
            let reply = elicit(&question.server, params).await;
            reply.unwrap_or(Reply::Cancel).into()
        }
    })
}

fn indented(text: &str) -> String {
    format!("  {}", escape::block(text.trim_end()).replace('\n', "\n  "))
}

/// Asks until the answer starts one of `words`, and returns that word. An empty answer picks the
/// word that is capitalised. `None` at the end of input.
async fn choose<'a>(question: &str, words: &[&'a str]) -> Option<&'a str> {
    let offer: Vec<_> =
        words.iter().map(|word| format!("[{}]{}", &word[..1], &word[1..])).collect();
    loop {
        let answer = ask::line(&format!("{question} {}: ", offer.join(", "))).await?;
        let answer = answer.trim().to_lowercase();
        let chosen = words.iter().find(|word| match answer.as_str() {
            "" => word.starts_with(char::is_uppercase),
            answer => word.to_lowercase().starts_with(answer),
        });
        if let Some(word) = chosen {
            return Some(word);
        }
    }
}

async fn approve(request: &ApprovalRequest) -> Approval {
    let arguments = indented(&json::pretty(&request.arguments_json));
    output::note(format!("The model wants to call {}:\n{arguments}", paint(BOLD, &request.tool)));
    match choose("Allow it?", &["yes", "always", "No"]).await {
        Some("yes") => Approval::Once,
        Some("always") => Approval::Always,
        _ => Approval::No,
    }
}

/// `None` when the person ends the input, or the question cannot be shown.
async fn elicit(server: &str, params: &[u8]) -> Option<Reply> {
    output::note(format!("Server {} asks:", paint(BOLD, server)));
    let Elicitation { message, mode } = Elicitation::parse(params)
        .inspect_err(|failure| output::warning(failure.problem()))
        .ok()?;
    output::note(indented(&message));
    match mode {
        Mode::Url(url) => visit(&url).await,
        Mode::Form(fields) if fields.is_empty() => {
            let accepted = choose("Accept?", &["yes", "No"]).await? == "yes";
            Some(if accepted { Reply::Send(Content::new()) } else { Reply::Decline })
        }
        Mode::Form(fields) => fill(fields).await,
    }
}

async fn visit(url: &Url) -> Option<Reply> {
    let site = paint(BOLD, url.host_str().unwrap_or_default());
    output::note(format!(
        "It wants you to open a page on {site}:\n  {}",
        paint(ACCENT, url.as_str())
    ));
    if let Some(caution) = form::caution(url) {
        output::note(paint(CAUTION, caution));
    }
    let question = if browser::available() { "Open it?" } else { "Will you open it yourself?" };
    if choose(question, &["yes", "No"]).await? != "yes" {
        return Some(Reply::Decline);
    }
    if browser::available()
        && let Err(failure) = browser::open(url.as_str())
    {
        output::warning(failure.problem());
    }
    Some(Reply::Opened)
}

async fn fill(mut fields: Vec<Field>) -> Option<Reply> {
    output::note(paint(DIM, "Enter keeps a [default], - leaves a field out, Ctrl-D cancels."));
    loop {
        let mut content = Content::new();
        let mut review = Table::default();
        for field in &mut fields {
            // The answer is the default if the person goes round again.
            field.default = enter(field).await?;
            if let Some(value) = &field.default {
                review.field(&format!("  {}", field.title), field.spell(value));
                content.insert(field.name.clone(), value.clone());
            }
        }
        output::note(format!("\n{review}"));
        match choose("Send this?", &["Yes", "edit", "decline"]).await? {
            "Yes" => return Some(Reply::Send(content)),
            "decline" => return Some(Reply::Decline),
            _ => {}
        }
    }
}

async fn enter(field: &Field) -> Option<Option<Value>> {
    let need = if field.required { "required" } else { "optional" };
    let expects = match field.kind {
        Kind::Many(..) => format!("{}, separated by commas", field.expects()),
        _ => field.expects(),
    };
    let about =
        if expects.is_empty() { format!("({need})") } else { format!("({need}; {expects})") };
    output::note(format!("\n{} {}", paint(BOLD, &field.title), paint(DIM, &about)));
    if !field.description.is_empty() {
        output::note(indented(&field.description));
    }
    for (at, choice) in field.choices().iter().enumerate() {
        output::note(format!("  {}) {}", at + 1, escape::line(&choice.title)));
    }
    let default = field.default.as_ref().map(|value| format!("[{}] ", field.spell(value)));
    let prompt = format!("{}> ", paint(DIM, &default.unwrap_or_default()));
    loop {
        let outcome = match ask::line(&prompt).await?.as_str() {
            "" if field.default.is_some() => Ok(field.default.clone()),
            "-" => field.read(""),
            typed => field.read(typed),
        };
        match outcome {
            Ok(value) => return Some(value),
            Err(why) => output::note(format!("  {}", paint(BAD, &why))),
        }
    }
}
