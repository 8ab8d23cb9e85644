//! Chats with Ollama through its own API.
//!
//! Its OpenAI-compatible endpoint has a small context that cannot be changed, and silently drops
//! the start of a prompt that does not fit. `/api/chat` takes the size of the context, and can be
//! told to refuse such a prompt. genai's adapter for it sends neither option.

mod wire;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use genai::chat::{self, ChatRequest};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use self::wire::{Received, write_body};
use super::{AnswerStream, Failure, MAX_ANSWER, Remedy, SILENCE_TIMEOUT};
use crate::error::Result;
use crate::provider::{Access, ProviderClient, RequestError};
use crate::run::{Event, Events};
use crate::settings::ProviderKind;
use crate::work::blocking;

const USUAL_PORT: u16 = 11434;
const INFO_TIMEOUT: Duration = Duration::from_secs(20);

/// The smallest context that Ollama gives a model by itself.
const DEFAULT_CONTEXT: usize = 4096;
/// The room that a context must leave for the answer. One that is enlarged leaves twice as much.
const ANSWER_TOKENS: usize = 2048;

pub struct Ollama {
    client: ProviderClient,
    model: String,
    /// The model's own limit, or `max_context_tokens` if that is lower.
    max_context: Option<usize>,
    /// The size of the context in the last request.
    context: usize,
    /// Set when Ollama has refused a prompt that seemed to fit.
    min_context: usize,
}

/// Whether the settings suggest that a provider is Ollama, which also imitates the APIs of OpenAI
/// and Anthropic.
pub fn is_likely(access: &Access) -> bool {
    access.kind != ProviderKind::Google
        && (access.name == "ollama"
            || access.url.port() == Some(USUAL_PORT)
            || access.max_context_tokens.is_some())
}

/// Whether a prompt may be too long for Ollama's default context. No text has more tokens than
/// bytes.
pub fn may_overflow(text_bytes: usize, tools: &[chat::Tool]) -> bool {
    let mut total = text_bytes;
    total > DEFAULT_CONTEXT
        || tools.iter().any(|tool| {
            total += json!(tool).to_string().len();
            total > DEFAULT_CONTEXT
        })
}

fn api_request(client: &ProviderClient, method: Method, name: &str) -> RequestBuilder {
    let mut url = client.access.url.clone();
    let root = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
    url.set_path(&format!("{root}/api/{name}"));
    client.request(method, url)
}

/// The models that are in memory. `None` when the server does not answer as Ollama does.
async fn loaded_models(client: &ProviderClient) -> Option<Vec<Value>> {
    let request = api_request(client, Method::GET, "ps");
    let mut answer: Value = client.json(request, INFO_TIMEOUT).await.ok()?;
    serde_json::from_value(answer.get_mut("models")?.take()).ok()
}

fn count(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

impl Ollama {
    /// `None` when the server does not have Ollama's own API.
    pub async fn detect(client: &ProviderClient, model: &str) -> Option<Self> {
        loaded_models(client).await?;
        // If the model is unknown, the chat request will say so.
        let request = api_request(client, Method::POST, "show").json(&json!({"model": model}));
        let shown: Value = client.json(request, INFO_TIMEOUT).await.unwrap_or_default();
        let info = &shown["model_info"];
        let architecture = info["general.architecture"].as_str().unwrap_or_default();
        let own_limit = count(&info[format!("{architecture}.context_length")]);
        let max_context = own_limit.into_iter().chain(client.access.max_context_tokens).min();
        let (client, model) = (client.clone(), model.to_owned());
        Some(Self { client, model, max_context, context: 0, min_context: 0 })
    }

    /// The size of the context that the model is loaded with, if it is loaded.
    async fn loaded_context(&self) -> Option<usize> {
        let names = [self.model.clone(), format!("{}:latest", self.model)];
        let is_ours = |model: &&Value| {
            let loaded = model["name"].as_str().unwrap_or_default();
            names.iter().any(|name| name.eq_ignore_ascii_case(loaded))
        };
        count(&loaded_models(&self.client).await?.iter().find(is_ours)?["context_length"])
    }

    /// The `num_ctx` to ask for. Another size makes Ollama load the model again, so the present one
    /// stays while it is enough. `None` leaves the choice to the user's own Ollama settings.
    async fn choose_context(&mut self, prompt_tokens: usize, events: &Events) -> Option<usize> {
        let loaded = self.loaded_context().await;
        let present = loaded.unwrap_or(DEFAULT_CONTEXT);
        let is_enough = present >= self.min_context.max(prompt_tokens + ANSWER_TOKENS);
        let enlarged = (prompt_tokens + 2 * ANSWER_TOKENS).next_power_of_two();
        let wanted = if is_enough { present } else { enlarged.max(self.min_context) };
        self.context = wanted.min(self.max_context.unwrap_or(usize::MAX));
        if self.context > present {
            let notice = format!("asking Ollama for a context of {} tokens", self.context);
            events.send(Event::Notice(notice)).await;
        }
        let is_default = loaded.is_none() && is_enough;
        (!is_default || self.client.access.max_context_tokens.is_some()).then_some(self.context)
    }

    /// A prompt that was too long is sent again with twice the context, while the model allows it.
    fn enlarge_after(&mut self, failure: Failure) -> Failure {
        if failure.remedy != Remedy::Trim {
            return failure;
        }
        if self.max_context.is_some_and(|max| self.context < max) {
            self.min_context = 2 * self.context;
            return Failure { remedy: Remedy::Resend, ..failure };
        }
        let context = self.context;
        let mut error =
            failure.error.context(format_args!("the prompt does not fit in {context} tokens"));
        if self.client.access.max_context_tokens == Some(context) {
            error = error.hint("shorten the prompt, or raise the provider's `max_context_tokens`");
        }
        Failure::new(error, Remedy::Trim)
    }

    pub async fn send(
        &mut self,
        request: ChatRequest,
        events: &Events,
    ) -> Result<AnswerStream, Failure> {
        let (access, model) = (self.client.access.clone(), self.model.clone());
        let (mut body, prompt_tokens) = blocking(move || Ok(write_body(&model, request))).await?;
        if let Some(context) = self.choose_context(prompt_tokens, events).await {
            body["options"] = json!({"num_ctx": context});
        }
        let request = api_request(&self.client, Method::POST, "chat");
        let request = blocking(move || Ok(request.json(&body))).await?;
        let response = match timeout(SILENCE_TIMEOUT, ProviderClient::send(request)).await {
            Ok(Ok(response)) => response,
            Ok(Err(RequestError::Refused { status, body, headers })) => {
                let failure = Failure::refusal(&access, Some(status), &body, &headers);
                return Err(self.enlarge_after(failure));
            }
            Ok(Err(RequestError::Transport(error))) => {
                return Err(Failure::transport(&access, &error));
            }
            Err(_) => return Err(Failure::silent(&access)),
        };
        let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_ANSWER));
        let (mut received, mut size) = (Received::default(), 0);
        let chunks = tokio_stream::StreamExt::timeout(lines, SILENCE_TIMEOUT).map(move |line| {
            let line = line.map_err(|_| Failure::silent(&access))?;
            let line = line.map_err(|_| Failure::cut_off(&access))?;
            size += line.len();
            if size > MAX_ANSWER {
                return Err(Failure::too_long());
            }
            Ok(stream::iter(received.read(&access, &line)?).map(Ok))
        });
        Ok(chunks.try_flatten().boxed())
    }
}
