//! Reads from a provider's raw events what genai passes over.

use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::MAX_ANSWER;

/// Only an event with one of these is parsed a second time.
const MARKERS: [&str; 7] = [
    "\"reasoning_details\"",
    "\"refusal\"",
    "\"response.output_item.done\"",
    "\"blockReason\"",
    "\"content_filter\"",
    "\"response.refusal.done\"",
    "\"fp_ollama\"",
];

#[derive(Default)]
pub struct Extras {
    /// OpenRouter's reasoning blocks, which must be sent back as they were.
    pub reasoning_details: Vec<Value>,
    /// OpenAI's messages, each with its `phase` and `text`.
    pub messages: Vec<Value>,
    /// The model's words for not answering.
    pub refusal: String,
    /// Why Google blocked the prompt.
    pub block_reason: Option<String>,
    /// OpenAI's content filter ended the answer.
    pub was_filtered: bool,
    /// The server is Ollama's OpenAI-compatible endpoint.
    pub is_ollama: bool,
    bytes: usize,
}

#[derive(Default)]
pub struct FrameReader(pub Mutex<Extras>);

impl ChatFrameSink for FrameReader {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        if MARKERS.iter().any(|marker| frame.data.contains(marker)) {
            let mut extras = self.0.lock();
            extras.bytes += frame.data.len();
            if extras.bytes <= MAX_ANSWER {
                extras.read(&frame.json().unwrap_or_default());
            }
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Extras {
    fn read(&mut self, event: &Value) {
        let (delta, item) = (&event["choices"][0]["delta"], &event["item"]);
        list(&delta["reasoning_details"]).iter().for_each(|detail| self.add_detail(detail));
        self.refusal.push_str(delta["refusal"].as_str().unwrap_or_default());
        if event["type"] == "response.refusal.done" {
            self.refusal = event["refusal"].as_str().unwrap_or_default().to_owned();
        }
        if event["type"] == "response.output_item.done" && item["type"] == "message" {
            let joined = |member: &str| -> String {
                list(&item["content"]).iter().filter_map(|part| part[member].as_str()).collect()
            };
            let (text, refusal) = (joined("text"), joined("refusal"));
            if !refusal.is_empty() {
                self.refusal = refusal;
            }
            if !text.is_empty() {
                self.messages
                    .push(json!({"type": "message", "phase": item["phase"], "text": text}));
            }
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            self.block_reason = Some(reason.to_owned());
        }
        self.was_filtered |= event["response"]["incomplete_details"]["reason"] == "content_filter";
        self.is_ollama |= event["system_fingerprint"] == "fp_ollama";
    }

    /// A block's text arrives in pieces, and its signature in the last of them.
    fn add_detail(&mut self, piece: &Value) {
        let Some(members) = piece.as_object() else { return };
        let continues = |last: &&mut Value| {
            ["type", "index"].iter().all(|member| last[member] == piece[member])
                && last["type"] != "reasoning.encrypted"
                && last["signature"].as_str().is_none_or(str::is_empty)
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            return self.reasoning_details.push(piece.clone());
        };
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            match (&**name, &mut last[name], value) {
                ("text" | "summary", Value::String(text), Value::String(more)) => {
                    text.push_str(more)
                }
                (_, member, _) => *member = value.clone(),
            }
        }
    }
}
