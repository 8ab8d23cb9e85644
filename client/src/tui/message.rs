//! What requests and screens tell the TUI's loop.

use std::rc::Weak;

use bytes::Bytes;
use clarvis_proto::v1::{
    Activity, ConversationPart, Location, Problem, Prompt, ServerList, run_event,
};

use crate::connect::Link;
use crate::failure::Result;

pub enum Message {
    /// Something that a screen shows has changed.
    Redraw,
    /// Confirms what the person did, in a notice.
    Say(String),
    /// Says in a notice why what the person asked for did not happen.
    Problem(Problem),
    DismissNotices,
    /// The second field is alive for as long as the request that brought the activity is.
    Activity(Activity, Weak<()>),
    Connected(Session, ServerList),
    Disconnected,
    Servers(ServerList),
    /// A server was reconnected, so lists that failed are worth asking for again.
    ServerReconnected,
    /// The prompts against which a typed `/server.prompt` line is looked up.
    PromptsListed {
        line: String,
        prompts: Vec<Prompt>,
    },
    PromptFilled(Draft, PromptUse),
    /// Closes every screen, so that the conversation shows.
    CloseScreens,
    Chat(ChatMessage),
    Effect(Effect),
}

/// What the conversation handles.
pub enum ChatMessage {
    Send(Draft),
    /// Puts back into the composer what could not be sent.
    Restore(String),
    /// Adds an `@server:uri` mention to the composer.
    Attach {
        server: String,
        uri: String,
    },
    /// Adds a note to the transcript. The model does not see it.
    Note(String),
    UseModel(String),
    SaveDefaultModel(String),
    UseAgent(String),
    Resume(String),
    Run(run_event::Event),
    RunEnded(Result<()>),
    Loading(ConversationPart),
    Loaded(Result<()>),
}

/// What needs the terminal, which only the loop has.
pub enum Effect {
    Quit(Result<()>),
    Suspend,
    Repaint,
    Copy(String),
    ToggleMouse,
    /// Opens `$EDITOR`. Only a key may cause this: see [`super::input`].
    Edit(Location),
    /// Opens `$PAGER`. Only a key may cause this.
    Page(String),
}

/// An open session with the daemon.
#[derive(Clone)]
pub struct Session {
    pub link: Link,
    pub id: String,
}

/// Something to send to the model.
#[derive(Clone)]
pub struct Draft {
    /// What the person typed, or the command that stands for an MCP prompt.
    pub text: String,
    /// The result of `Mcp.GetPrompt`, which is sent in place of `text`.
    pub prompt_messages: Option<Bytes>,
}

impl Draft {
    pub fn typed(text: String) -> Self {
        Self { text, prompt_messages: None }
    }
}

/// What becomes of a filled-in MCP prompt.
#[derive(Clone, Copy)]
pub enum PromptUse {
    /// It goes to the model, or is shown when there is none.
    Send,
    Show,
}

impl From<ChatMessage> for Message {
    fn from(message: ChatMessage) -> Self {
        Self::Chat(message)
    }
}

impl From<Effect> for Message {
    fn from(effect: Effect) -> Self {
        Self::Effect(effect)
    }
}
