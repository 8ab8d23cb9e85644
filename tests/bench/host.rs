//! A minimal MCP host on blocking pipes, which checks every reply.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use clarvis_tests::Cmd;
use memchr::memmem;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::echo;

pub struct Host {
    child: Child,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    sent: u64,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<u64>,
}

impl Host {
    /// Starts a server or a bridge, and waits for nothing.
    pub fn spawn(command: Cmd) -> Self {
        let mut command = command.into_std();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let input = BufWriter::new(child.stdin.take().unwrap());
        let output = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
        Self { child, input, output, line: Vec::new(), sent: 0 }
    }

    pub fn connect(command: Cmd) -> Self {
        let mut host = Self::spawn(command);
        host.shake_hands();
        host
    }

    pub fn shake_hands(&mut self) {
        let info = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        self.request("initialize", hello);
        writeln!(self.input, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)
            .unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn send(&mut self, method: &str, params: impl std::fmt::Display) {
        self.sent += 1;
        let id = self.sent;
        writeln!(
            self.input,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        )
        .unwrap();
    }

    fn read_line(&mut self) {
        // Writing only when there is nothing to read batches requests, as an event loop would.
        if self.output.buffer().is_empty() {
            self.input.flush().unwrap();
        }
        self.line.clear();
        assert!(self.output.read_until(b'\n', &mut self.line).unwrap() > 0, "it closed its output");
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.input.flush().unwrap();
        loop {
            self.read_line();
            let mut reply: Value = serde_json::from_slice(&self.line).unwrap();
            if reply["id"] == self.sent {
                let result = &reply["result"];
                assert!(result.is_object() && result["isError"] != true, "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    pub fn count_tools(&mut self) -> usize {
        let (mut count, mut params) = (0, json!({}));
        loop {
            let page = self.request("tools/list", params);
            count += page["tools"].as_array().unwrap().len();
            match page.get("nextCursor") {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return count,
            }
        }
    }

    fn send_echo(&mut self) {
        let id = self.sent + 1;
        self.send(
            "tools/call",
            format_args!(r#"{{"name":"echo","arguments":{{"text":"<{id}>"}}}}"#),
        );
    }

    fn receive_echo(&mut self) {
        loop {
            self.read_line();
            if let Some(id) = serde_json::from_slice::<Envelope>(&self.line).unwrap().id {
                let own = memmem::find(&self.line, format!("<{id}>").as_bytes()).is_some();
                assert!(own, "a wrong reply: {}", String::from_utf8_lossy(&self.line));
                return;
            }
        }
    }

    /// Times this many `echo` calls, `in_flight` at a time.
    pub fn echo(&mut self, calls: usize, in_flight: usize) -> Duration {
        let start = Instant::now();
        (0..in_flight).for_each(|_| self.send_echo());
        for received in 0..calls {
            self.receive_echo();
            if received + in_flight < calls {
                self.send_echo();
            }
        }
        start.elapsed()
    }

    /// Times one call of the `text` or `structured` tool, without the check that follows it.
    pub fn bulk(&mut self, tool: &str, bytes: usize) -> Duration {
        let start = Instant::now();
        self.send("tools/call", json!({"name": tool, "arguments": {"bytes": bytes}}));
        self.input.flush().unwrap();
        self.read_line();
        let elapsed = start.elapsed();
        echo::check_bulk(tool, bytes, &self.line);
        elapsed
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
