//! The options of a request that depend on the provider and on the model's name.

use genai::chat::{CacheControl, ChatOptions, ReasoningEffort};
use serde_json::json;

use super::{Adjustment, Model, SILENCE_TIMEOUT};
use crate::settings::ProviderKind;

/// `max` is not among them, since real names end in `-max`.
const OPENAI_EFFORTS: [&str; 6] = ["none", "minimal", "low", "medium", "high", "xhigh"];

/// The name and the effort in one of OpenAI's own names, such as `gpt-5-high`.
fn split_openai_effort(model: &str) -> Option<(&str, &str)> {
    let is_o_series = matches!(model.as_bytes(), [b'o', b'0'..=b'9', ..]);
    let parts = model.rsplit_once('-').filter(|(_, effort)| OPENAI_EFFORTS.contains(effort));
    parts.filter(|_| model.starts_with("gpt-") || is_o_series)
}

pub fn of(target: &Model, conversation: &str) -> ChatOptions {
    let options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_tool_calls(true)
        .with_stream_header_timeout(SILENCE_TIMEOUT)
        .with_stream_read_timeout(SILENCE_TIMEOUT);
    // Unless it is given an effort, genai takes one from the end of a name such as `qwen-max`,
    // and drops that end. OpenAI's formats have no budget, so this one is never sent.
    let verbatim = ReasoningEffort::Budget(0);
    let model = target.model_part();
    match target.kind() {
        ProviderKind::OpenAiCompatible => {
            // Without a cache control, genai turns caching off for names such as `gpt-5.6`.
            // This one adds nothing to the request.
            let options = options
                .with_capture_reasoning_content(true)
                .with_reasoning_effort(verbatim)
                .with_cache_control(CacheControl::Ephemeral5m);
            // Behind OpenRouter, Claude caches a prompt only when the request says so.
            let is_claude = model.trim_start_matches('~').starts_with("anthropic/claude");
            if is_claude && !target.has(Adjustment::NoCacheMark) {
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
        ProviderKind::Anthropic => {
            options.with_capture_reasoning_content(true).with_extra_body(json!({"model": model}))
        }
        // Signatures are captured anyway, and asking for thoughts fails on some models.
        ProviderKind::Google => options,
    }
}
