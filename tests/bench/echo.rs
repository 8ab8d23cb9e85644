//! A server that costs next to nothing, so that what is measured is the path to it.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::SocketAddr;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The argument that makes this program the stdio server.
pub const SWITCH: &str = "--echo";

/// One row of a structured result, which takes `ROW.len() + 1` bytes.
pub const ROW: &str = r#"{"id":12345,"name":"row","ok":true}"#;

pub fn program() -> String {
    std::env::current_exe().unwrap().into_os_string().into_string().unwrap()
}

/// A settings entry, with further `keys`.
pub fn entry(mut keys: Value) -> Value {
    keys["command"] = json!(program());
    keys["args"] = json!([SWITCH]);
    keys
}

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default, borrow)]
    params: Option<Params<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    name: &'a str,
    #[serde(borrow)]
    arguments: Arguments<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Arguments<'a> {
    text: &'a str,
    bytes: usize,
    /// How long the HTTP server waits before it answers.
    ms: u64,
}

/// Large results, each built once.
type Bulk = HashMap<(String, usize), String>;

fn respond(request: &Request<'_>, bulk: &mut Bulk, out: &mut impl Write) -> io::Result<()> {
    let Some(id) = request.id else { return Ok(()) };
    let Params { name, arguments: Arguments { text, bytes, .. } } =
        request.params.unwrap_or_default();
    write!(out, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
    match (request.method, name) {
        ("tools/call", "echo") => {
            write!(out, r#""result":{{"content":[{{"type":"text","text":"{text}"}}]}}"#)?;
        }
        ("tools/call", _) => {
            let result = bulk.entry((name.to_owned(), bytes)).or_insert_with(|| match name {
                "text" => {
                    json!({"content": [{"type": "text", "text": "x".repeat(bytes)}]}).to_string()
                }
                _ => {
                    let rows = vec![ROW; bytes / (ROW.len() + 1)].join(",");
                    format!(r#"{{"content":[],"structuredContent":{{"rows":[{rows}]}}}}"#)
                }
            });
            write!(out, r#""result":{result}"#)?;
        }
        ("initialize", _) => {
            let info = json!({"name": "echo", "version": "1"});
            let result = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info});
            write!(out, r#""result":{result}"#)?;
        }
        ("tools/list", _) => {
            let tools = [
                ("echo", "text", "string"),
                ("text", "bytes", "integer"),
                ("structured", "bytes", "integer"),
            ];
            let tools = tools.map(|(name, argument, kind)| {
                let schema = json!({"type": "object", "properties": {argument: {"type": kind}}, "required": [argument]});
                json!({"name": name, "description": name, "inputSchema": schema, "annotations": {"readOnlyHint": true}})
            });
            write!(out, r#""result":{}"#, json!({"tools": tools}))?;
        }
        ("ping", _) => write!(out, r#""result":{{}}"#)?,
        _ => write!(out, r#""error":{{"code":-32601,"message":"Method not found"}}"#)?,
    }
    out.write_all(b"}\n")
}

pub fn serve_stdio() {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let (mut line, mut bulk) = (String::new(), Bulk::new());
    let mut serve = || -> io::Result<()> {
        while input.read_line(&mut line)? > 0 {
            respond(&serde_json::from_str(&line)?, &mut bulk, &mut out)?;
            line.clear();
            if input.buffer().is_empty() {
                out.flush()?;
            }
        }
        Ok(())
    };
    if let Err(error) = serve() {
        eprintln!("echo: {error}");
    }
}

/// Serves streamable HTTP on a thread of its own, for as long as this program runs.
pub fn serve_http() -> SocketAddr {
    async fn post(body: String) -> Response {
        let request: Request<'_> = serde_json::from_str(&body).unwrap();
        let wait = request.params.unwrap_or_default().arguments.ms;
        if wait > 0 {
            tokio::time::sleep(Duration::from_millis(wait)).await;
        }
        let mut reply = Vec::new();
        respond(&request, &mut Bulk::new(), &mut reply).unwrap();
        let status = if reply.is_empty() { StatusCode::ACCEPTED } else { StatusCode::OK };
        (status, [(header::CONTENT_TYPE, "application/json")], reply).into_response()
    }
    let runtime = crate::measure::runtime();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    let router = axum::Router::new().route("/mcp", axum::routing::post(post));
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    address
}

/// Panics unless `reply`, in any layout, holds all of what the `text` or `structured` tool sent.
pub fn check_bulk(tool: &str, bytes: usize, reply: &[u8]) {
    let (found, wanted) = match tool {
        "text" => (reply.split(|&byte| byte != b'x').map(<[u8]>::len).max().unwrap_or(0), bytes),
        _ => (memchr::memmem::find_iter(reply, br#""row""#).count(), bytes / (ROW.len() + 1)),
    };
    assert_eq!(found, wanted, "a wrong reply: {:.300}", String::from_utf8_lossy(reply));
}
