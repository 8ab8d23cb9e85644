//! What every screen shares: the daemon's last reports, and the way to make requests.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use clarvis_proto::v1::answer_request::Answer;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{AnswerRequest, RunOptions, Server, ServerList};

use super::message::{Message, Session};
use super::tasks::{Client, Task, Tasks};
use crate::failure::{Failure, Result};

#[derive(Default)]
pub struct DaemonState {
    pub tasks: Tasks,
    /// Unset until the daemon answers, and while it is away.
    pub session: Option<Session>,
    /// The session's profile, or empty.
    pub profile: String,
    pub servers: ServerList,
    /// Counts the reports of `servers`. The daemon also sends one when settings or trust change.
    pub revision: u64,
    /// Counts the reconnections that the person asked for.
    pub reconnections: u64,
    /// Unset until the daemon has said which providers and agents there are.
    pub run_options: Option<RunOptions>,
    posted: RefCell<VecDeque<Message>>,
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl DaemonState {
    pub fn new(profile: String) -> Self {
        Self { profile, ..Self::default() }
    }

    pub fn server(&self, name: &str) -> Option<&Server> {
        self.servers.servers.iter().find(|server| server.name == name)
    }

    /// Changes when the catalog of the named server does, or of any server for an empty name.
    pub fn catalog_version(&self, name: &str) -> u64 {
        let servers =
            self.servers.servers.iter().filter(|server| name.is_empty() || server.name == name);
        let revisions: Vec<_> = servers
            .map(|server| {
                (&server.name, server.catalog_revision, server.tool_count, &server.withheld_tools)
            })
            .collect();
        hash((revisions, self.servers.trust, self.reconnections))
    }

    /// Queues a message, which is handled before the next key or frame.
    pub fn post(&self, message: impl Into<Message>) {
        self.posted.borrow_mut().push_back(message.into());
    }

    pub fn say(&self, text: impl Into<String>) {
        self.post(Message::Say(text.into()));
    }

    pub fn report(&self, failure: &Failure) {
        self.post(Message::Problem(failure.problem().clone()));
    }

    pub fn take_posted(&self) -> Option<Message> {
        self.posted.borrow_mut().pop_front()
    }

    /// Starts `job`, unless the daemon is away.
    pub fn request(&self, job: impl AsyncFnOnce(Client) + 'static) -> Option<Task> {
        let session = self.session.clone()?;
        Some(self.tasks.spawn(async move |outbox| job(Client::new(session, outbox)).await))
    }

    /// Answers one of the daemon's questions.
    pub fn answer(&self, question_id: &str, answer: Answer, reason: String) -> bool {
        let request =
            AnswerRequest { question_id: question_id.into(), answer: Some(answer), reason };
        self.perform(async |client| {
            SessionsClient::new(client.link).answer(request).await?;
            Ok(Message::Redraw)
        })
    }

    /// Makes a request that the person asked for, which ends in its message or in a notice of its
    /// failure. When the daemon is away, it says so and returns false.
    pub fn perform(&self, request: impl AsyncFnOnce(Client) -> Result<Message> + 'static) -> bool {
        let task = self.request(async |mut client| {
            let outcome = request(client.clone()).await;
            let message =
                outcome.unwrap_or_else(|failure| Message::Problem(failure.problem().clone()));
            client.outbox.send(message).await;
        });
        if task.is_none() {
            self.say("Not connected to the daemon yet. Try again in a moment.");
        }
        task.map(Task::detach).is_some()
    }
}
