//! JSON-RPC messages, read and written without converting their payloads.

use bytes::Bytes;

use crate::error::{Cause, Error};
use crate::json::{Json, Members};
use crate::work::blocking;

/// The stateless revision, in which every request carries its version and capabilities.
pub const STATELESS: &str = "2026-07-28";
/// The revisions that begin with `initialize`, newest first.
pub const HANDSHAKE_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const META_CLIENT: &str = "io.modelcontextprotocol/clientInfo";
pub const META_LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const META_SERVER: &str = "io.modelcontextprotocol/serverInfo";
pub const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
pub const URL_ELICITATION_REQUIRED: i64 = -32042;

/// Scanning a message this long would hold up other sessions, so it leaves the runtime's thread.
const LARGE_MESSAGE: usize = 512 << 10;
/// A longer array is not taken for a batch.
pub const MAX_BATCH: usize = 4096;

/// A `result` object, whole and split into its members.
#[derive(Clone, Debug)]
pub struct Reply {
    pub json: Json,
    pub members: Members,
}

impl Reply {
    pub fn is_error(&self) -> bool {
        self.members.get("isError").is_some_and(|flag| flag.as_str() == "true")
    }
}

impl From<Members> for Reply {
    fn from(members: Members) -> Self {
        Self { json: members.to_json(), members }
    }
}

pub enum Message {
    Request {
        id: Json,
        method: String,
        params: Members,
    },
    Notification {
        method: String,
        params: Members,
    },
    /// The error is the `error` object.
    Response {
        id: Json,
        outcome: Result<Reply, Json>,
    },
    /// The `error` object of a response whose id is null or missing.
    ErrorWithoutId(Json),
}

impl Message {
    /// `None` when `text` is not a JSON-RPC message.
    pub fn parse(text: &Bytes) -> Option<Self> {
        let (mut members, nested) = Members::scan_nested(text, &["params", "result"])?;
        let id = members.take("id").filter(|id| id.as_str() != "null");
        if let Some(method) = members.text("method") {
            // A structured log line may have a `method` and an `id` too.
            members.get("jsonrpc")?;
            let method = method.into_owned();
            let params = if members.get("result").is_some() {
                members.get("params").and_then(Json::members).unwrap_or_default()
            } else {
                nested
            };
            return Some(match id {
                Some(id) => Self::Request { id, method, params },
                None => Self::Notification { method, params },
            });
        }
        members.get("jsonrpc")?;
        let outcome = match members.take("error").filter(Json::is_object) {
            Some(error) if id.is_none() => return Some(Self::ErrorWithoutId(error)),
            Some(error) => Err(error),
            None => {
                let json = members.take("result")?;
                let members = if members.get("params").is_some() {
                    json.members().unwrap_or_default()
                } else {
                    nested
                };
                Ok(Reply { members, json })
            }
        };
        Some(Self::Response { id: id?, outcome })
    }

    /// [`Message::parse`], without blocking the runtime.
    pub async fn read(text: &Bytes) -> Option<Self> {
        read_with(text, Self::parse).await
    }
}

/// The messages of a batch, which revision 2025-03-26 allows.
pub fn batch(text: &Bytes) -> Option<Vec<Bytes>> {
    is_array(text).then_some(())?;
    let array = Json::new(text.clone()).ok()?;
    let mut elements = array.borrowed().elements();
    let is_batch = elements.by_ref().take(MAX_BATCH).all(|element| element.is_object())
        && elements.next().is_none();
    let messages = is_batch.then(|| array.elements())?.filter(|all| !all.is_empty())?;
    Some(messages.into_iter().map(Json::into_bytes).collect())
}

/// [`batch`], without blocking the runtime.
pub async fn read_batch(text: &Bytes) -> Option<Vec<Bytes>> {
    is_array(text).then_some(())?;
    read_with(text, batch).await
}

/// Runs `work` on a message, off the runtime's thread if the message is large. When no thread is to
/// be had, it runs here after all: a short stall is better than a lost message.
pub async fn read_with<T: Send + 'static>(
    text: &Bytes,
    work: impl Fn(&Bytes) -> T + Clone + Send + 'static,
) -> T {
    if text.len() < LARGE_MESSAGE {
        return work(text);
    }
    let (copy, sent) = (text.clone(), work.clone());
    Box::pin(blocking(move || Ok(sent(&copy)))).await.unwrap_or_else(|_| work(text))
}

fn is_array(text: &[u8]) -> bool {
    text.trim_ascii_start().starts_with(b"[")
}

/// Appends JSON text so that it stays on one line. A raw line break can only be between tokens.
pub fn append_on_one_line(out: &mut Vec<u8>, json: &[u8]) {
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', json) {
        out.extend_from_slice(&json[start..end]);
        start = end + 1;
    }
    out.extend_from_slice(&json[start..]);
}

fn message(parts: &[&[u8]]) -> Bytes {
    parts.concat().into()
}

/// `meta` becomes the `_meta` of `params`.
pub fn request(id: &Json, method: &str, params: &Members, meta: &Members) -> Bytes {
    let mut out = Vec::with_capacity(128 + params.written_length() + meta.written_length());
    for part in [br#"{"jsonrpc":"2.0","id":"#, id.as_bytes(), br#","method":"#] {
        out.extend_from_slice(part);
    }
    serde_json::to_writer(&mut out, method).expect("a `Vec` takes any string");
    out.extend_from_slice(br#","params":"#);
    if meta.is_empty() {
        params.write(&mut out);
    } else {
        out.push(b'{');
        params.write_each(&mut out);
        out.extend_from_slice(br#""_meta":"#);
        meta.write(&mut out);
        out.push(b'}');
    }
    out.push(b'}');
    out.into()
}

pub fn notification(method: &str, params: &Json) -> Bytes {
    let head = br#"{"jsonrpc":"2.0","method":"#;
    message(&[head, Json::of(method).as_bytes(), br#","params":"#, params.as_bytes(), b"}"])
}

/// The pieces of a response, for a writer that need not join them.
pub fn response_parts<'a>(id: &'a Json, outcome: Result<&'a Json, &'a Json>) -> [&'a [u8]; 5] {
    let (name, value): (&[u8], _) = match outcome {
        Ok(result) => (br#","result":"#, result),
        Err(error) => (br#","error":"#, error),
    };
    [br#"{"jsonrpc":"2.0","id":"#, id.as_bytes(), name, value.as_bytes(), b"}"]
}

pub fn response(id: &Json, outcome: Result<&Json, &Json>) -> Bytes {
    message(&response_parts(id, outcome))
}

/// A JSON-RPC `error` object.
pub fn error(code: i64, message: &str) -> Json {
    Json::of(&serde_json::json!({ "code": code, "message": message }))
}

/// The code of an `error` object. It takes the first, so that a long `data` after it is not read.
pub fn code_in(object: &Json) -> Option<i64> {
    let (_, code) = object.borrowed().members().find(|(name, _)| name == "code")?;
    code.as_str().parse().ok()
}

/// The code of the JSON-RPC error that a server answered with.
pub fn error_code(error: &Error) -> Option<i64> {
    match error.cause()? {
        Cause::Rpc(object) => code_in(object),
        _ => None,
    }
}

/// A member of the `data` of the JSON-RPC error that a server answered with.
pub fn error_data(error: &Error, name: &str) -> Option<Json> {
    match error.cause()? {
        Cause::Rpc(object) => object.get("data")?.get(name),
        _ => None,
    }
}

/// Clarvis's `Implementation`, as a client and as a server.
pub fn implementation() -> Json {
    Json::of(&serde_json::json!({ "name": "clarvis", "version": env!("CARGO_PKG_VERSION") }))
}

/// The member of `params` that HTTP repeats in the `Mcp-Name` header.
pub fn name_member(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// A tool result with one text block.
pub fn text_result(text: &str) -> Members {
    Members::default().with("content", Json::array([&text_block(text)]))
}

pub fn text_block(text: &str) -> Json {
    Json::of(&serde_json::json!({ "type": "text", "text": text }))
}
