//! A stdio server whose messages the test reads and writes itself.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use clarvis_tests::{DEADLINE, Sandbox};
use serde_json::{Value, json};

/// It answers handshakes, lists and pings by itself, and leaves everything else to the test.
pub struct Puppet {
    /// To its newest process.
    output: Arc<Mutex<Option<TcpStream>>>,
    received: Receiver<Value>,
}

fn write(output: &Mutex<Option<TcpStream>>, mut message: Value) {
    message["jsonrpc"] = json!("2.0");
    if let Some(output) = &mut *output.lock().unwrap() {
        // The process may have been stopped, which the test then sees.
        let _ = output.write_all(format!("{message}\n").as_bytes());
    }
}

/// `script` has its `version` and `capabilities`, and its lists under their methods.
fn routine_reply(script: &Value, method: &str) -> Option<Value> {
    let is_stateless = script["version"] == "2026-07-28";
    let (info, capabilities) = (json!({"name": "puppet", "version": "1"}), &script["capabilities"]);
    Some(match method {
        "server/discover" if is_stateless => {
            json!({"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}})
        }
        "initialize" if !is_stateless => json!({"result": {
            "protocolVersion": script["version"], "capabilities": capabilities, "serverInfo": info,
        }}),
        "server/discover" | "initialize" => {
            json!({"error": {"code": -32601, "message": "unknown"}})
        }
        "ping" => json!({"result": {}}),
        "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list" => {
            let plain =
                json!({"result": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}});
            script.get(method).cloned().unwrap_or(plain)
        }
        _ => return None,
    })
}

impl Puppet {
    pub fn add(sandbox: &Sandbox, name: &str, script: Value, mut entry: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let copy = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & cat >&3; kill $!");
        (entry["command"], entry["args"]) = (json!("bash"), json!(["-c", copy]));
        sandbox.add_server(name, entry);
        let (sender, received) = channel();
        let output = Arc::<Mutex<Option<TcpStream>>>::default();
        let newest = output.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                *newest.lock().unwrap() = Some(connection.try_clone().unwrap());
                let own = Mutex::new(Some(connection.try_clone().unwrap()));
                let (sender, script) = (sender.clone(), script.clone());
                thread::spawn(move || {
                    for line in BufReader::new(connection).lines().map_while(Result::ok) {
                        let message: Value = serde_json::from_str(&line).unwrap();
                        let method = message["method"].as_str().unwrap_or_default();
                        if let Some(mut reply) = routine_reply(&script, method) {
                            reply["id"] = message["id"].clone();
                            write(&own, reply);
                        }
                        let _ = sender.send(message);
                    }
                });
            }
        });
        Self { output, received }
    }

    /// One with the tool `t`, and these capabilities too.
    pub fn with(sandbox: &Sandbox, version: &str, mut capabilities: Value) -> Self {
        capabilities["tools"] = json!({});
        Self::add(
            sandbox,
            "p",
            json!({"version": version, "capabilities": capabilities}),
            json!({}),
        )
    }

    /// The next message that is `wanted`. Earlier ones are dropped.
    pub fn next(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let receive = || self.received.recv_timeout(DEADLINE).expect("a message for the server");
        std::iter::repeat_with(receive).find(wanted).unwrap()
    }

    pub fn expect(&self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    /// For writing text that is too long to build as JSON.
    pub fn output(&self) -> TcpStream {
        self.output.lock().unwrap().as_ref().unwrap().try_clone().unwrap()
    }

    pub fn send(&self, message: Value) {
        write(&self.output, message);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Answers the next request with this method, and returns that request.
    pub fn answer(&self, method: &str, result: Value) -> Value {
        let request = self.expect(method);
        self.send(json!({"id": request["id"], "result": result}));
        request
    }

    pub fn fail(&self, method: &str, error: Value) {
        self.send(json!({"id": self.expect(method)["id"], "error": error}));
    }
}

pub fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}
