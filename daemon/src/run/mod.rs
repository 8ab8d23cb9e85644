//! Model runs: the loop and its conversations.

mod calls;
mod content;
pub mod conversation;
mod model;
mod setup;
mod toolbox;
mod turns;

use std::sync::Arc;

use tokio::sync::mpsc;

use self::conversation::Conversations;
use self::conversation::record::{Attachment, ToolCall, ToolResult, Usage};
pub use self::model::Model;
use crate::error::{Error, Result};
use crate::frontend::FrontendHandle;
use crate::json::Json;
use crate::session::Session;

pub struct Request {
    pub prompt: String,
    pub attachments: Vec<Attachment>,
    /// A `GetPromptResult`, whose messages go first.
    pub prompt_messages: Option<Json>,
    pub model: Option<String>,
    /// `None` keeps the conversation's agent, and an empty name means no agent.
    pub agent: Option<String>,
    pub allow: Vec<String>,
    pub conversation: WhichConversation,
    /// How many of its runs the frontend has shown. With any other number, the run does not begin.
    pub known_runs: Option<u32>,
}

/// Which conversation a run adds to.
pub enum WhichConversation {
    New,
    Latest,
    Named(String),
}

pub enum Event {
    Started {
        conversation: String,
        model: String,
        agent: String,
        /// Counting this one.
        runs: u32,
    },
    Text(String),
    Reasoning(String),
    Call(ToolCall),
    /// A call's number, and the `params` of its server's progress report.
    Progress(u64, Json),
    /// With the error, when the call has no result of the tool's.
    Result(ToolResult, Option<Error>),
    Notice(String),
    Usage(Usage),
}

/// Where a run's events go. A slow reader holds up its own run and nothing else.
#[derive(Clone)]
pub struct Events(mpsc::Sender<Event>);

impl Events {
    pub fn channel() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(64);
        (Self(sender), receiver)
    }

    async fn send(&self, event: Event) {
        // When the reader is gone, the run is about to be dropped.
        let _ = self.0.send(event).await;
    }
}

pub enum Ending {
    Finished(Finished),
    /// The conversation has runs that the frontend does not know of. Nothing was done.
    Outdated,
}

#[derive(Default)]
pub struct Finished {
    pub usage: Usage,
    /// What the model could not do for want of a person.
    pub refusals: Vec<Error>,
}

/// Runs the model until it has answered. Dropping the future cancels the model request and the
/// calls in flight, and keeps what has happened in the conversation.
pub async fn run(
    session: &Session,
    conversations: &Arc<Conversations>,
    request: Request,
    frontend: &FrontendHandle,
    events: &Events,
) -> Result<Ending> {
    match setup::prepare(session, conversations, request, frontend, events).await? {
        Some(run) => run.finish().await.map(Ending::Finished),
        None => Ok(Ending::Outdated),
    }
}
