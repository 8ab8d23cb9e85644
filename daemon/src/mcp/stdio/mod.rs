//! The transport over a child's standard streams.

mod input;
mod output;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::output::StderrTail;
use super::log::Log;
use super::transport::{Inbox, Medium, Outgoing, Transport};
use crate::error::{Error, Kind, Result};
use crate::process::{Process, Spawned};
use crate::secret::Redactor;
use crate::{platform, work};

/// How long to wait for the last output and the exit status, which may come in either order.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Stdio {
    input: input::Sender,
    process: Process,
    /// Cancelling closes the child's stdin and stops its process tree.
    closing: CancellationToken,
    _on_drop: DropGuard,
}

impl Stdio {
    pub fn new(child: Spawned, inbox: Inbox, log: Arc<Log>, redactor: Arc<Redactor>) -> Self {
        let Spawned { stdin, stdout, stderr, process } = child;
        let (input, writer) = input::channel();
        let (closing, tail) = (CancellationToken::new(), StderrTail::default());
        log.note(&format!("started process {}", process.pid()));
        tokio::spawn(write(writer, stdin, closing.clone()));
        let stderr = tokio::spawn(output::read_stderr(stderr, log.clone(), redactor, tail.clone()));
        let reader = Reader { process: process.clone(), log, stderr, tail };
        tokio::spawn(reader.run(stdout, inbox, closing.clone()));
        Self { input, process, _on_drop: closing.clone().drop_guard(), closing }
    }
}

impl Transport for Stdio {
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match message.id {
                Some(_) => self.input.send_request(message.body).await,
                None => self.input.send_message(message.body).await,
            }
            Ok(())
        })
    }

    fn medium(&self) -> Medium {
        Medium::Pipe
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.closing.cancel();
            self.process.stop().await;
        })
    }
}

async fn write(writer: input::Writer, stdin: ChildStdin, closing: CancellationToken) {
    // However the writing ends, the server can be asked nothing more.
    let _close = closing.drop_guard_ref();
    let mut is_enlarged = false;
    let enlarge = |stdin: &ChildStdin| {
        if !std::mem::replace(&mut is_enlarged, true) {
            platform::enlarge_pipe(stdin);
        }
    };
    // Writing goes first, so that a last cancellation notice precedes the end of input.
    tokio::select! {
        biased;
        () = writer.run(stdin, enlarge) => {}
        () = closing.cancelled() => {}
    }
}

/// Reads stdout, and says why the connection ended.
struct Reader {
    process: Process,
    log: Arc<Log>,
    stderr: JoinHandle<()>,
    tail: StderrTail,
}

impl Reader {
    async fn run(self, mut stdout: ChildStdout, inbox: Inbox, closing: CancellationToken) {
        let gone = async {
            tokio::select! {
                _ = self.process.exited() => {}
                () = closing.cancelled() => self.process.stop().await,
            }
            // A descendant may hold the pipe open.
            tokio::time::sleep(EXIT_TIMEOUT).await;
        };
        let reading = AssertUnwindSafe(output::read_stdout(&mut stdout, &inbox)).catch_unwind();
        let outcome = tokio::select! {
            outcome = reading => outcome.unwrap_or_else(|_| Err(work::panicked())),
            () = gone => Ok(()),
        };
        inbox.lost(match outcome {
            Err(error) => error,
            Ok(()) => self.describe_exit().await,
        });
    }

    async fn describe_exit(self) -> Error {
        let mut message = match timeout(EXIT_TIMEOUT, self.process.exited()).await {
            Ok(exit) => format!("it {exit}"),
            Err(_) => "it closed its standard output".to_owned(),
        };
        let _ = timeout(EXIT_TIMEOUT, self.stderr).await;
        self.log.note(&format!("process {} ended: {message}", self.process.pid()));
        message.extend(self.tail.lock().iter().flat_map(|line| ["\n  | ", line]));
        Kind::Unreachable.error(message)
    }
}
