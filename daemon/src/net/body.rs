//! Reads a response body in bounded memory.

use bytes::{Bytes, BytesMut};
use reqwest::Response;

pub enum BodyError {
    TooLarge,
    Broken(reqwest::Error),
}

/// The whole body, which may have `limit` bytes after decompression.
pub async fn read_body(response: Response, limit: usize) -> Result<Bytes, BodyError> {
    read_rest_of_body(BytesMut::new(), response, limit).await
}

/// Like [`read_body`], when its start has already been read into `body`.
pub async fn read_rest_of_body(
    mut body: BytesMut,
    mut response: Response,
    limit: usize,
) -> Result<Bytes, BodyError> {
    let announced = response.content_length().unwrap_or(0);
    if announced > limit as u64 {
        return Err(BodyError::TooLarge);
    }
    body.reserve(announced as usize);
    while let Some(chunk) = response.chunk().await.map_err(BodyError::Broken)? {
        if body.len() + chunk.len() > limit {
            return Err(BodyError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// The start of a server's text on one line, for an error. Redact the text first.
pub fn excerpt(text: &str) -> String {
    const LENGTH: usize = 300;
    let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = characters.by_ref().take(LENGTH).collect();
    if characters.next().is_some() { start + "…" } else { start }
}
