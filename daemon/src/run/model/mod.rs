//! One request to a model, and its streamed answer.

mod answer;
mod failure;
mod frames;
mod messages;
mod ollama;
mod options;
mod responses;
pub mod schema;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatMessage, ChatRequest, ChatStreamEvent, Tool};
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};

pub use self::answer::Answer;
pub use self::failure::{Failure, Remedy};
use self::frames::FrameReader;
use self::ollama::Ollama;
use super::conversation::{Conversation, History};
use super::{Event, Events};
use crate::error::{Kind, Result};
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
        let mut options = options::of(self, &conversation.id).with_raw_frame_sink_arc(frames);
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
                    return Ok(Answer::new(self, end, extras, conversation));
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
}
