//! Reads a server's stdout as messages, and its stderr into its log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clarvis_proto::MAX_MCP_MESSAGE;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::{Instant, timeout_at};

use crate::error::Result;
use crate::json::Members;
use crate::mcp::framing::{Frame, Framer, member_of_fragments};
use crate::mcp::log::{self, Log};
use crate::mcp::transport::{Inbox, too_large};
use crate::platform;
use crate::secret::Redactor;
use crate::work::blocking;

/// Other tasks get their turn after this many bytes or lines of one server's output.
const BYTES_PER_TURN: usize = 64 << 10;
const LINES_PER_TURN: usize = 128;
/// After this many lines for the log, the reader pauses. A server that prints without end then takes
/// a small share of the daemon's thread, and its pipe holds it back.
const LOG_LINES_PER_PAUSE: usize = 64;
const LOG_PAUSE: Duration = Duration::from_millis(1);
/// How long an oversized line may take to end before the stream counts as broken.
const SKIP_TIMEOUT: Duration = Duration::from_secs(3);
/// How much of stderr an error quotes.
const QUOTED_LINES: usize = 10;
const QUOTED_WIDTH: usize = 200;

/// The last lines of stderr.
pub type StderrTail = Arc<Mutex<VecDeque<String>>>;

/// Keeps a flood or a long line from holding up other sessions.
#[derive(Default)]
struct Turn {
    bytes: usize,
    lines: usize,
    log_lines: usize,
}

impl Turn {
    async fn count_log_line(&mut self) {
        self.log_lines += 1;
        if self.log_lines >= LOG_LINES_PER_PAUSE {
            *self = Self::default();
            tokio::time::sleep(LOG_PAUSE).await;
        }
    }

    async fn count(&mut self, bytes: usize, lines: usize) {
        (self.bytes, self.lines) = (self.bytes + bytes, self.lines + lines);
        if self.bytes >= BYTES_PER_TURN || self.lines >= LINES_PER_TURN {
            (self.bytes, self.lines) = (0, 0);
            tokio::task::yield_now().await;
        }
    }
}

pub async fn read_stderr(
    mut stderr: ChildStderr,
    log: Arc<Log>,
    redactor: Arc<Redactor>,
    tail: StderrTail,
) {
    let (mut framer, mut turn) = (Framer::new(log::MAX_LINE), Turn::default());
    loop {
        let count = stderr.read_buf(framer.input()).await.unwrap_or(0);
        if count == 0 {
            framer.end();
        }
        while let Some(frame) = framer.next_frame() {
            let (Frame::Line(line) | Frame::TooLong(line)) = frame else { continue };
            let mut line = log::printable(&line, &redactor);
            log.push(&line);
            if !line.trim().is_empty() {
                line.truncate(line.floor_char_boundary(QUOTED_WIDTH));
                line.shrink_to_fit();
                let mut tail = tail.lock();
                if tail.len() == QUOTED_LINES {
                    tail.pop_front();
                }
                tail.push_back(line);
            }
            turn.count_log_line().await;
        }
        if count == 0 {
            return;
        }
        turn.count(count, 0).await;
    }
}

/// Adds a line that is no message to the log, which keeps only its start.
fn log_noise(inbox: &Inbox, line: &[u8]) {
    inbox.log(&String::from_utf8_lossy(&line[..line.len().min(log::MAX_LINE)]));
}

/// True for a printed array, such as a table's rows, which would be costly to try as a batch.
/// A real batch has a `jsonrpc` member near one of its ends.
fn is_stray_array(line: &[u8]) -> bool {
    let length = line.len().min(BYTES_PER_TURN);
    let ends = [&line[..length], &line[line.len() - length..]];
    line.trim_ascii_start().starts_with(b"[")
        && ends.iter().all(|end| memchr::memmem::find(end, br#""jsonrpc""#).is_none())
}

async fn is_whole_object(line: &Bytes) -> bool {
    let line = line.clone();
    blocking(move || Ok(Members::scan(&line).is_some())).await.unwrap_or(false)
}

/// Follows the `Content-Length` headers of a server that frames its messages as LSP does.
#[derive(Default)]
struct Headers {
    /// The length that the current block of headers has given.
    length: Option<usize>,
    /// The next frame is a body.
    expects_body: bool,
    /// It has sent a message on a line of its own, so later headers are only noise.
    is_line_framed: bool,
}

impl Headers {
    /// True when `line` belongs to a block of headers.
    fn take(&mut self, line: &[u8], framer: &mut Framer) -> bool {
        if std::mem::take(&mut self.expects_body) || self.is_line_framed {
            return false;
        }
        let start = String::from_utf8_lossy(&line[..line.len().min(64)]).to_ascii_lowercase();
        if let Some(length) = start.strip_prefix("content-length:") {
            self.length = length.trim().parse().ok().filter(|length| *length <= MAX_MCP_MESSAGE);
            return self.length.is_some();
        }
        match self.length.take() {
            Some(length) if line.is_empty() => {
                framer.expect_length(length);
                self.expects_body = true;
            }
            Some(length) if start.starts_with("content-type:") => self.length = Some(length),
            _ => {
                self.is_line_framed = memchr::memmem::find(line, br#""jsonrpc""#).is_some();
                return false;
            }
        }
        true
    }
}

/// Delivers messages until the stream ends. An oversized reply fails its own request alone,
/// provided that it ends and says which request it answers.
pub async fn read_stdout(stdout: &mut ChildStdout, inbox: &Inbox) -> Result<()> {
    let mut framer = Framer::new(MAX_MCP_MESSAGE);
    let (mut turn, mut headers, mut is_enlarged) = (Turn::default(), Headers::default(), false);
    let mut skipping: Option<(Vec<u8>, Instant)> = None;
    loop {
        let reading = stdout.read_buf(framer.input());
        let count = match &skipping {
            None => reading.await,
            Some((_, deadline)) if deadline.elapsed() > Duration::ZERO => return Err(too_large()),
            Some((_, deadline)) => timeout_at(*deadline, reading).await.map_err(|_| too_large())?,
        };
        let count = count.unwrap_or(0);
        if count == 0 {
            framer.end();
        }
        while let Some(frame) = framer.next_frame() {
            match frame {
                Frame::Line(line) if headers.take(&line, &mut framer) => {}
                // If the server died in the middle of it, that is what its caller must hear.
                Frame::Line(line) => {
                    if !line.starts_with(b"{") {
                        turn.count_log_line().await;
                    }
                    match is_stray_array(&line) || (count == 0 && !is_whole_object(&line).await) {
                        true => log_noise(inbox, &line),
                        false => inbox.deliver(line).await,
                    }
                }
                Frame::TooLong(head) => {
                    skipping = Some((head[..256].to_vec(), Instant::now() + SKIP_TIMEOUT));
                }
                Frame::Skipped(tail) => {
                    let head = skipping.take().map(|(head, _)| head).unwrap_or_default();
                    if member_of_fragments("method", &head, &tail).is_some() {
                        let reason = too_large().message;
                        inbox.log(&format!("dropped a notification or a request: {reason}"));
                        continue;
                    }
                    let id = member_of_fragments("id", &head, &tail).and_then(|id| id.parse().ok());
                    inbox.fail(id.ok_or_else(too_large)?, too_large());
                }
            }
            turn.count(0, 1).await;
        }
        if count == 0 {
            return if skipping.is_some() { Err(too_large()) } else { Ok(()) };
        }
        if framer.held().len() > BYTES_PER_TURN && !std::mem::replace(&mut is_enlarged, true) {
            platform::enlarge_pipe(stdout);
        }
        turn.count(count, 0).await;
    }
}
