//! Writes a history as the messages of a request, in an order that every provider accepts.

use std::collections::HashSet;

use genai::chat::{
    self, Binary, CacheControl, ChatMessage, ChatRole, ContentPart, MessageContent, ToolResponse,
};
use serde_json::{Value, json};

use super::{Adjustment, Model};
use crate::run::conversation::record::{
    Image, Prompt, Reply, Status, Thought, ToolCall, ToolResult, call_id,
};
use crate::run::conversation::{History, Turn};
use crate::settings::ProviderKind;

const INTERRUPTED: &str =
    "The run was interrupted before this call returned. It may or may not have taken effect.";

struct Writer<'a> {
    model: &'a Model,
    messages: Vec<ChatMessage>,
    ids: HashSet<&'a str>,
}

pub fn write(model: &Model, history: &History) -> Vec<ChatMessage> {
    let mut writer = Writer { model, messages: Vec::new(), ids: HashSet::new() };
    let mut follows_calls = false;
    for turn in &history.turns {
        match turn {
            Turn::Prompt(prompt) => writer.prompt(prompt),
            Turn::Reply(reply, results) => writer.reply(reply, results, follows_calls),
        }
        follows_calls = matches!(turn, Turn::Reply(reply, _) if !reply.calls.is_empty());
    }
    let mut messages = writer.messages;
    // An MCP prompt may begin or end with the assistant, which providers do not allow.
    if messages.first().is_none_or(|first| first.role != ChatRole::User) {
        messages.insert(0, ChatMessage::user("Begin."));
    }
    if messages.last().is_some_and(|last| last.role == ChatRole::Assistant) {
        messages.push(ChatMessage::user("Continue."));
    }
    // Anthropic caches only up to a mark. The others cache by themselves.
    if model.kind() == ProviderKind::Anthropic
        && let Some(last) = messages.last_mut()
    {
        last.options = Some(CacheControl::Ephemeral.into());
    }
    messages
}

/// Providers check the names in the history too, and a model may have made one up.
fn valid_name(name: &str) -> String {
    let valid = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    lead.into_iter().chain(name.chars().map(valid)).take(64).collect()
}

fn text(text: &str) -> Option<ContentPart> {
    (!text.trim().is_empty()).then(|| text.into())
}

impl<'a> Writer<'a> {
    /// Some chat templates need the roles to alternate, so neighbours of one role are joined.
    fn push(&mut self, role: ChatRole, parts: Vec<ContentPart>) {
        match self.messages.last_mut() {
            _ if parts.is_empty() => {}
            Some(last) if last.role == role => last.content.extend(parts),
            _ => self.messages.push(ChatMessage::new(role, MessageContent::from_parts(parts))),
        }
    }

    fn shows(&self, image: &Image) -> bool {
        let unsupported =
            self.model.kind() == ProviderKind::Google && image.media_type == "image/gif";
        !unsupported && !self.model.has(Adjustment::NoImages)
    }

    fn image(&self, image: &Image) -> ContentPart {
        if self.shows(image) {
            Binary::from_base64(&*image.media_type, image.base64.clone(), None).into()
        } else {
            "[an image that this model cannot see]".into()
        }
    }

    fn prompt(&mut self, prompt: &Prompt) {
        let mut parts = Vec::new();
        for (attachment, body) in &prompt.attachments {
            let (server, uri, text) = (&attachment.server, &attachment.uri, &body.text);
            parts.push(
                format!("<resource server={server:?} uri={uri:?}>\n{text}\n</resource>").into(),
            );
            parts.extend(body.images.iter().map(|image| self.image(image)));
        }
        parts.extend(text(&prompt.content.text));
        parts.extend(prompt.content.images.iter().map(|image| self.image(image)));
        self.push(ChatRole::User, parts);
    }

    /// The reasoning and the other state that go back with a reply of this model's own.
    fn thoughts(&self, reply: &Reply, follows_calls: bool) -> Vec<ContentPart> {
        let model = self.model;
        if model.has(Adjustment::NoThoughts) {
            return Vec::new();
        }
        // DeepSeek needs back the reasoning of every reply to a prompt that led to calls, the
        // closing one too. Other compatible servers need less, and none needs the rest.
        let needs_reasoning = model.kind() != ProviderKind::OpenAiCompatible
            || model.has(Adjustment::AllReasoning)
            || follows_calls
            || !reply.calls.is_empty();
        let own = reply.thoughts.iter().filter(|_| reply.model == model.name);
        let mut parts = Vec::from_iter(own.filter_map(|thought| match thought {
            Thought::Signature(signature) => Some(ContentPart::ThoughtSignature(signature.clone())),
            Thought::Reasoning(_) if !needs_reasoning => None,
            Thought::Reasoning(reasoning) => Some(ContentPart::ReasoningContent(reasoning.clone())),
            Thought::Block(block) => Some(ContentPart::from_custom(block.clone(), None)),
        }));
        if parts.is_empty() && model.has(Adjustment::AllReasoning) {
            parts.push(ContentPart::ReasoningContent(String::new()));
        }
        parts
    }

    fn reply(&mut self, reply: &'a Reply, results: &[Option<ToolResult>], follows_calls: bool) {
        if reply.calls.is_empty() && reply.text.trim().is_empty() {
            return;
        }
        let own = reply.model == self.model.name;
        let mut parts = self.thoughts(reply, follows_calls);
        let has_thoughts = !parts.is_empty();
        // OpenAI's messages with a `phase` hold the text already.
        let is_message = |part: &ContentPart| matches!(part, ContentPart::Custom(block) if block.data["type"] == "message");
        if !parts.iter().any(is_message) {
            parts.extend(text(&reply.text));
        }
        let (mut answers, mut images) = (Vec::new(), Vec::new());
        for (call, result) in reply.calls.iter().zip(results) {
            let sent = chat::ToolCall {
                call_id: self.id(call, own),
                fn_name: valid_name(&call.name),
                fn_arguments: call
                    .arguments
                    .parse()
                    .ok()
                    .filter(Value::is_object)
                    .unwrap_or(json!({})),
                thought_signatures: call.signatures.clone().filter(|_| has_thoughts),
            };
            answers.push(self.answer(&sent, result.as_ref(), &mut images));
            parts.push(sent.into());
        }
        self.push(ChatRole::Assistant, parts);
        self.push(ChatRole::Tool, answers);
        self.push(ChatRole::User, images);
    }

    /// A model gets its own ids back while they are unique. genai makes up repeating ones, with a
    /// `#`, where Gemini gave none, and knows to leave those out again.
    fn id(&mut self, call: &'a ToolCall, own: bool) -> String {
        let id = &call.provider_id;
        let usable = own && !id.is_empty() && (id.starts_with("call#") || self.ids.insert(id));
        if usable { id.clone() } else { call_id(call.number) }
    }

    /// Only Anthropic takes images inside a result. For the others they go to `images`, which
    /// follow as a message of the user's.
    fn answer(
        &self,
        call: &chat::ToolCall,
        result: Option<&ToolResult>,
        images: &mut Vec<ContentPart>,
    ) -> ContentPart {
        let attached = result.map_or(&[][..], |result| &result.content.images);
        let words = match result.map(|result| &*result.content.text) {
            None => INTERRUPTED,
            Some(words) if !words.trim().is_empty() => words,
            Some(_) if attached.is_empty() => "[no output]",
            Some(_) => "[see the image]",
        };
        let status = result.map_or(Status::Failed, |result| result.status);
        if self.model.kind() == ProviderKind::Anthropic && attached.iter().all(|i| self.shows(i)) {
            let pictures = attached.iter().map(|Image { media_type, base64 }| {
                let source = json!({"type": "base64", "media_type": media_type, "data": base64});
                json!({"type": "image", "source": source})
            });
            let blocks = [json!({"type": "text", "text": words})].into_iter().chain(pictures);
            let mut block = json!({"type": "tool_result", "tool_use_id": call.call_id});
            block["is_error"] = (status != Status::Done).into();
            block["content"] = blocks.collect();
            return ContentPart::from_custom(block, None);
        }
        if !attached.is_empty() {
            images.push(format!("Images in the result of {}:", call.fn_name).into());
            images.extend(attached.iter().map(|image| self.image(image)));
        }
        let label = if status == Status::Done { "" } else { "Error: " };
        ToolResponse::from_tool_call(call, format!("{label}{words}")).into()
    }
}
