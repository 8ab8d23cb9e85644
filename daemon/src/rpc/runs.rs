//! The `Runs` service.

use std::sync::Arc;
use std::task::Poll;
use std::time::UNIX_EPOCH;

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::conversation_entry::Entry;
use clarvis_proto::v1::runs_server::{Runs, RunsServer};
use clarvis_proto::v1::{self, run_event, run_request};
use futures::{FutureExt, StreamExt, stream};
use prost::Message;
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::Reply;
use super::reply::{self, Channel, Events};
use super::{convert, settings};
use crate::error::{Error, Kind, Result};
use crate::provider::{self, Access, ProviderClient};
use crate::run::conversation::record::{
    self, Attachment, Record, TextSize, ToolCall, ToolResult, Usage,
};
use crate::run::conversation::{ConversationStore, Conversations, ModelChoice, Summary, replay};
use crate::run::{self, Ending, Event, Finished, WhichConversation};
use crate::session::Core;
use crate::settings::ProviderKind;
use crate::work::blocking;

/// A part of a conversation ends once it has this many bytes, well below what stock clients take.
const PART_SIZE: usize = 1 << 20;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = Service { core: core.clone(), conversations: Arc::default() };
    routes.add_service(RunsServer::new(service).max_decoding_message_size(MAX_GRPC_MESSAGE));
}

struct Service {
    core: Arc<Core>,
    conversations: Arc<Conversations>,
}

impl Service {
    async fn store(&self, session: Option<v1::SessionRef>) -> Result<ConversationStore> {
        Ok(ConversationStore::of(
            &self.core.home,
            &reply::session(&self.core, session).await?.caller(),
        ))
    }
}

impl Runs for Service {
    type RunStream = Events<v1::RunEvent>;
    type LoadConversationStream = Events<v1::ConversationPart>;

    /// The run advances as the stream is read, so a cancelled RPC drops it.
    fn run<'a>(self: Arc<Self>, request: Request<v1::RunRequest>) -> Reply<'a, Self::RunStream> {
        Box::pin(async move {
            let mut request = request.into_inner();
            let session = reply::session(&self.core, request.session.take()).await?;
            let (request, busy) = (run_request(request).await?, self.core.work.begin()?);
            let (frontend, mut activity) = Channel::new(&session);
            let (sender, mut events) = run::Events::channel();
            let conversations = self.conversations.clone();
            let mut running = Some(Box::pin(async move {
                let _busy = busy;
                session
                    .unless_ended(run::run(&session, &conversations, request, &frontend, &sender))
                    .await
            }));
            let mut outcome = None;
            let stream = stream::poll_fn(move |context| {
                if let Some(Poll::Ready(done)) = running.as_mut().map(|run| run.poll_unpin(context))
                {
                    (running, outcome) = (None, Some(done));
                    // A background login outlives the run, and keeps senders of both.
                    events.close();
                    activity.close();
                }
                // Events first, so that a call is announced before the question about it.
                let next = match events.poll_recv(context) {
                    Poll::Ready(Some(next)) => Ok(event(next)),
                    Poll::Pending if running.is_none() => return Poll::Pending,
                    _ => match std::task::ready!(activity.poll_next_unpin(context)) {
                        Some(next) => Ok(run_event::Event::Activity(next)),
                        None => match outcome.take() {
                            Some(done) => done.map(last_event).map_err(Status::from),
                            None => return Poll::Ready(None),
                        },
                    },
                };
                Poll::Ready(Some(next.map(|event| v1::RunEvent { event: Some(event) })))
            });
            Ok(Response::new(stream.boxed()))
        })
    }

    fn list_conversations<'a>(
        self: Arc<Self>,
        request: Request<v1::ListConversationsRequest>,
    ) -> Reply<'a, v1::ConversationList> {
        Box::pin(async move {
            let store = self.store(request.into_inner().session).await?;
            let conversations = blocking(move || store.list()).await?.into_iter().map(Into::into);
            Ok(Response::new(v1::ConversationList { conversations: conversations.collect() }))
        })
    }

    fn load_conversation<'a>(
        self: Arc<Self>,
        request: Request<v1::ConversationRequest>,
    ) -> Reply<'a, Self::LoadConversationStream> {
        Box::pin(async move {
            let v1::ConversationRequest { session, id } = request.into_inner();
            let store = self.store(session).await?;
            let parts = blocking(move || load(&store, given(id).as_deref())).await?;
            Ok(Response::new(stream::iter(parts).map(Ok).boxed()))
        })
    }

    fn read_result<'a>(
        self: Arc<Self>,
        request: Request<v1::ReadResultRequest>,
    ) -> Reply<'a, v1::ResultText> {
        Box::pin(async move {
            let v1::ReadResultRequest { session, conversation_id, call_id } = request.into_inner();
            let store = self.store(session).await?;
            let text = blocking(move || {
                store.whole_result(&store.find(Some(&conversation_id))?.id, &call_id)
            });
            Ok(Response::new(v1::ResultText { text: text.await? }))
        })
    }

    fn delete_conversation<'a>(
        self: Arc<Self>,
        request: Request<v1::ConversationRequest>,
    ) -> Reply<'a, v1::Conversation> {
        Box::pin(async move {
            let v1::ConversationRequest { session, id } = request.into_inner();
            let _busy = self.core.work.begin()?;
            Ok(Response::new(
                self.conversations.delete(self.store(session).await?, id).await?.into(),
            ))
        })
    }

    fn get_run_options<'a>(
        self: Arc<Self>,
        request: Request<v1::RunOptionsRequest>,
    ) -> Reply<'a, v1::RunOptions> {
        Box::pin(async move {
            let session = reply::session(&self.core, request.into_inner().session).await?;
            let (settings, caller) = (session.settings(), session.caller());
            let mut providers = Vec::new();
            for (name, kind) in Vec::from_iter(provider::names(&settings)) {
                let access = Access::find(name, &settings, &caller.env, &self.core.secrets).await;
                providers.push(v1::Provider {
                    name: name.to_owned(),
                    kind: kind.map_or("", kind_name).to_owned(),
                    configured: settings.providers.contains_key(name),
                    problem: access.err().map(Into::into),
                });
            }
            let agents = settings.agents.iter().map(|(name, agent)| match agent {
                Ok(agent) => v1::Agent {
                    name: name.clone(),
                    description: agent.description.clone(),
                    model: agent.model.clone().unwrap_or_default(),
                    scope: settings::scope(agent.scope).into(),
                    source: Some(agent.source.clone().into()),
                    problem: None,
                },
                Err(error) => {
                    let problem = Some(error.clone().into());
                    v1::Agent { name: name.clone(), problem, ..v1::Agent::default() }
                }
            });
            let default_model = settings.default_model.clone().unwrap_or_default();
            Ok(Response::new(v1::RunOptions { providers, default_model, agents: agents.collect() }))
        })
    }

    fn list_models<'a>(
        self: Arc<Self>,
        request: Request<v1::ListModelsRequest>,
    ) -> Reply<'a, v1::ModelList> {
        Box::pin(async move {
            let v1::ListModelsRequest { session, provider } = request.into_inner();
            let session = reply::session(&self.core, session).await?;
            let (settings, caller, core) = (session.settings(), session.caller(), &self.core);
            let client = ProviderClient::find(
                &provider,
                &settings,
                &caller.env,
                &core.secrets,
                &core.clients,
            );
            let models = client.await?.list_models().await?;
            Ok(Response::new(v1::ModelList { models }))
        })
    }
}

fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

fn kind_name(kind: ProviderKind) -> &'static str {
    match kind {
        ProviderKind::OpenAiCompatible => "openai-compatible",
        ProviderKind::OpenAi => "openai",
        ProviderKind::Anthropic => "anthropic",
        ProviderKind::Google => "google",
    }
}

async fn run_request(request: v1::RunRequest) -> Result<run::Request> {
    let messages = Some(request.prompt_messages_json).filter(|json| !json.is_empty());
    let attachments = request.attachments.into_iter();
    Ok(run::Request {
        prompt: request.prompt,
        attachments: attachments.map(|a| Attachment { server: a.server, uri: a.uri }).collect(),
        prompt_messages: match messages {
            Some(json) => Some(convert::object("the prompt messages", json).await?),
            None => None,
        },
        model: given(request.model),
        agent: request.agent,
        allow: request.allow,
        known_runs: request.known_runs,
        conversation: match request.conversation {
            Some(run_request::Conversation::ConversationId(id)) => WhichConversation::Named(id),
            Some(run_request::Conversation::Latest(true)) => WhichConversation::Latest,
            Some(run_request::Conversation::Latest(false)) | None => WhichConversation::New,
        },
    })
}

fn event(event: Event) -> run_event::Event {
    use run_event::Event as Sent;
    match event {
        Event::Started { conversation, model, agent, runs } => {
            Sent::Started(v1::RunStarted { conversation_id: conversation, model, agent, runs })
        }
        Event::Text(text) => Sent::Text(text),
        Event::Reasoning(text) => Sent::Reasoning(text),
        Event::Call(call) => Sent::ToolCall(call.into()),
        Event::Progress(number, params) => {
            let progress = Some(convert::progress(&params));
            Sent::ToolProgress(v1::ToolProgress { id: record::call_id(number), progress })
        }
        Event::Result(result, error) => Sent::ToolResult(tool_result(result, error)),
        Event::Notice(notice) => Sent::Notice(notice),
        Event::Usage(usage) => Sent::Usage(usage.into()),
    }
}

fn last_event(ending: Ending) -> run_event::Event {
    let Ending::Finished(Finished { usage, refusals }) = ending else {
        return run_event::Event::Outdated(true);
    };
    let refusals = refusals.into_iter().map(Into::into).collect();
    run_event::Event::Finished(v1::RunFinished { usage: Some(usage.into()), refusals })
}

/// A saved result has no `error`, and its problem is made from what the model was told.
fn tool_result(result: ToolResult, error: Option<Error>) -> v1::ToolResult {
    let kind = match result.status {
        record::Status::Done | record::Status::ToolError => None,
        record::Status::Denied => Some(Kind::Denied),
        record::Status::Failed => Some(Kind::Failed),
    };
    let whole = result.whole_size.unwrap_or_default();
    v1::ToolResult {
        total_lines: whole.lines,
        total_bytes: whole.bytes,
        id: record::call_id(result.number),
        is_error: result.status != record::Status::Done,
        problem: error.or(kind.map(|kind| kind.error(&*result.content.text))).map(Into::into),
        images: result.content.images.into_iter().map(|image| image.media_type).collect(),
        text: result.content.text,
        duration_ms: result.duration_ms,
    }
}

/// Blocks.
fn load(store: &ConversationStore, prefix: Option<&str>) -> Result<Vec<v1::ConversationPart>> {
    let summary = store.find(prefix)?;
    let (mut parts, mut size) = (vec![v1::ConversationPart::default()], 0);
    let mut add = |entry: Entry| {
        let entry = v1::ConversationEntry { entry: Some(entry) };
        if size >= PART_SIZE {
            parts.push(v1::ConversationPart::default());
            size = 0;
        }
        size += entry.encoded_len();
        parts.last_mut().expect("there is a first part").entries.push(entry);
    };
    let (mut choice, mut usage, mut runs) = (ModelChoice::default(), Usage::default(), 0);
    replay(&store.journal(&summary.id), |record| {
        choice.follow(&record);
        match record {
            Record::Prompt(prompt) => {
                let attached = prompt.attachments.into_iter();
                let attached =
                    attached.map(|(a, _)| v1::Attachment { server: a.server, uri: a.uri });
                let (text, attachments) = (prompt.content.text, attached.collect());
                add(Entry::User(v1::UserMessage { text, attachments }));
            }
            Record::Reply(reply) => {
                usage += reply.usage;
                let calls = reply.calls.into_iter().map(|call| Entry::ToolCall(call.into()));
                given(reply.text).map(Entry::Text).into_iter().chain(calls).for_each(&mut add);
            }
            Record::Result(mut result) => {
                if result.cut && result.whole_size.is_none() {
                    let whole = store.whole_result(&summary.id, &record::call_id(result.number));
                    result.whole_size = whole.ok().map(|text| TextSize::of(&text));
                }
                add(Entry::ToolResult(tool_result(result, None)));
            }
            Record::Run { .. } => runs += 1,
            Record::Loaded(_) | Record::Trim(_) | Record::Rejected {} => {}
        }
    })?;
    let first = &mut parts[0];
    (first.model, first.agent, first.runs) = (choice.model, choice.agent, runs);
    (first.conversation, first.usage) = (Some(summary.into()), Some(usage.into()));
    Ok(parts)
}

impl From<ToolCall> for v1::ToolCall {
    fn from(call: ToolCall) -> Self {
        let (server, tool) = call.target.unwrap_or((String::new(), call.name));
        let (id, arguments_json) = (record::call_id(call.number), call.arguments.into_bytes());
        Self { id, tool, server, arguments_json }
    }
}

impl From<Usage> for v1::Usage {
    fn from(Usage { input, output, cached }: Usage) -> Self {
        Self { input_tokens: input, output_tokens: output, cached_input_tokens: cached }
    }
}

impl From<Summary> for v1::Conversation {
    fn from(Summary { id, title, updated, size }: Summary) -> Self {
        let updated_unix = updated.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_secs() as i64);
        Self { id, title, updated_unix, size_bytes: size }
    }
}
