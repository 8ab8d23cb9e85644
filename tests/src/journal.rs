//! Reading what fixture servers recorded.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::wait_for;

/// The file of a fixture's `--journal`: every start and every message received, across all the
/// processes of one entry. Each method reads it afresh.
#[derive(Clone)]
pub struct Journal(PathBuf);

impl Journal {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Objects with `pid` and either `event` (`start`, `eof`) or `message`.
    pub fn entries(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(&self.0).unwrap_or_default();
        // The last line may be half written.
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The pid of each process that has started, in order.
    pub fn starts(&self) -> Vec<u32> {
        self.pids("start")
    }

    /// The pid of each process that has seen its stdin close.
    pub fn eofs(&self) -> Vec<u32> {
        self.pids("eof")
    }

    fn pids(&self, event: &str) -> Vec<u32> {
        let entries = self.entries().into_iter().filter(|entry| entry["event"] == event);
        entries.filter_map(|entry| entry["pid"].as_u64()?.try_into().ok()).collect()
    }

    /// Every message received, responses included.
    pub fn messages(&self) -> Vec<Value> {
        let entries = self.entries().into_iter();
        entries.filter_map(|mut entry| entry.get_mut("message").map(Value::take)).collect()
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        self.messages().into_iter().filter(|message| message["method"] == method).collect()
    }

    /// The `tools/call` requests for one tool.
    pub fn calls(&self, tool: &str) -> Vec<Value> {
        let calls = self.received("tools/call").into_iter();
        calls.filter(|call| call["params"]["name"] == tool).collect()
    }

    /// Waits for the `nth` message with this method, counting from 1.
    #[track_caller]
    pub fn wait_received(&self, method: &str, nth: usize) -> Value {
        wait_for(&format!("{method} number {nth}"), || {
            self.received(method).into_iter().nth(nth - 1)
        })
    }

    /// Waits for the `nth` call of a tool, counting from 1.
    #[track_caller]
    pub fn wait_call(&self, tool: &str, nth: usize) -> Value {
        wait_for(&format!("call {nth} of {tool}"), || self.calls(tool).into_iter().nth(nth - 1))
    }
}
