//! Puts a question from the daemon to the person at the terminal.

use clarvis_proto::v1::answer_request::Answer;
use clarvis_proto::v1::{AnswerRequest, Approval, ApprovalRequest, Question, question};
use serde_json::Value;
use url::Url;

use crate::form::{self, Content, Elicitation, Field, Kind, Mode, Reply, approval};
use crate::output::{self, ACCENT, BAD, BOLD, CAUTION, DIM, paint};
use crate::table::Table;
use crate::{ask, browser, escape, json};

/// Asks, and returns the answer to send.
pub async fn put(question: Question) -> AnswerRequest {
    let (answer, reason) = match &question.kind {
        Some(question::Kind::Approval(request)) => {
            let (approval, reason) =
                approve(request).await.unwrap_or((Approval::No, String::new()));
            (Some(Answer::Approval(approval.into())), reason)
        }
        Some(question::Kind::ElicitationJson(params)) => {
            let reply = elicit(&question.server, params).await.unwrap_or(Reply::Cancel);
            (Some(reply.into()), String::new())
        }
        None => (None, String::new()),
    };
    AnswerRequest { question_id: question.id, answer, reason }
}

fn indented(text: &str) -> String {
    format!("  {}", escape::block(text.trim_end()).replace('\n', "\n  "))
}

/// Asks until the answer is one of `words`, and returns it. Only "yes" and "no" may be shortened to
/// a letter, and there is no default, so stray text chooses nothing. `None` at the end of input.
async fn choose<'a>(question: &str, words: &[&'a str]) -> Option<&'a str> {
    loop {
        let answer = ask::decision(&format!("{question} ({}): ", words.join("/"))).await?;
        let answer = match answer.as_str() {
            "y" => "yes",
            "n" => "no",
            word => word,
        };
        match words.iter().find(|word| **word == answer) {
            Some(word) => return Some(word),
            None => output::note(paint(DIM, "Type one of these words by itself, and Enter.")),
        }
    }
}

/// The approval, and the reason for a refusal. `None` at the end of input.
async fn approve(request: &ApprovalRequest) -> Option<(Approval, String)> {
    output::note(format!("The model wants to call {}:", paint(BOLD, &request.tool)));
    output::note(indented(&json::pretty(&request.arguments_json)));
    if approval::is_destructive(&request.tool_json) {
        output::note(paint(CAUTION, approval::DESTRUCTIVE));
    }
    let words: &[_] = match request.rule_file.is_empty() {
        true => &["yes", "no", "explain"],
        false => &["yes", "session", "always", "no", "explain"],
    };
    loop {
        let approval = match choose(&format!("Allow {}?", escape::line(&request.tool)), words)
            .await?
        {
            "yes" => Approval::Once,
            "session" => Approval::Session,
            "always" => {
                output::note(escape::block(&approval::before_saving(request)));
                if choose("Save the rule?", &["yes", "no"]).await? == "no" {
                    continue;
                }
                output::note(escape::block(&approval::after_saving(request)));
                Approval::Always
            }
            "explain" => return Some((Approval::No, ask::line("Tell the model why not: ").await?)),
            _ => Approval::No,
        };
        return Some((approval, String::new()));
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
            let accepted = choose("Accept?", &["yes", "no"]).await? == "yes";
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
    if choose(question, &["yes", "no"]).await? != "yes" {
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
    ask::discard_input();
    output::note(paint(DIM, "Enter keeps a [default], - leaves a field out, Ctrl-D cancels."));
    loop {
        let mut content = Content::new();
        let mut review = Table::default();
        for field in &mut fields {
            // The answer is the default if the person goes round again.
            field.default = enter(field).await?;
            if let Some(value) = &field.default {
                review.field(&format!("  {}", field.title), field.as_typed(value));
                content.insert(field.name.clone(), value.clone());
            }
        }
        output::note(format!("\n{review}"));
        match choose("Send this?", &["yes", "edit", "no"]).await? {
            "yes" => return Some(Reply::Send(content)),
            "no" => return Some(Reply::Decline),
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
    let default = field.default.as_ref().map(|value| format!("[{}] ", field.as_typed(value)));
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
