//! Puts a question from the daemon to the person at the terminal.

use clarvis_proto::v1::answer_request::Answer;
use clarvis_proto::v1::{Approval, ApprovalRequest, Question, question::Kind};

use crate::output::{self, BOLD, paint};
use crate::{ask, escape};

pub async fn put(question: &Question) -> Option<Answer> {
    Some(match question.kind.as_ref()? {
        Kind::Approval(request) => Answer::Approval(approve(request).await.into()),
        Kind::ElicitationJson(_) => Answer::ElicitationJson(r#"{"action":"cancel"}"#.into()),
    })
}

async fn approve(request: &ApprovalRequest) -> Approval {
    let arguments = String::from_utf8_lossy(&request.arguments_json);
    let tool = paint(BOLD, &request.tool);
    output::note(format!("The model wants to call {tool} with\n  {}", escape::json(&arguments)));
    let answer = ask::line("Allow it? [y]es, [a]lways, [N]o: ").await.unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Approval::Once,
        "a" | "always" => Approval::Always,
        _ => Approval::No,
    }
}
