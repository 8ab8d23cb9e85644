//! Makes a reply of what a provider's stream has delivered.

use genai::chat::{self, ContentPart, StopReason, StreamEnd};

use super::Model;
use super::frames::Extras;
use crate::json::Json;
use crate::run::conversation::Conversation;
use crate::run::conversation::record::{Reply, Thought, ToolCall, Usage};
use crate::settings::ProviderKind;

/// A whole reply, and why it ended.
pub struct Answer {
    pub reply: Reply,
    pub stop: Option<StopReason>,
}

impl Answer {
    pub(super) fn new(
        model: &Model,
        end: StreamEnd,
        extras: Extras,
        conversation: &Conversation,
    ) -> Self {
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
                        model.kind() == ProviderKind::OpenAiCompatible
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
        if model.kind() == ProviderKind::OpenAiCompatible && extras.reasoning_details.is_empty() {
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
                        .filter(|_| model.kind() == ProviderKind::Google),
                }
            });
        let usage = end.captured_usage.unwrap_or_default();
        let count = |tokens: Option<i32>| tokens.and_then(|n| n.try_into().ok()).unwrap_or(0);
        let usage = Usage {
            input: count(usage.prompt_tokens),
            output: count(usage.completion_tokens),
            cached: count(usage.prompt_tokens_details.and_then(|details| details.cached_tokens)),
        };
        let (name, text) = (model.name.clone(), conversation.unfinished.clone());
        let reply = Reply { model: name, text, thoughts, calls: calls.collect(), usage };
        let stop = if !extras.refusal.is_empty() {
            let refusal = model.access().quote(&extras.refusal);
            Some(StopReason::ContentFilter(format!("the model refused: {refusal}")))
        } else if extras.was_filtered {
            Some(StopReason::ContentFilter("content_filter".into()))
        } else {
            end.captured_stop_reason
        };
        Self { reply, stop }
    }
}
