//! The conversation's state: it sends prompts, follows the run, and loads what was saved.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::settings_client::SettingsClient;
use clarvis_proto::v1::{
    ConversationPart, ConversationRequest, ProblemKind, RunRequest, SetDefaultModelRequest, Usage,
    UserMessage, conversation_entry, run_request,
};

use super::card::{Card, CardState};
use super::composer::Composer;
use super::entry::Entry;
use super::mention;
use super::transcript::Transcript;
use crate::clients;
use crate::context::RunFlags;
use crate::failure::{Failure, Result};
use crate::tui::daemon::DaemonState;
use crate::tui::message::{ChatMessage, Draft, Message};
use crate::tui::screen::Step;
use crate::tui::screens::choices;
use crate::tui::tasks::{Client, Task};
use crate::words::{self, filled};

const MOST_QUEUED: usize = 32;

#[derive(Default)]
pub struct Conversation {
    pub transcript: Transcript,
    pub composer: Composer,
    /// The person's choices. Unset, the daemon decides.
    chosen_model: Option<String>,
    chosen_agent: Option<String>,
    allow: Vec<String>,
    saved: Saved,
    /// A conversation to load once there is a session. Empty means the latest.
    to_load: Option<String>,
    loading: Option<Task>,
    run: Option<Run>,
    /// What was sent during a run, or while the daemon was away.
    queue: VecDeque<Draft>,
}

/// What the daemon knows of this conversation. All empty before its first run.
#[derive(Default)]
struct Saved {
    id: String,
    model: String,
    agent: String,
    usage: Usage,
    /// How many of its runs the transcript shows. Another frontend may have added more.
    runs: u32,
}

/// Dropping it cancels the run.
struct Run {
    began: Instant,
    /// Kept until the daemon has accepted it.
    draft: Option<Draft>,
    _task: Task,
}

impl Conversation {
    pub fn new(flags: RunFlags) -> Self {
        Self {
            chosen_model: flags.model,
            chosen_agent: flags.agent,
            allow: flags.allow,
            to_load: flags.resume.or_else(|| flags.continue_latest.then(String::new)),
            ..Self::default()
        }
    }

    pub fn id(&self) -> Option<&str> {
        filled(&self.saved.id)
    }

    /// The model that the next run would use.
    pub fn model<'a>(&'a self, daemon: &'a DaemonState) -> Option<&'a str> {
        let options = daemon.run_options.as_ref();
        let mut agents = options.into_iter().flat_map(|options| &options.agents);
        let agent = agents.find(|agent| Some(&agent.name) == self.chosen_agent.as_ref());
        (self.chosen_model.as_deref())
            .or_else(|| filled(&agent?.model))
            .or_else(|| filled(&self.saved.model))
            .or_else(|| filled(&options?.default_model))
    }

    pub fn agent(&self) -> Option<&str> {
        filled(self.chosen_agent.as_ref().unwrap_or(&self.saved.agent))
    }

    pub fn usage(&self) -> Usage {
        self.saved.usage
    }

    /// True when there is nothing to show, and nothing is being loaded.
    pub fn is_new(&self) -> bool {
        self.transcript.is_empty() && self.to_load.is_none() && self.loading.is_none()
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.run.is_some() || !self.queue.is_empty()
    }

    pub fn running_time(&self) -> Option<Duration> {
        self.run.as_ref().map(|run| run.began.elapsed())
    }

    pub fn queued(&self) -> impl Iterator<Item = &str> {
        self.queue.iter().map(|draft| draft.text.as_str())
    }

    pub fn handle(&mut self, message: ChatMessage, daemon: &DaemonState) -> Step {
        match message {
            ChatMessage::Send(draft) if self.queue.len() == MOST_QUEUED => {
                self.composer.restore(&draft.text);
                daemon.say(format!("{MOST_QUEUED} prompts are waiting already."));
            }
            ChatMessage::Send(draft) => self.queue.push_back(draft),
            ChatMessage::Restore(text) => self.composer.restore(&text),
            ChatMessage::Attach { server, uri } => {
                let gap =
                    if self.composer.before_cursor().ends_with(|c| c != ' ') { " " } else { "" };
                self.composer.paste(&format!("{gap}{} ", mention::format(&server, &uri)));
            }
            ChatMessage::Note(note) => self.transcript.push(Entry::Note(note)),
            ChatMessage::UseModel(model) => _ = self.use_model(&model, daemon),
            ChatMessage::SaveDefaultModel(model) => {
                if self.use_model(&model, daemon) {
                    daemon.perform(async |client| save_default_model(client, model).await);
                }
            }
            ChatMessage::UseAgent(name) => self.use_agent(&name, daemon),
            ChatMessage::Resume(id) => {
                self.cancel_run();
                (self.to_load, self.loading) = (Some(id), None);
            }
            ChatMessage::Run(Event::Outdated(_)) => self.catch_up(daemon),
            ChatMessage::Run(event) => self.apply(event),
            ChatMessage::RunEnded(outcome) => return self.run_ended(outcome, daemon),
            ChatMessage::Loading(part) => self.add_part(part),
            ChatMessage::Loaded(outcome) => {
                self.loading = None;
                self.transcript.abandon_calls();
                if let Err(failure) = outcome {
                    // A prompt that was meant for that conversation must not go to another.
                    self.stop();
                    daemon.report(&failure);
                }
            }
        }
        Step::Stay
    }

    fn apply(&mut self, event: Event) {
        let transcript = &mut self.transcript;
        match event {
            Event::Started(started) => {
                let (id, model, agent) = (started.conversation_id, started.model, started.agent);
                self.saved =
                    Saved { id, model, agent, usage: self.saved.usage, runs: started.runs };
                self.run.iter_mut().for_each(|run| run.draft = None);
            }
            Event::Text(text) => transcript.append(Entry::Answer(text)),
            Event::Reasoning(text) => transcript.append(Entry::Reasoning(text)),
            Event::ToolCall(call) => transcript.push(Entry::Call(Box::new(Card::new(call)))),
            Event::ToolProgress(report) => transcript.edit_call(&report.id, |card| {
                if let CardState::Running { progress, .. } = &mut card.state {
                    *progress = report.progress;
                }
            }),
            Event::ToolResult(result) => {
                transcript
                    .edit_call(&result.id.clone(), |card| card.state = CardState::Done(result));
            }
            Event::Notice(note) => transcript.push(Entry::Note(note)),
            Event::Usage(usage) => {
                self.saved.usage.input_tokens += usage.input_tokens;
                self.saved.usage.output_tokens += usage.output_tokens;
            }
            Event::Activity(_) | Event::Finished(_) | Event::Outdated(_) => {}
        }
    }

    /// Loads the runs that another frontend added, and then sends the prompt again.
    fn catch_up(&mut self, daemon: &DaemonState) {
        if let Some(draft) = self.run.take().and_then(|run| run.draft) {
            self.transcript.retract();
            self.queue.push_front(draft);
        }
        self.to_load = Some(self.saved.id.clone());
        daemon.say("This conversation went on elsewhere. The new turns are shown above yours.");
    }

    fn add_part(&mut self, part: ConversationPart) {
        if let Some(conversation) = part.conversation {
            let (usage, runs) = (part.usage.unwrap_or_default(), part.runs);
            self.saved =
                Saved { id: conversation.id, model: part.model, agent: part.agent, usage, runs };
            self.transcript = Transcript::default();
        }
        for entry in part.entries.into_iter().filter_map(|entry| entry.entry) {
            match entry {
                conversation_entry::Entry::User(message) => {
                    self.composer.remember(&message.text);
                    self.transcript.push(Entry::User(message));
                }
                conversation_entry::Entry::Text(text) => self.transcript.push(Entry::Answer(text)),
                conversation_entry::Entry::ToolCall(call) => self.apply(Event::ToolCall(call)),
                conversation_entry::Entry::ToolResult(result) => {
                    self.apply(Event::ToolResult(result))
                }
            }
        }
    }

    /// Starts what has been waiting for a session, a conversation or the end of a run.
    pub fn start_next(&mut self, daemon: &DaemonState) {
        if daemon.session.is_none() || self.run.is_some() || self.loading.is_some() {
            return;
        }
        if let Some(id) = self.to_load.take() {
            self.loading = daemon.request(async move |mut client| {
                let outcome = load(client.clone(), id).await;
                client.outbox.send(ChatMessage::Loaded(outcome)).await;
            });
            return;
        }
        let Some(draft) = self.queue.pop_front() else { return };
        let prompt = if draft.prompt_messages.is_some() { "" } else { &draft.text };
        if let Some(warning) = mention::unknown_server(prompt, &daemon.servers.servers) {
            daemon.report(&warning);
        }
        let request = RunRequest {
            prompt: prompt.to_owned(),
            attachments: mention::find(prompt, &daemon.servers.servers),
            prompt_messages_json: draft.prompt_messages.clone().unwrap_or_default(),
            model: self.chosen_model.clone().unwrap_or_default(),
            agent: self.chosen_agent.clone(),
            allow: self.allow.clone(),
            conversation: self.id().map(|id| run_request::Conversation::ConversationId(id.into())),
            known_runs: self.id().map(|_| self.saved.runs),
            ..RunRequest::default()
        };
        let attachments = request.attachments.clone();
        self.transcript.push(Entry::User(UserMessage { text: draft.text.clone(), attachments }));
        self.transcript.follow();
        let task = daemon.request(async move |mut client| {
            let outcome = run(client.clone(), request).await;
            client.outbox.send(ChatMessage::RunEnded(outcome)).await;
        });
        self.run = task.map(|task| Run { began: Instant::now(), draft: Some(draft), _task: task });
    }

    fn run_ended(&mut self, outcome: Result<()>, daemon: &DaemonState) -> Step {
        let Err(mut failure) = outcome else {
            self.transcript.abandon_calls();
            self.run = None;
            return Step::Stay;
        };
        if self.stop() {
            if failure.problem() == Failure::cut_off().problem() {
                failure = failure.hint("the run is not repeated; send a prompt to go on");
            }
            self.transcript.push(Entry::Failure(Box::new(failure.problem().clone())));
        } else if daemon.run_options.is_some() && self.model(daemon).is_none() {
            daemon.say("Choose a model first. Your prompt is kept.");
            return Step::open(choices::models(None));
        } else {
            daemon.report(&failure);
        }
        Step::Stay
    }

    /// Ends the run. What was not sent goes back to the composer. True if the run had begun.
    fn stop(&mut self) -> bool {
        while let Some(draft) = self.queue.pop_back() {
            self.composer.restore(&draft.text);
        }
        self.transcript.abandon_calls();
        let Some(run) = self.run.take() else { return false };
        let Some(draft) = run.draft else { return true };
        self.transcript.retract();
        self.composer.restore(&draft.text);
        false
    }

    pub fn cancel_run(&mut self) {
        if self.stop() {
            self.transcript.push(Entry::Note("Cancelled.".into()));
        }
    }

    pub fn clear(&mut self) {
        self.cancel_run();
        (self.transcript, self.saved, self.to_load, self.loading) = Default::default();
    }

    /// False when `model` names no known provider.
    fn use_model(&mut self, model: &str, daemon: &DaemonState) -> bool {
        let providers = daemon.run_options.iter().flat_map(|options| &options.providers);
        let names: Vec<_> = providers.map(|provider| provider.name.as_str()).collect();
        let is_known = |(provider, name): (&str, &str)| {
            !name.is_empty() && (names.is_empty() || names.contains(&provider))
        };
        if !model.split_once('/').is_some_and(is_known) {
            let hint = format!("write provider/model; the providers are {}", names.join(", "));
            daemon.report(&Failure::usage(format!("`{model}` names no model")).hint(hint));
            return false;
        }
        self.chosen_model = Some(model.to_owned());
        daemon.post(Message::DismissNotices);
        daemon.say(format!("The next run uses {model}."));
        true
    }

    /// An empty name means no agent.
    fn use_agent(&mut self, name: &str, daemon: &DaemonState) {
        let mut agents = daemon.run_options.iter().flat_map(|options| &options.agents);
        let agent = agents.find(|agent| agent.name == name);
        match agent.map(|agent| (&agent.problem, &agent.model)) {
            Some((Some(problem), _)) => return daemon.post(Message::Problem(problem.clone())),
            None if !name.is_empty() && daemon.run_options.is_some() => {
                let failure =
                    Failure::new(ProblemKind::NotFound, format!("there is no agent `{name}`"));
                return daemon.report(&failure.hint("/agent lists them"));
            }
            // The later choice wins.
            Some((_, model)) if !model.is_empty() => self.chosen_model = None,
            _ => {}
        }
        self.chosen_agent = Some(name.to_owned());
        daemon.say(match name {
            "" => "The next run uses no agent.".to_owned(),
            name => format!("The next run uses the agent {name}."),
        });
    }
}

async fn run(mut client: Client, request: RunRequest) -> Result<()> {
    let request = RunRequest { session: client.session(), ..request };
    let mut events = clients::runs(&client.link).run(request).await?.into_inner();
    loop {
        match events.message().await?.ok_or_else(Failure::cut_off)?.event {
            Some(Event::Finished(_)) => return Ok(()),
            Some(Event::Activity(activity)) => client.outbox.activity(activity).await,
            Some(event) => client.outbox.send(ChatMessage::Run(event)).await,
            None => {}
        }
    }
}

async fn load(mut client: Client, id: String) -> Result<()> {
    let request = ConversationRequest { session: client.session(), id };
    let mut parts = clients::runs(&client.link).load_conversation(request).await?.into_inner();
    while let Some(part) = parts.message().await? {
        client.outbox.send(ChatMessage::Loading(part)).await;
    }
    Ok(())
}

async fn save_default_model(mut client: Client, model: String) -> Result<Message> {
    let request = SetDefaultModelRequest {
        session: client.session(),
        model: model.clone(),
        ..Default::default()
    };
    let edit = SettingsClient::new(client.link).set_default_model(request).await?.into_inner();
    for warning in edit.warnings {
        client.outbox.send(Message::Problem(warning)).await;
    }
    Ok(Message::Say(format!("Saved {model} as the default in {}", words::path(&edit.file))))
}
