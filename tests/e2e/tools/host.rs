//! A minimal host on `clarvis mcp serve`.

use clarvis_tests::{Running, Sandbox};
use serde_json::{Value, json};

use crate::strings;

pub struct Host {
    bridge: Running,
    last_id: u64,
    notifications: Vec<Value>,
    /// The messages of the elicitations so far. It declines them all.
    pub questions: Vec<String>,
}

impl Host {
    pub fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        Self::with_capabilities(sandbox, arguments, json!({}))
    }

    pub fn with_capabilities(sandbox: &Sandbox, arguments: &[&str], capabilities: Value) -> Self {
        let bridge = sandbox.clarvis(&["mcp", "serve"]).args(arguments).spawn();
        let mut host = Self { bridge, last_id: 0, notifications: vec![], questions: vec![] };
        let info = json!({"name": "scripted", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": info});
        host.request("initialize", hello);
        host.bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        host
    }

    /// Reads one message, and returns it if it is a response.
    fn receive(&mut self) -> Option<Value> {
        let message: Value = serde_json::from_str(&self.bridge.read_line()).unwrap();
        match (message["method"].as_str(), message.get("id")) {
            (None, _) => return Some(message),
            (Some(_), None) => self.notifications.push(message),
            (Some(method), Some(id)) => {
                assert_eq!(method, "elicitation/create");
                self.questions.push(message["params"]["message"].as_str().unwrap().to_owned());
                self.bridge
                    .send(json!({"jsonrpc": "2.0", "id": id, "result": {"action": "decline"}}));
            }
        }
        None
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        self.bridge.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        let mut response = std::iter::repeat_with(|| self.receive()).flatten().next().unwrap();
        assert!(response["id"] == id && response["error"].is_null(), "{response}");
        response["result"].take()
    }

    pub fn wait_for_tool_change(&mut self) {
        let is_change = |message: &Value| message["method"] == "notifications/tools/list_changed";
        while !self.notifications.iter().any(is_change) {
            self.receive();
        }
        self.notifications.clear();
    }

    pub fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["tools"].take()
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        strings(&self.tools(), "name")
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    fn first_text(&mut self, name: &str, arguments: Value, is_error: bool) -> String {
        let result = self.call(name, arguments);
        assert_eq!(result["isError"] == true, is_error, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// The text of a call that succeeds.
    pub fn text(&mut self, name: &str, arguments: Value) -> String {
        self.first_text(name, arguments, false)
    }

    /// The text of a call that fails.
    pub fn error(&mut self, name: &str, arguments: Value) -> String {
        self.first_text(name, arguments, true)
    }

    pub fn search(&mut self, query: &str) -> Value {
        serde_json::from_str(&self.text("search_tools", json!({"query": query}))).unwrap()
    }
}
