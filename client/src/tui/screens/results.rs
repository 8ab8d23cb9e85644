//! `/results`: all of a tool's result, of which the model may have had only the start.

use std::collections::HashMap;

use clarvis_proto::v1::{ReadResultRequest, ToolCall, ToolResult};

use super::page::Page;
use super::picker::{Choice, Picker};
use crate::tui::screen::Step;
use crate::tui::widgets::viewer::PageText;
use crate::{clients, words};

const MOST_LISTED: usize = 200;
const ARGUMENT_BYTES_SHOWN: usize = 160;

pub fn picker<'a>(
    conversation_id: &str,
    calls: impl Iterator<Item = (&'a ToolCall, &'a ToolResult)>,
) -> Picker {
    let (mut choices, mut results) = (Vec::new(), HashMap::new());
    for (call, result) in calls.take(MOST_LISTED) {
        let size = words::bytes(result.total_bytes.max(result.text.len() as u64));
        let arguments = &call.arguments_json[..call.arguments_json.len().min(ARGUMENT_BYTES_SHOWN)];
        let about = format!("{size:>9}  {}", String::from_utf8_lossy(arguments));
        choices.push(Choice::new(&call.id, &call.tool, &about));
        results.insert(call.id.clone(), (call.tool.clone(), result.clone()));
    }
    let conversation_id = conversation_id.to_owned();
    let picker = Picker::new(
        "Results, the latest first",
        "This conversation has no results.",
        move |_, id| {
            results.get(id).map_or(Step::Stay, |(tool, result)| {
                Step::replace(page(conversation_id.clone(), tool, result))
            })
        },
    );
    picker.with_choices(choices)
}

fn page(conversation_id: String, tool: &str, result: &ToolResult) -> Page {
    let (title, call_id) = (format!("Result of {tool}"), result.id.clone());
    if result.total_bytes == 0 {
        return Page::new(title, PageText::of_text(&result.text));
    }
    Page::fetched(title, async move |client| {
        let request = ReadResultRequest { session: client.session(), conversation_id, call_id };
        Ok(PageText::of_text(
            &clients::runs(&client.link).read_result(request).await?.into_inner().text,
        ))
    })
}
