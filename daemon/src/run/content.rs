//! Turns MCP results, resources and prompt messages into text and images for a model.

use super::conversation::record::{Content, Image, Prompt, Record, Reply};
use crate::error::{Kind, Result};
use crate::json::{Json, Members};

/// The formats that providers share, each with how its base64 begins. Servers often label images
/// wrongly, and providers refuse those.
const IMAGE_FORMATS: [(&str, &str); 4] = [
    ("image/png", "iVBORw0KGgo"),
    ("image/jpeg", "/9j/"),
    ("image/gif", "R0lGOD"),
    ("image/webp", "UklGR"),
];

/// The smallest of the providers' limits, on the length of the base64.
const MAX_IMAGE: usize = 5 << 20;
const MAX_IMAGES: usize = 8;

fn objects(members: &Members, name: &str) -> Vec<Members> {
    let elements = members.get(name).and_then(Json::elements).unwrap_or_default();
    elements.iter().filter_map(Json::members).collect()
}

impl Content {
    /// The content of a `CallToolResult`.
    pub fn of_result(result: &Json) -> Self {
        let members = result.members().unwrap_or_default();
        let blocks = objects(&members, "content");
        let mut content = Self::default();
        blocks.iter().for_each(|block| content.add_block(block));
        // A server that sends both is meant to say the same in each, but some only summarise.
        if let Some(structured) = members.get("structuredContent")
            && content.text.len() < structured.as_bytes().len() / 2
        {
            content.add_text(structured.as_str());
        }
        content
    }

    /// The content of a `ReadResourceResult`.
    pub fn of_resource(result: &Json) -> Self {
        let mut content = Self::default();
        let parts = objects(&result.members().unwrap_or_default(), "contents");
        parts.iter().for_each(|part| content.add_resource(part));
        content
    }

    pub fn add_text(&mut self, text: &str) {
        if !self.text.is_empty() && !text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(text);
    }

    /// A string that cannot be decoded, for a lone surrogate, is shown as it was written.
    fn add_string(&mut self, string: &Json) {
        self.add_text(&string.text().unwrap_or(string.as_str().into()));
    }

    fn add_block(&mut self, block: &Members) {
        let kind = block.text("type").unwrap_or_default();
        match (&*kind, block.get("text"), block.get("resource").and_then(Json::members)) {
            ("text", Some(text), _) => self.add_string(text),
            ("image" | "audio", ..) => self.add_binary(block, "data"),
            ("resource", _, Some(resource)) => {
                self.add_text(&format!("[resource {}]", resource.text("uri").unwrap_or_default()));
                self.add_resource(&resource);
            }
            // A link, or a kind that is newer than this code, says most as it is.
            _ => self.add_text(block.to_json().as_str()),
        }
    }

    fn add_resource(&mut self, resource: &Members) {
        match resource.get("text") {
            Some(text) => self.add_string(text),
            None => self.add_binary(resource, "blob"),
        }
    }

    fn add_binary(&mut self, block: &Members, member: &str) {
        let label = block.text("mimeType").unwrap_or("binary".into());
        let mut data = block.text(member).unwrap_or_default();
        if data.contains('\n') {
            data = data.replace(['\r', '\n'], "").into();
        }
        let format = IMAGE_FORMATS.iter().find(|(_, start)| data.starts_with(start));
        let why = match format.filter(|_| !label.starts_with("audio/")) {
            None => "its format cannot be shown",
            Some(_) if data.len() > MAX_IMAGE => "it is too large",
            Some(_) if self.images.len() == MAX_IMAGES => "there are too many images",
            Some((media_type, _)) => {
                let image = Image { media_type: (*media_type).into(), base64: data.into() };
                return self.images.push(image);
            }
        };
        self.add_text(&format!("[{label} data of {} bytes left out: {why}]", data.len() / 4 * 3));
    }
}

/// The messages of a `GetPromptResult`.
pub fn prompt_messages(result: &Json) -> Result<Vec<Record>> {
    let members = result.members().filter(|members| members.get("messages").is_some());
    let members = members.ok_or_else(|| {
        Kind::InvalidArgument.error("the prompt messages are not the result of an MCP prompt")
    })?;
    let message = |message: &Members| {
        let mut content = Content::default();
        content.add_block(&message.get("content")?.members()?);
        Some(match message.text("role").as_deref() {
            Some("assistant") => Record::Reply(Reply { text: content.text, ..Reply::default() }),
            _ => Record::Prompt(Prompt { content, ..Prompt::default() }),
        })
    };
    Ok(objects(&members, "messages").iter().filter_map(message).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_block_leaves_a_trace() {
        let content = Content::of_result(&Json::of(&json!({"content": [
            {"type": "image", "mimeType": "image/png", "data": "/9j/\nAAAA"},
            {"type": "image", "mimeType": "image/svg+xml", "data": "PHN2Zz4K"},
            {"type": "audio", "mimeType": "audio/wav", "data": "UklGRiQA"},
            {"type": "resource", "resource": {"uri": "a://b", "text": "body"}},
            {"type": "resource_link", "uri": "a://c"},
        ]})));
        let [image] = &content.images[..] else { panic!("not one image") };
        assert_eq!((&*image.media_type, &*image.base64), ("image/jpeg", "/9j/AAAA"));
        let lines = [
            "[image/svg+xml data of 6 bytes left out: its format cannot be shown]",
            "[audio/wav data of 6 bytes left out: its format cannot be shown]",
            "[resource a://b]",
            "body",
            r#"{"type":"resource_link","uri":"a://c"}"#,
        ];
        assert_eq!(content.text, lines.join("\n"));
    }

    #[test]
    fn structured_content_is_given_once() {
        let text = |text: &str| {
            let content = [json!({"type": "text", "text": text})];
            let result = json!({"content": content, "structuredContent": {"rows": [1, 2, 3]}});
            Content::of_result(&Json::of(&result)).text
        };
        assert_eq!(text(r#"{"rows": [1, 2, 3]}"#), r#"{"rows": [1, 2, 3]}"#);
        assert_eq!(text("3 rows"), "3 rows\n{\"rows\":[1,2,3]}");
    }
}
