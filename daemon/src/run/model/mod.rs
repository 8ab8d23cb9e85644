//! One request to a model, and its streamed answer.

mod failure;
mod frames;
mod messages;
mod ollama;
mod responses;
pub mod schema;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use genai::adapter::AdapterKind;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart,
    ReasoningEffort, StopReason, StreamEnd, Tool,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};
use serde_json::json;

pub use self::failure::{Failure, Remedy};
use self::frames::{Extras, FrameReader};
use self::ollama::Ollama;
use super::conversation::record::{Reply, Thought, ToolCall, Usage};
use super::conversation::{Conversation, History};
use super::{Event, Events};
use crate::error::{Kind, Result};
use crate::json::Json;
use crate::provider::{Access, ProviderClient, split_model_name};
use crate::secret::ExposeSecret;
use crate::session::Session;
use crate::settings::{ProviderKind, Settings};
use crate::work::blocking;

/// How long a provider may say nothing. A local model can take minutes to load and to read.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);

/// Bounds one answer. Every event counts for something, so an endless stream meets it too.
const MAX_ANSWER: usize = 64 << 20;
const EVENT_COST: usize = 16;

/// A request of more bytes than this is encoded off the daemon's thread.
const LARGE_REQUEST: usize = 256 << 10;

/// `max` is not among them, since real names end in `-max`.
const OPENAI_EFFORTS: [&str; 6] = ["none", "minimal", "low", "medium", "high", "xhigh"];

type AnswerStream = BoxStream<'static, Result<ChatStreamEvent, Failure>>;

/// A change to the run's requests, made once a provider has refused one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Adjustment {
    NoImages,
    NoThoughts,
    NoCacheMark,
    /// Every reply goes back with `reasoning_content`, even an empty one.
    AllReasoning,
}

/// Which API a chat goes through.
enum ChatApi {
    /// That of the provider's kind. The server has not been asked whether it is Ollama.
    Unchecked,
    /// That of the provider's kind.
    Standard,
    Ollama(Ollama),
}

pub struct Model {
    /// `provider/model`.
    pub name: String,
    provider: ProviderClient,
    client: genai::Client,
    api: ChatApi,
    adjustments: Vec<Adjustment>,
}

/// A whole reply, and why it ended.
pub struct Answer {
    pub reply: Reply,
    pub stop: Option<StopReason>,
}

/// The name and the effort in one of OpenAI's own names, such as `gpt-5-high`.
fn split_openai_effort(model: &str) -> Option<(&str, &str)> {
    let is_o_series = matches!(model.as_bytes(), [b'o', b'0'..=b'9', ..]);
    let parts = model.rsplit_once('-').filter(|(_, effort)| OPENAI_EFFORTS.contains(effort));
    parts.filter(|_| model.starts_with("gpt-") || is_o_series)
}

impl Model {
    /// Sends nothing yet.
    pub async fn find(session: &Session, settings: &Settings, name: &str) -> Result<Self> {
        let (core, caller) = (session.core(), session.caller());
        let (provider, _) = split_model_name(name, settings)?;
        let provider =
            ProviderClient::find(provider, settings, &caller.env, &core.secrets, &core.clients);
        let provider = provider.await?;
        let client = genai::Client::builder().with_reqwest(provider.http.clone()).build();
        let client = client.map_err(|error| Failure::of(&provider.access, &error).error)?;
        let is_deepseek = provider.access.url.host_str() == Some("api.deepseek.com");
        let adjustments = Vec::from_iter(is_deepseek.then_some(Adjustment::AllReasoning));
        Ok(Self { name: name.to_owned(), provider, client, api: ChatApi::Unchecked, adjustments })
    }

    fn access(&self) -> &Access {
        &self.provider.access
    }

    /// Decides the shape of messages. Ollama's own are like those of Chat Completions.
    pub fn kind(&self) -> ProviderKind {
        match self.api {
            ChatApi::Ollama(_) => ProviderKind::OpenAiCompatible,
            _ => self.access().kind,
        }
    }

    fn has(&self, adjustment: Adjustment) -> bool {
        self.adjustments.contains(&adjustment)
    }

    /// Makes this change from now on. False if it was already made.
    pub fn adjust(&mut self, adjustment: Adjustment) -> bool {
        let is_new = !self.has(adjustment);
        self.adjustments.extend(is_new.then_some(adjustment));
        is_new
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

    /// Always explicit: left to itself, genai would read a key from the daemon's environment.
    fn auth(&self) -> AuthData {
        match (&self.access().key, self.kind()) {
            (Some(key), _) => AuthData::from_single(key.expose_secret()),
            // The only way to have genai send no `Authorization` header.
            (None, ProviderKind::OpenAiCompatible) => AuthData::RequestOverride {
                url: self.provider.url("chat/completions").into(),
                headers: Headers::default(),
            },
            (None, _) => AuthData::from_single(""),
        }
    }

    fn options(&self, conversation: &str) -> ChatOptions {
        let options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_tool_calls(true)
            .with_stream_header_timeout(SILENCE_TIMEOUT)
            .with_stream_read_timeout(SILENCE_TIMEOUT);
        // Unless it is given an effort, genai takes one from the end of a name such as `qwen-max`,
        // and drops that end. OpenAI's formats have no budget, so this one is never sent.
        let verbatim = ReasoningEffort::Budget(0);
        let model = self.model_part();
        match self.kind() {
            ProviderKind::OpenAiCompatible => {
                // Without a cache control, genai turns caching off for names such as `gpt-5.6`.
                // This one adds nothing to the request.
                let options = options
                    .with_capture_reasoning_content(true)
                    .with_reasoning_effort(verbatim)
                    .with_cache_control(CacheControl::Ephemeral5m);
                // Behind OpenRouter, Claude caches a prompt only when the request says so.
                let is_claude = model.trim_start_matches('~').starts_with("anthropic/claude");
                if is_claude && !self.has(Adjustment::NoCacheMark) {
                    options.with_extra_body(json!({"cache_control": {"type": "ephemeral"}}))
                } else {
                    options
                }
            }
            ProviderKind::OpenAi => {
                // Capturing asks for the encrypted reasoning, which older models refuse, and for
                // summaries, which need a verified organisation.
                let reasons = !["gpt-3", "gpt-4", "chat"].iter().any(|old| model.contains(old));
                let body = match split_openai_effort(model) {
                    Some((model, effort)) => {
                        json!({"model": model, "reasoning": {"effort": effort}})
                    }
                    None => json!({"reasoning": null}),
                };
                options
                    .with_capture_reasoning_content(reasons)
                    .with_extra_body(body)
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

    async fn send_through_genai(
        &self,
        mut request: ChatRequest,
        conversation: &Conversation,
        frames: Arc<FrameReader>,
    ) -> Result<AnswerStream, Failure> {
        // genai drops what stands before the first `::`, so the name itself may hold one.
        let model = ModelIden::new(self.adapter(), format!("::{}", self.model_part()));
        let endpoint = Endpoint::from_owned(self.access().url.to_string());
        let target = ServiceTarget { endpoint, auth: self.auth(), model };
        let (client, access) = (self.client.clone(), self.provider.access.clone());
        let mut options = self.options(&conversation.id).with_raw_frame_sink_arc(frames);
        let is_responses = self.kind() == ProviderKind::OpenAi;
        // This only encodes the request, which leaves when the stream is first polled.
        let encoding = async move {
            if is_responses {
                options.extra_body.get_or_insert_default()["input"] =
                    responses::input(std::mem::take(&mut request.messages));
            }
            client.exec_chat_stream(target, request, Some(&options)).await
        };
        let encoded = if conversation.history.size() > LARGE_REQUEST {
            blocking(|| Ok(futures::executor::block_on(encoding))).await?
        } else {
            encoding.await
        };
        let stream = encoded.map_err(|error| Failure::of(&access, &error))?.stream;
        Ok(stream.map_err(move |error| Failure::of(&access, &error)).boxed())
    }

    /// Changes to Ollama's own API if the server has it, and says whether it does.
    async fn check_for_ollama(&mut self) -> bool {
        let ollama = Ollama::detect(&self.provider, self.model_part()).await;
        self.api = ollama.map_or(ChatApi::Standard, ChatApi::Ollama);
        matches!(self.api, ChatApi::Ollama(_))
    }

    /// Streams one answer to `events`. Its text gathers in `conversation.unfinished`, so that it is
    /// saved even if this future is dropped, which closes the connection.
    pub async fn ask(
        &mut self,
        system: &str,
        tools: Vec<Tool>,
        conversation: &mut Conversation,
        events: &Events,
    ) -> Result<Answer, Failure> {
        if matches!(self.api, ChatApi::Unchecked) && ollama::is_likely(self.access()) {
            self.check_for_ollama().await;
        }
        let mut may_be_cut = !matches!(self.api, ChatApi::Ollama(_))
            && ollama::may_overflow(system.len() + conversation.history.size(), &tools);
        let request = self.request(system, tools, &conversation.history);
        let frames = Arc::new(FrameReader::default());
        let mut stream = match &mut self.api {
            ChatApi::Ollama(ollama) => ollama.send(request, events).await?,
            _ => self.send_through_genai(request, conversation, frames.clone()).await?,
        };
        let mut size = 0;
        while let Some(event) = stream.next().await {
            let (block_reason, is_ollama) = {
                let mut extras = frames.0.lock();
                (extras.block_reason.take(), extras.is_ollama)
            };
            if let Some(reason) = block_reason {
                let (name, reason) = (&self.access().name, self.access().quote(&reason));
                let error =
                    Kind::Failed.error(format!("provider `{name}` blocked the prompt: {reason}"));
                return Err(Failure::new(error, Remedy::DropPrompt));
            }
            // Ollama names itself in the first event, before any of the answer has been shown.
            if is_ollama && std::mem::take(&mut may_be_cut) {
                let warning = format!(
                    "provider `{}` is Ollama's OpenAI-compatible endpoint, which drops the start \
                     of a prompt that is longer than its context",
                    self.access().name
                );
                if matches!(self.api, ChatApi::Unchecked) && self.check_for_ollama().await {
                    return Err(Failure::new(Kind::Failed.error(warning), Remedy::Resend));
                }
                events.send(Event::Notice(warning)).await;
            }
            match event? {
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
                    let extras = std::mem::take(&mut *frames.0.lock());
                    return Ok(self.answer(end, extras, conversation));
                }
                _ => {}
            }
            size += EVENT_COST;
            if size > MAX_ANSWER {
                return Err(Failure::too_long());
            }
        }
        Err(Failure::cut_off(self.access()))
    }

    fn answer(&self, end: StreamEnd, extras: Extras, conversation: &Conversation) -> Answer {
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
        // The details hold the plain reasoning too.
        if self.kind() == ProviderKind::OpenAiCompatible && extras.reasoning_details.is_empty() {
            thoughts.extend(end.captured_reasoning_content.map(Thought::Reasoning));
        }
        thoughts.extend(extras.reasoning_details.into_iter().map(Thought::Block));
        if extras.messages.iter().any(|message| message["phase"].is_string()) {
            thoughts.extend(extras.messages.into_iter().map(Thought::Block));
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
        let stop = if !extras.refusal.is_empty() {
            let refusal = self.access().quote(&extras.refusal);
            Some(StopReason::ContentFilter(format!("the model refused: {refusal}")))
        } else if extras.was_filtered {
            Some(StopReason::ContentFilter("content_filter".into()))
        } else {
            end.captured_stop_reason
        };
        Answer { reply, stop }
    }
}
