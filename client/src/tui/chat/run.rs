//! Sends prompts, follows the run, and loads saved conversations.

use std::time::Instant;

use bytes::Bytes;
use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::{
    ConversationPart, ConversationRequest, ProblemKind, RunRequest, UserMessage,
    conversation_entry, run_request,
};

use super::card::{Card, State};
use super::entry::Entry;
use super::transcript::Transcript;
use super::{Chat, Saved, mention};
use crate::clients;
use crate::failure::{Failure, Result};
use crate::tui::app::App;
use crate::tui::screens;
use crate::tui::tasks::{Call, Task};

const MOST_QUEUED: usize = 32;

/// Something to send.
#[derive(Clone)]
pub struct Draft {
    /// What the person typed, or the command that stands for an MCP prompt.
    pub(super) shown: String,
    messages: Option<Bytes>,
}

impl Draft {
    pub fn typed(text: String) -> Self {
        Self { shown: text, messages: None }
    }

    pub fn of_prompt(command: String, messages: Bytes) -> Self {
        Self { shown: command, messages: Some(messages) }
    }
}

/// Dropping it cancels the run.
pub struct Run {
    pub began: Instant,
    /// Kept until the daemon has accepted it.
    draft: Option<Draft>,
    _task: Task,
}

impl Chat {
    pub(super) fn is_busy(&self) -> bool {
        self.run.is_some() || !self.queue.is_empty()
    }

    fn observe(&mut self, event: Event) {
        let transcript = &mut self.transcript;
        match event {
            Event::Started(started) => {
                let (id, model, agent) = (started.conversation_id, started.model, started.agent);
                self.saved = Saved { id, model, agent, usage: self.saved.usage };
                self.run.iter_mut().for_each(|run| run.draft = None);
            }
            Event::Text(text) => transcript.append(Entry::Answer(text)),
            Event::Reasoning(text) => transcript.append(Entry::Reasoning(text)),
            Event::ToolCall(call) => transcript.push(Entry::Call(Box::new(Card::new(call)))),
            Event::ToolProgress(report) => transcript.edit_call(&report.id, |card| {
                if let State::Running { progress, .. } = &mut card.state {
                    *progress = report.progress;
                }
            }),
            Event::ToolResult(result) => {
                transcript.edit_call(&result.id.clone(), |card| card.state = State::Done(result));
            }
            Event::Notice(note) => transcript.push(Entry::Note(note)),
            Event::Usage(usage) => {
                self.saved.usage.input_tokens += usage.input_tokens;
                self.saved.usage.output_tokens += usage.output_tokens;
            }
            _ => {}
        }
    }

    /// Ends the run. What was not sent goes back to the composer. True if the run had begun.
    fn stop(&mut self) -> bool {
        while let Some(draft) = self.queue.pop_back() {
            self.composer.restore(&draft.shown);
        }
        self.transcript.abandon_calls();
        let Some(run) = self.run.take() else { return false };
        let Some(draft) = run.draft else { return true };
        self.transcript.retract();
        self.composer.restore(&draft.shown);
        false
    }

    fn absorb(&mut self, part: ConversationPart) {
        if let Some(conversation) = part.conversation {
            let usage = part.usage.unwrap_or_default();
            self.saved = Saved { id: conversation.id, model: part.model, agent: part.agent, usage };
            self.transcript = Transcript::default();
        }
        for entry in part.entries.into_iter().filter_map(|entry| entry.entry) {
            match entry {
                conversation_entry::Entry::User(message) => {
                    self.composer.remember(&message.text);
                    self.transcript.push(Entry::User(message));
                }
                conversation_entry::Entry::Text(text) => self.transcript.push(Entry::Answer(text)),
                conversation_entry::Entry::ToolCall(call) => self.observe(Event::ToolCall(call)),
                conversation_entry::Entry::ToolResult(result) => {
                    self.observe(Event::ToolResult(result))
                }
            }
        }
    }
}

impl App {
    pub fn send(&mut self, draft: Draft) {
        if self.chat.queue.len() == MOST_QUEUED {
            self.chat.composer.restore(&draft.shown);
            return self.notices.say(format!("{MOST_QUEUED} prompts are waiting already."));
        }
        self.chat.queue.push_back(draft);
        self.advance();
    }

    /// Starts what has been waiting for a session, a conversation or the end of a run.
    pub fn advance(&mut self) {
        let connecting = self.world.session.is_none() || self.awaits_options();
        let chat = &mut self.chat;
        if connecting || chat.run.is_some() || chat.loading.is_some() {
            return;
        }
        if let Some(id) = chat.wanted.take() {
            chat.loading = self.world.request(async move |mut call| {
                let outcome = load(call.clone(), id).await;
                call.post.send(|app| app.loaded(outcome)).await;
            });
            return;
        }
        let Some(draft) = chat.queue.pop_front() else { return };
        let prompt = if draft.messages.is_some() { "" } else { &draft.shown };
        let request = RunRequest {
            prompt: prompt.to_owned(),
            attachments: mention::find(prompt, &self.world.servers.servers),
            prompt_messages_json: draft.messages.clone().unwrap_or_default(),
            model: chat.chosen_model.clone().unwrap_or_default(),
            agent: chat.chosen_agent.clone(),
            allow: chat.allow.clone(),
            conversation: chat
                .conversation()
                .map(|id| run_request::Conversation::ConversationId(id.into())),
            ..RunRequest::default()
        };
        let attachments = request.attachments.clone();
        chat.transcript.push(Entry::User(UserMessage { text: draft.shown.clone(), attachments }));
        chat.transcript.follow();
        let task = self.world.request(async move |mut call| {
            let outcome = run(call.clone(), request).await;
            call.post.send(|app| app.run_ended(outcome)).await;
        });
        chat.run = task.map(|task| Run { began: Instant::now(), draft: Some(draft), _task: task });
    }

    fn run_ended(&mut self, outcome: Result<()>) {
        let Err(failure) = outcome else {
            self.chat.transcript.abandon_calls();
            self.chat.run = None;
            return self.advance();
        };
        if self.chat.stop() {
            let lost = failure.problem() == Failure::cut_off().problem();
            let failure = if lost {
                failure.hint("the run is not repeated; send a prompt to go on")
            } else {
                failure
            };
            self.chat.transcript.push(Entry::Failure(Box::new(failure.problem().clone())));
        } else if self.world.options.is_some()
            && self.chat.model(&self.world).is_none()
            && self.screens.is_empty()
        {
            self.notices.say("Choose a model first. Your prompt is kept.");
            self.open(screens::models());
        } else {
            self.notices.problem(failure.problem());
        }
    }

    pub fn cancel_run(&mut self) {
        if self.chat.stop() {
            self.chat.transcript.push(Entry::Note("Cancelled.".into()));
        }
    }

    pub fn clear_conversation(&mut self) {
        self.cancel_run();
        let chat = &mut self.chat;
        (chat.transcript, chat.saved, chat.wanted, chat.loading) = Default::default();
    }

    pub fn load_conversation(&mut self, id: &str) {
        self.cancel_run();
        (self.chat.wanted, self.chat.loading) = (Some(id.to_owned()), None);
        self.advance();
    }

    fn loaded(&mut self, outcome: Result<()>) {
        self.chat.loading = None;
        self.chat.transcript.abandon_calls();
        if let Err(failure) = outcome {
            // A prompt that was meant for that conversation must not go to another.
            self.chat.stop();
            self.notices.problem(failure.problem());
        }
        self.advance();
    }

    pub fn use_model(&mut self, model: &str) {
        let providers = self.world.options.iter().flat_map(|options| &options.providers);
        let names: Vec<_> = providers.map(|provider| provider.name.as_str()).collect();
        let is_known = |(provider, name): (&str, &str)| {
            !name.is_empty() && (names.is_empty() || names.contains(&provider))
        };
        if !model.split_once('/').is_some_and(is_known) {
            let hint = format!("write provider/model; the providers are {}", names.join(", "));
            return self
                .notices
                .problem(Failure::usage(format!("`{model}` names no model")).hint(hint).problem());
        }
        self.chat.chosen_model = Some(model.to_owned());
        self.notices.dismiss();
        self.notices.say(format!("The next run uses {model}."));
    }

    /// An empty name means no agent.
    pub fn use_agent(&mut self, name: &str) {
        let mut agents = self.world.options.iter().flat_map(|options| &options.agents);
        let agent = agents.find(|agent| agent.name == name);
        match agent.map(|agent| (&agent.problem, &agent.model)) {
            Some((Some(problem), _)) => return self.notices.problem(problem),
            None if !name.is_empty() && self.world.options.is_some() => {
                let failure =
                    Failure::new(ProblemKind::NotFound, format!("there is no agent `{name}`"));
                return self.notices.problem(failure.hint("/agent lists them").problem());
            }
            // The later choice wins.
            Some((_, model)) if !model.is_empty() => self.chat.chosen_model = None,
            _ => {}
        }
        self.chat.chosen_agent = Some(name.to_owned());
        self.notices.say(match name {
            "" => "The next run uses no agent.".to_owned(),
            name => format!("The next run uses the agent {name}."),
        });
    }
}

async fn run(mut call: Call, request: RunRequest) -> Result<()> {
    let request = RunRequest { session: call.session(), ..request };
    let mut events = clients::runs(&call.link).run(request).await?.into_inner();
    loop {
        match events.message().await?.ok_or_else(Failure::cut_off)?.event {
            Some(Event::Finished(_)) => return Ok(()),
            Some(Event::Activity(activity)) => call.post.activity(activity).await,
            Some(event) => call.post.send(|app| app.chat.observe(event)).await,
            None => {}
        }
    }
}

async fn load(mut call: Call, id: String) -> Result<()> {
    let request = ConversationRequest { session: call.session(), id };
    let mut parts = clients::runs(&call.link).load_conversation(request).await?.into_inner();
    while let Some(part) = parts.message().await? {
        call.post.send(|app| app.chat.absorb(part)).await;
    }
    Ok(())
}
