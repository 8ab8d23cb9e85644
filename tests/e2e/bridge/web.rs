//! A plain HTTP client for the endpoint. It speaks HTTP/1.0, so no body is chunked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use clarvis_tests::{DEADLINE, Running, Sandbox};
use serde_json::{Value, json};

use crate::host::serve;

pub fn create_token(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let created = sandbox.clarvis(&["token", "create", "--json"]).args(arguments).run().success();
    created.json()["token"].as_str().unwrap().to_owned()
}

/// The command, and the address that it listens on.
pub fn start(sandbox: &Sandbox, arguments: &[&str]) -> (Running, String) {
    let mut command = serve(sandbox, &["--http", "0", "--json"]).args(arguments).spawn();
    let line: Value = serde_json::from_str(&command.read_line()).unwrap();
    let address =
        line["url"].as_str().unwrap().trim_start_matches("http://").trim_end_matches("/mcp");
    (command, address.to_owned())
}

pub struct Response {
    pub status: u16,
    headers: Vec<String>,
    body: BufReader<TcpStream>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(mut self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        serde_json::from_str(&text).unwrap()
    }

    /// `None` at the end of the stream.
    pub fn event(&mut self) -> Option<Value> {
        let mut lines = (&mut self.body).lines().map(Result::unwrap);
        lines.find_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
    }
}

#[derive(Clone)]
pub struct Client {
    address: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn new(address: &str, token: &str) -> Self {
        Self { address: address.to_owned(), headers: Vec::new() }
            .with("Host", address)
            .with("Content-Type", "application/json")
            .with("Accept", "application/json, text/event-stream")
            .with("Authorization", &format!("Bearer {token}"))
    }

    /// An empty value removes the header.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| other != name);
        client.headers.extend((!value.is_empty()).then(|| (name.to_owned(), value.to_owned())));
        client
    }

    /// Sends a request, and does not wait for its response.
    pub fn begin(&self, method: &str, body: &str) -> TcpStream {
        let mut head = format!("{method} /mcp HTTP/1.0\r\n");
        self.headers.iter().for_each(|(name, value)| head += &format!("{name}: {value}\r\n"));
        if !head.contains("Content-Length") {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        let mut connection = TcpStream::connect(&self.address).unwrap();
        connection.set_read_timeout(Some(DEADLINE)).unwrap();
        connection.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
        connection
    }

    pub fn send(&self, method: &str, body: &str) -> Response {
        Self::response(self.begin(method, body))
    }

    pub fn response(connection: TcpStream) -> Response {
        let mut body = BufReader::new(connection);
        let lines = (&mut body).lines().map(Result::unwrap);
        let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        Response { status: headers[0].split(' ').nth(1).unwrap().parse().unwrap(), headers, body }
    }

    pub fn request(&self, method: &str, params: Value) -> Response {
        self.send("POST", &message(method, params))
    }

    pub fn initialize(&self, capabilities: Value) -> Response {
        let info = json!({"name": "web", "version": "1"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
        self.request("initialize", params)
    }

    pub fn in_session(&self, capabilities: Value) -> Self {
        let hello = self.initialize(capabilities);
        let client = self.with("Mcp-Session-Id", hello.header("mcp-session-id").unwrap());
        let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        assert_eq!(client.send("POST", initialized).status, 202);
        client
    }

    /// The client and the body for a stateless request.
    pub fn stateless(&self, method: &str, mut params: Value) -> (Self, String) {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        let client = (self.with("MCP-Protocol-Version", "2026-07-28").with("Mcp-Method", method))
            .with("Mcp-Name", params["name"].as_str().unwrap_or_default());
        (client, message(method, params))
    }

    pub fn request_stateless(&self, method: &str, params: Value) -> Response {
        let (client, body) = self.stateless(method, params);
        client.send("POST", &body)
    }
}

/// Every request has the same id, as those of unrelated clients may.
pub fn message(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}
