//! One request to a model, through genai.

mod failure;
mod messages;
pub mod provider;
pub mod schema;

use std::time::Duration;

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStream, ChatStreamEvent,
    ContentPart, ReasoningEffort, StopReason, StreamEnd, Tool,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};
use serde_json::json;

pub use self::failure::{Failure, Remedy};
use self::provider::Access;
use super::conversation::record::{Reply, Thought, ToolCall, Usage};
use super::conversation::{Conversation, History};
use super::{Event, Events};
use crate::error::{Kind, Result};
use crate::json::Json;
use crate::net;
use crate::secret::ExposeSecret;
use crate::session::Session;
use crate::settings::ProviderKind;
use crate::settings::Settings;
use crate::work::blocking;

/// How long a provider may say nothing. A local model can take minutes to load and to read.
const SILENCE: Duration = Duration::from_secs(600);
const LIST_TIMEOUT: Duration = Duration::from_secs(20);

/// Bounds one answer. Every event counts for something, so an endless stream meets it too.
const MAX_ANSWER: usize = 64 << 20;
const EVENT_COST: usize = 16;

/// A request of more bytes than this is encoded off the daemon's thread.
const LARGE_REQUEST: usize = 256 << 10;

/// What a request can do without, once a provider has refused it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    Images,
    Thoughts,
}

pub struct Model {
    /// `provider/model`.
    pub name: String,
    access: Access,
    client: genai::Client,
    omissions: Vec<Omission>,
}

/// A whole reply, and why it ended.
pub struct Answer {
    pub reply: Reply,
    pub stop: Option<StopReason>,
}

impl Model {
    /// Sends nothing yet.
    pub async fn find(session: &Session, settings: &Settings, name: &str) -> Result<Self> {
        let parts = name.split_once('/').filter(|(_, model)| !model.is_empty());
        let (provider, _) = parts.ok_or_else(|| {
            let word = name.trim_end_matches('/');
            let hint = match provider::names(settings).any(|(known, _)| known == word) {
                true => format!("add the model, as in `{word}/MODEL`"),
                false => format!("write it as PROVIDER/MODEL, such as `ollama/{word}`"),
            };
            Kind::InvalidArgument
                .error(format!("`{name}` does not name a provider and a model"))
                .hint(hint)
        })?;
        Self::at(session, settings, provider, name).await
    }

    async fn at(
        session: &Session,
        settings: &Settings,
        provider: &str,
        name: &str,
    ) -> Result<Self> {
        let (core, caller) = (session.core(), session.caller());
        let access = Access::find(provider, settings, &caller.env, &core.secrets).await?;
        let http = core.clients.get(&net::NetworkSettings::of(&caller.env)).await?;
        let client = genai::Client::builder().with_reqwest(http).build();
        let client = client.map_err(|error| Failure::of(&access, &error).error)?;
        Ok(Self { name: name.to_owned(), access, client, omissions: Vec::new() })
    }

    /// The models of a provider, each as `provider/model`.
    pub async fn list(
        session: &Session,
        settings: &Settings,
        provider: &str,
    ) -> Result<Vec<String>> {
        let this = Self::at(session, settings, provider, "").await?;
        let auth = if this.access.key.is_some() { this.auth() } else { AuthData::None };
        let listed = this.client.all_model_names(this.adapter(), (this.endpoint(), auth));
        let listed = tokio::time::timeout(LIST_TIMEOUT, listed).await.map_err(|_| {
            Kind::TimedOut.error(format!("provider `{provider}` did not list its models in time"))
        })?;
        let mut names = listed.map_err(|error| Failure::of(&this.access, &error).error)?;
        names.sort();
        Ok(names.iter().map(|name| format!("{provider}/{name}")).collect())
    }

    pub fn kind(&self) -> ProviderKind {
        self.access.kind
    }

    fn omits(&self, omission: Omission) -> bool {
        self.omissions.contains(&omission)
    }

    /// Leaves this out from now on. False if it already was.
    pub fn omit(&mut self, omission: Omission) -> bool {
        let new = !self.omits(omission);
        self.omissions.extend(new.then_some(omission));
        new
    }

    fn model_part(&self) -> &str {
        self.name.split_once('/').map_or("", |(_, model)| model)
    }

    fn adapter(&self) -> AdapterKind {
        match self.kind() {
            ProviderKind::OpenAiCompatible => AdapterKind::OpenAI,
            ProviderKind::OpenAi => AdapterKind::OpenAIResp,
            ProviderKind::Anthropic => AdapterKind::Anthropic,
            ProviderKind::Google => AdapterKind::Gemini,
        }
    }

    fn endpoint(&self) -> Endpoint {
        Endpoint::from_owned(self.access.url.to_string())
    }

    /// Always explicit: left to itself, genai would read a key from the daemon's environment.
    fn auth(&self) -> AuthData {
        match (&self.access.key, self.kind()) {
            (Some(key), _) => AuthData::from_single(key.expose_secret()),
            // The only way to have genai send no `Authorization` header.
            (None, ProviderKind::OpenAiCompatible) => {
                let mut url = self.access.url.clone();
                url.set_path(&format!("{}chat/completions", url.path()));
                AuthData::RequestOverride { url: url.into(), headers: Headers::default() }
            }
            (None, _) => AuthData::from_single(""),
        }
    }

    fn options(&self, conversation: &str) -> ChatOptions {
        let options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_tool_calls(true)
            .with_stream_header_timeout(SILENCE)
            .with_stream_read_timeout(SILENCE);
        // Unless it is given an effort, genai takes one from the end of a name such as `qwen-max`,
        // and drops that end. OpenAI's formats have no budget, so this one is never sent.
        let verbatim = ReasoningEffort::Budget(0);
        let model = self.model_part();
        match self.kind() {
            ProviderKind::OpenAiCompatible => {
                options.with_capture_reasoning_content(true).with_reasoning_effort(verbatim)
            }
            ProviderKind::OpenAi => {
                // Capturing asks for the encrypted reasoning, which older models refuse, and for
                // summaries, which need a verified organisation.
                let reasons = !["gpt-3", "gpt-4", "chat"].iter().any(|old| model.contains(old));
                options
                    .with_capture_reasoning_content(reasons)
                    .with_extra_body(json!({"reasoning": null}))
                    .with_reasoning_effort(verbatim)
                    .with_prompt_cache_key(conversation)
            }
            ProviderKind::Anthropic if model.starts_with("claude") => {
                options.with_capture_reasoning_content(true)
            }
            ProviderKind::Anthropic => options
                .with_capture_reasoning_content(true)
                .with_extra_body(json!({"model": model})),
            // Signatures are captured anyway, and asking for thoughts fails on some models.
            ProviderKind::Google => options,
        }
    }

    fn request(&self, system: &str, mut tools: Vec<Tool>, history: &History) -> ChatRequest {
        let mut request = ChatRequest::new(messages::write(self, history));
        if self.kind() == ProviderKind::OpenAi {
            // Otherwise the Responses API makes every optional argument required.
            tools.iter_mut().for_each(|tool| tool.strict = Some(false));
        }
        request.tools = (!tools.is_empty()).then_some(tools);
        if self.kind() == ProviderKind::Anthropic {
            // With this mark, a new conversation finds the tools and the system prompt cached.
            let system = ChatMessage::system(system).with_options(CacheControl::Ephemeral);
            request.messages.insert(0, system);
        } else {
            request.system = Some(system.to_owned());
        }
        request
    }

    async fn send(
        &self,
        request: ChatRequest,
        conversation: &Conversation,
    ) -> Result<ChatStream, Failure> {
        // genai drops what stands before the first `::`, so the name itself may hold one.
        let model = ModelIden::new(self.adapter(), format!("::{}", self.model_part()));
        let target = ServiceTarget { endpoint: self.endpoint(), auth: self.auth(), model };
        let (client, options) = (self.client.clone(), self.options(&conversation.id));
        // This only encodes the request, which leaves when the stream is first polled.
        let encoding =
            async move { client.exec_chat_stream(target, request, Some(&options)).await };
        let encoded = if conversation.history.size() > LARGE_REQUEST {
            let encoded = blocking(|| Ok(futures::executor::block_on(encoding))).await;
            encoded.map_err(|error| Failure::new(error, Remedy::None))?
        } else {
            encoding.await
        };
        encoded.map(|response| response.stream).map_err(|error| Failure::of(&self.access, &error))
    }

    /// Streams one answer to `events`. Its text gathers in `conversation.unfinished`, so that it is
    /// saved even if this future is dropped, which closes the connection.
    pub async fn ask(
        &self,
        system: &str,
        tools: Vec<Tool>,
        conversation: &mut Conversation,
        events: &Events,
    ) -> Result<Answer, Failure> {
        let request = self.request(system, tools, &conversation.history);
        let mut stream = self.send(request, conversation).await?;
        let mut size = 0;
        while let Some(event) = stream.next().await {
            match event.map_err(|error| Failure::of(&self.access, &error))? {
                ChatStreamEvent::Chunk(chunk) => {
                    size += chunk.content.len();
                    conversation.unfinished += &chunk.content;
                    events.send(Event::Text(chunk.content)).await;
                }
                ChatStreamEvent::ReasoningChunk(chunk) => {
                    size += chunk.content.len();
                    events.send(Event::Reasoning(chunk.content)).await;
                }
                // Each of these holds all of the call's arguments so far.
                ChatStreamEvent::ToolCallChunk(chunk) => {
                    size = size.max(chunk.tool_call.fn_arguments.as_str().map_or(0, str::len));
                }
                // Only Chat Completions has a sure end marker. In the other formats, genai also
                // reports an end when the connection merely closes.
                ChatStreamEvent::End(end)
                    if end.captured_stop_reason.is_some()
                        || self.kind() == ProviderKind::OpenAiCompatible =>
                {
                    return Ok(self.answer(end, conversation));
                }
                _ => {}
            }
            size += EVENT_COST;
            if size > MAX_ANSWER {
                let message = format!("the answer passed the limit of {} MiB", MAX_ANSWER >> 20);
                return Err(Failure::new(Kind::LimitExceeded.error(message), Remedy::None));
            }
        }
        Err(Failure::cut_off(&self.access))
    }

    fn answer(&self, end: StreamEnd, conversation: &Conversation) -> Answer {
        let (mut thoughts, mut calls) = (Vec::new(), Vec::<chat::ToolCall>::new());
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::ThoughtSignature(text) => thoughts.push(Thought::Signature(text)),
                ContentPart::ReasoningContent(text) => thoughts.push(Thought::Reasoning(text)),
                ContentPart::Custom(custom) => thoughts.push(Thought::Block(custom.data)),
                ContentPart::ToolCall(call) => {
                    // When a server numbers its calls from 1, genai fills the gap with a copy of
                    // the first piece. That must not run as a second call.
                    calls.pop_if(|last| {
                        self.kind() == ProviderKind::OpenAiCompatible
                            && (&last.call_id, &last.fn_name) == (&call.call_id, &call.fn_name)
                            && (last.fn_arguments.is_string()
                                || last.fn_arguments == call.fn_arguments)
                    });
                    calls.push(call);
                }
                _ => {}
            }
        }
        // Compatible servers want plain reasoning back, and only where it led to calls.
        if self.kind() == ProviderKind::OpenAiCompatible && !calls.is_empty() {
            thoughts.extend(end.captured_reasoning_content.map(Thought::Reasoning));
        }
        let calls =
            calls.into_iter().zip(conversation.history.calls + 1..).map(|(call, number)| {
                let absent = call.fn_arguments.is_null() || call.fn_arguments == "";
                ToolCall {
                    number,
                    provider_id: call.call_id,
                    name: call.fn_name,
                    target: None,
                    arguments: if absent {
                        Json::EMPTY_OBJECT
                    } else {
                        Json::of(&call.fn_arguments)
                    },
                    signatures: call
                        .thought_signatures
                        .filter(|_| self.kind() == ProviderKind::Google),
                }
            });
        let usage = end.captured_usage.unwrap_or_default();
        let count = |tokens: Option<i32>| tokens.and_then(|n| n.try_into().ok()).unwrap_or(0);
        let usage = Usage {
            input: count(usage.prompt_tokens),
            output: count(usage.completion_tokens),
            cached: count(usage.prompt_tokens_details.and_then(|details| details.cached_tokens)),
        };
        let (model, text) = (self.name.clone(), conversation.unfinished.clone());
        let reply = Reply { model, text, thoughts, calls: calls.collect(), usage };
        Answer { reply, stop: end.captured_stop_reason }
    }
}
