//! A scripted host of either era.

use clarvis_tests::{Cmd, Running, Sandbox};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Handshake,
    Stateless,
}

pub const ERAS: [Era; 2] = [Era::Handshake, Era::Stateless];

/// Each era of host with each era of server, given as the fixture's switches.
pub fn pairings() -> impl Iterator<Item = (Era, [&'static str; 2])> {
    let servers = [["--protocol", "2025-11-25"], ["--protocol", "2026-07-28"]];
    ERAS.into_iter().flat_map(move |era| servers.map(|server| (era, server)))
}

pub struct Host {
    pub bridge: Running,
    pub era: Era,
    pub name: &'static str,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    /// What it answers `roots/list` with.
    pub roots: Value,
    /// What it does with an elicitation.
    pub action: &'static str,
    /// The `params` of each elicitation.
    pub questions: Vec<Value>,
    pub capabilities: Value,
    last_id: u64,
    /// Messages that came while another was awaited.
    pub unread: Vec<Value>,
}

pub fn serve(sandbox: &Sandbox, arguments: &[&str]) -> Cmd {
    sandbox.clarvis(&["mcp", "serve"]).args(arguments)
}

impl Host {
    pub fn start(sandbox: &Sandbox, era: Era, arguments: &[&str]) -> Self {
        Self::unmet(serve(sandbox, arguments), era, json!({})).greeted()
    }

    pub fn unmet(command: Cmd, era: Era, capabilities: Value) -> Self {
        let (greeting, roots) = (Value::Null, json!([]));
        Self {
            bridge: command.spawn(),
            era,
            name: "scripted",
            greeting,
            roots,
            action: "accept",
            questions: vec![],
            capabilities,
            last_id: 0,
            unread: vec![],
        }
    }

    pub fn greet(&mut self) -> Value {
        if self.era == Era::Stateless {
            return self.request("server/discover", json!({}));
        }
        let params = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": self.capabilities,
            "clientInfo": {"name": self.name, "version": "1"},
        });
        let response = self.request("initialize", params);
        self.notify("notifications/initialized", json!({}));
        response
    }

    pub fn greeted(mut self) -> Self {
        self.greeting = succeeded(self.greet());
        self
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.bridge.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.era == Era::Stateless {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        self.last_id += 1;
        self.bridge.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    fn answer(&mut self, question: &Value) -> Value {
        if question["method"] == "roots/list" {
            return json!({"roots": self.roots});
        }
        if question["method"] == "sampling/createMessage" {
            let content = json!({"type": "text", "text": "a sampled text"});
            return json!({"role": "assistant", "model": "m", "content": content});
        }
        assert_eq!(question["method"], "elicitation/create");
        self.questions.push(question["params"].clone());
        json!({"action": self.action, "content": {"name": "Ada"}})
    }

    /// The first message that is `wanted`. The bridge's requests are answered on the way.
    pub fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&wanted) {
                return self.unread.remove(index);
            }
            let message: Value = serde_json::from_str(&self.bridge.read_line()).unwrap();
            if message["method"].is_string() && !message["id"].is_null() {
                assert_eq!(self.era, Era::Handshake, "a stateless host takes no requests");
                let result = self.answer(&message);
                self.bridge.send(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
            } else {
                self.unread.push(message);
            }
        }
    }

    pub fn response(&mut self, id: u64) -> Value {
        self.next(|message| message["id"] == id)
    }

    pub fn notification(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)["params"].clone()
    }

    /// The final response, after any rounds of `input_required`.
    pub fn request(&mut self, method: &str, mut params: Value) -> Value {
        loop {
            let id = self.send(method, params.clone());
            let response = self.response(id);
            let result = &response["result"];
            if result["resultType"] != "input_required" {
                return response;
            }
            let asked = result["inputRequests"].as_object().unwrap();
            params["inputResponses"] =
                asked.iter().map(|(key, question)| (key.clone(), self.answer(question))).collect();
            params["requestState"] = result["requestState"].clone();
        }
    }

    pub fn result(&mut self, method: &str, params: Value) -> Value {
        succeeded(self.request(method, params))
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": name, "arguments": arguments}))
    }

    /// The text of a call that succeeds.
    pub fn text(&mut self, name: &str, arguments: Value) -> String {
        let result = self.call(name, arguments);
        assert_ne!(result["isError"], true, "{result}");
        text_of(&result).to_owned()
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        strings(&self.result("tools/list", json!({}))["tools"], "name")
    }

    /// Asks for changes to the tools and for updates of `uris`, in the way of its era.
    pub fn listen(&mut self, uris: &[&str]) {
        if self.era == Era::Handshake {
            uris.iter()
                .for_each(|uri| drop(self.result("resources/subscribe", json!({"uri": uri}))));
        } else {
            let filter = json!({"toolsListChanged": true, "resourceSubscriptions": uris});
            let id = self.send("subscriptions/listen", json!({"notifications": filter}));
            let acknowledged = self.notification("notifications/subscriptions/acknowledged");
            assert_eq!(acknowledged["_meta"]["io.modelcontextprotocol/subscriptionId"], id);
        }
    }

    /// Lists again after each announced change, until `tool` is there.
    pub fn await_tool(&mut self, tool: &str) {
        loop {
            self.notification("notifications/tools/list_changed");
            if self.tool_names().iter().any(|name| name == tool) {
                return;
            }
        }
    }
}

fn succeeded(mut response: Value) -> Value {
    assert!(response["error"].is_null(), "{response}");
    response["result"].take()
}

pub fn text_of(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

pub fn strings(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|entry| entry[key].as_str().unwrap().to_owned()).collect()
}
