//! Reads the content blocks of tool results, prompts and resources.

use std::borrow::Cow;

use crate::json::{Cursor, JsonRef};

pub enum Block<'a> {
    Text(Cow<'a, str>),
    Binary {
        base64: Cow<'a, str>,
        media_type: Cow<'a, str>,
    },
    Link {
        uri: Cow<'a, str>,
    },
    /// Of a type that we do not know, or malformed.
    Other(JsonRef<'a>),
}

impl<'a> Block<'a> {
    /// Reads a content block, or the contents of a resource.
    pub fn new(json: JsonRef<'a>) -> Self {
        Self::read(&mut Cursor::new(json)).unwrap_or(Self::Other(json))
    }

    /// Takes the next block, in one pass over its members. `None` at the end of a list.
    pub fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (mut kind, mut text, mut base64, mut media_type, mut uri, mut resource) =
            Default::default();
        let json = cursor.visit_members(|name, value| match name {
            "type" => kind = value.text(),
            "text" => text = value.text(),
            "data" | "blob" => base64 = value.text(),
            "mimeType" => media_type = value.text(),
            "uri" => uri = value.text(),
            "resource" => resource = Some(value),
            _ => {}
        })?;
        let (kind, media_type): (Option<Cow<'_, str>>, Option<Cow<'_, str>>) = (kind, media_type);
        Some(match (kind.as_deref(), text, base64, uri, resource) {
            (Some("text") | None, Some(text), ..) => Self::Text(text),
            (Some("image" | "audio") | None, _, Some(base64), ..) => {
                Self::Binary { base64, media_type: media_type.unwrap_or_default() }
            }
            (Some("resource_link"), _, _, Some(uri), _) => Self::Link { uri },
            (Some("resource"), .., Some(resource)) if resource.get("type").is_none() => {
                Self::new(resource)
            }
            _ => Self::Other(json),
        })
    }
}

/// The role and the block of each message of a filled-in prompt.
pub fn messages(prompt: JsonRef<'_>) -> impl Iterator<Item = (Cow<'_, str>, Block<'_>)> {
    let messages = prompt.get("messages").into_iter().flat_map(JsonRef::elements);
    messages.map(|message| {
        (message.text_of("role"), Block::new(message.get("content").unwrap_or(message)))
    })
}
