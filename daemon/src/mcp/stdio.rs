//! The transport over a child's standard streams.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use clarvis_proto::MAX_MCP_MESSAGE;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::framing::{Frame, Framer, member_of_fragments};
use super::log::{self, Log};
use super::transport::{Inbox, Medium, Outgoing, Transport, too_large};
use super::wire;
use crate::error::{Kind, Result};
use crate::json::Members;
use crate::platform;
use crate::process::{Process, Spawned};
use crate::secret::Redactor;

const QUEUED_MESSAGES: usize = 256;
/// What a pipe holds at first. The OS rations larger ones, so they are for servers that need them.
const SMALL_PIPE: usize = 64 << 10;
/// How long an oversized line may take to end before the stream counts as broken.
const SKIP_PATIENCE: Duration = Duration::from_secs(3);
/// How long to wait for the last output and the exit status, which may come in either order.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// How much of stderr an error quotes.
const QUOTED_LINES: usize = 10;
const QUOTED_WIDTH: usize = 200;

pub struct Stdio {
    queue: mpsc::Sender<Bytes>,
    process: Process,
    /// Cancelling closes the child's stdin and, with the readers' handles gone, stops the tree.
    closing: CancellationToken,
    _on_drop: DropGuard,
}

type Quote = Arc<Mutex<VecDeque<String>>>;

impl Stdio {
    pub fn new(child: Spawned, inbox: Inbox, log: Arc<Log>, redactor: Arc<Redactor>) -> Self {
        let Spawned { stdin, stdout, stderr, process } = child;
        let (queue, queued) = mpsc::channel(QUEUED_MESSAGES);
        let closing = CancellationToken::new();
        let quote = Quote::default();
        log.note(&format!("started process {}", process.pid()));
        tokio::spawn(write(stdin, queued, closing.clone()));
        let stderr = tokio::spawn(keep_stderr(stderr, log.clone(), redactor, quote.clone()));
        let watcher = Watcher { process: process.clone(), inbox, log, stderr, quote };
        tokio::spawn(watcher.run(stdout, closing.clone()));
        Self { queue, process, _on_drop: closing.clone().drop_guard(), closing }
    }
}

#[async_trait]
impl Transport for Stdio {
    async fn send(&self, message: Outgoing<'_>) -> Result<()> {
        // When the pipe has broken, the watcher is about to fail the request with the exit status.
        let _ = self.queue.send(message.body).await;
        Ok(())
    }

    fn medium(&self) -> Medium {
        Medium::Pipe
    }

    async fn close(&self) {
        self.closing.cancel();
        self.process.stop().await;
    }
}

/// Writes whatever is queued in one go, so that many calls in flight cost one system call.
async fn write(
    mut stdin: ChildStdin,
    mut queued: mpsc::Receiver<Bytes>,
    closing: CancellationToken,
) {
    let writing = async {
        let mut messages = Vec::new();
        while queued.recv_many(&mut messages, QUEUED_MESSAGES).await > 0 {
            let mut lines = Vec::with_capacity(messages.iter().map(|body| body.len() + 1).sum());
            for body in messages.drain(..) {
                wire::append_on_one_line(&mut lines, &body);
                lines.push(b'\n');
            }
            if lines.len() > SMALL_PIPE {
                platform::enlarge_pipe(&stdin);
            }
            if stdin.write_all(&lines).await.is_err() {
                closing.cancel();
                return;
            }
        }
    };
    // Writing goes first, so that a last cancellation notice precedes the end of input.
    tokio::select! {
        biased;
        () = writing => {}
        () = closing.cancelled() => {}
    }
}

async fn keep_stderr(
    mut stderr: ChildStderr,
    log: Arc<Log>,
    redactor: Arc<Redactor>,
    quote: Quote,
) {
    let mut framer = Framer::new(log::MAX_LINE);
    loop {
        let ended = stderr.read_buf(framer.input()).await.unwrap_or(0) == 0;
        if ended {
            framer.end();
        }
        while let Some(frame) = framer.next_frame() {
            let (Frame::Line(line) | Frame::TooLong(line)) = frame else { continue };
            let mut line = log::printable(&line, &redactor);
            log.push(&line);
            if !line.trim().is_empty() {
                line.truncate(line.floor_char_boundary(QUOTED_WIDTH));
                line.shrink_to_fit();
                let mut quote = quote.lock();
                if quote.len() == QUOTED_LINES {
                    quote.pop_front();
                }
                quote.push_back(line);
            }
        }
        if ended {
            return;
        }
        // A flood must not keep other sessions waiting.
        tokio::task::yield_now().await;
    }
}

/// Delivers lines until the stream ends. An oversized reply fails its own request alone, provided
/// that it ends and says which request it answers.
async fn read(stdout: &mut ChildStdout, inbox: &Inbox) -> Result<()> {
    let mut framer = Framer::new(MAX_MCP_MESSAGE);
    let mut enlarged = false;
    let mut skipping: Option<(Vec<u8>, tokio::time::Instant)> = None;
    loop {
        let reading = stdout.read_buf(framer.input());
        let count = match &skipping {
            None => reading.await,
            Some((_, deadline)) if deadline.elapsed() > Duration::ZERO => return Err(too_large()),
            Some((_, deadline)) => {
                tokio::time::timeout_at(*deadline, reading).await.map_err(|_| too_large())?
            }
        };
        let ended = count.unwrap_or(0) == 0;
        if ended {
            framer.end();
        }
        let mut delivered = 0;
        while let Some(frame) = framer.next_frame() {
            match frame {
                // The server died in the middle of it, which is what its caller must hear.
                Frame::Line(line) if ended && Members::scan(&line).is_none() => {
                    inbox.log(&String::from_utf8_lossy(&line));
                }
                Frame::Line(line) => {
                    delivered += line.len() + 1;
                    inbox.deliver(line).await;
                }
                Frame::TooLong(head) => {
                    let deadline = tokio::time::Instant::now() + SKIP_PATIENCE;
                    skipping = Some((head[..256].to_vec(), deadline));
                }
                Frame::Skipped(tail) => {
                    let head = skipping.take().map(|(head, _)| head).unwrap_or_default();
                    if member_of_fragments("method", &head, &tail).is_some() {
                        inbox.log(&format!(
                            "dropped a notification or a request: {}",
                            too_large().message
                        ));
                        continue;
                    }
                    let id = member_of_fragments("id", &head, &tail).and_then(|id| id.parse().ok());
                    inbox.fail(id.ok_or_else(too_large)?, too_large());
                }
            }
        }
        if ended {
            return if skipping.is_some() { Err(too_large()) } else { Ok(()) };
        }
        // A flood or a long line must not keep other sessions waiting.
        if delivered + framer.held().len() > SMALL_PIPE {
            if !std::mem::replace(&mut enlarged, true) {
                platform::enlarge_pipe(stdout);
            }
            tokio::task::yield_now().await;
        }
    }
}

/// Reads stdout, and says why the connection ended.
struct Watcher {
    process: Process,
    inbox: Inbox,
    log: Arc<Log>,
    stderr: JoinHandle<()>,
    quote: Quote,
}

impl Watcher {
    async fn run(self, mut stdout: ChildStdout, closing: CancellationToken) {
        let Self { process, inbox, log, stderr, quote } = self;
        let gone = async {
            tokio::select! {
                _ = process.exited() => {}
                () = closing.cancelled() => process.stop().await,
            }
            // A descendant may hold the pipe open.
            tokio::time::sleep(LAST_WORDS).await;
        };
        let outcome = tokio::select! {
            outcome = read(&mut stdout, &inbox) => outcome,
            () = gone => Ok(()),
        };
        let reason = match outcome {
            Err(error) => error,
            Ok(()) => {
                let mut message = match timeout(LAST_WORDS, process.exited()).await {
                    Ok(exit) => format!("it {exit}"),
                    Err(_) => "it closed its standard output".to_owned(),
                };
                let _ = timeout(LAST_WORDS, stderr).await;
                log.note(&format!("process {} ended: {message}", process.pid()));
                message.extend(quote.lock().iter().flat_map(|line| ["\n  | ", line]));
                Kind::Unreachable.error(message)
            }
        };
        inbox.lost(reason);
    }
}
