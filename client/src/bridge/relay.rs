//! The stdio end of the bridge. It moves bytes, and never reads them as MCP.
//!
//! To outlive a daemon it keeps the input that no checkpoint covers yet, and the daemon's opaque
//! state. The next daemon works out from those which requests to answer, and how.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use clarvis_proto::problem;
use clarvis_proto::v1::bridge_client::BridgeClient;
use clarvis_proto::v1::{self, ProblemKind};
use tokio::io::AsyncWriteExt;

use super::input::Input;
use crate::connect::{self, Link};
use crate::failure::{Failure, Result};
use crate::output;
use crate::platform::{pipe, stdio};

/// How many streams in a row may end without any output before the bridge gives up.
const MAX_EMPTY_STREAMS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const DRAIN_PAUSE: Duration = Duration::from_millis(250);
/// How often an idle bridge looks for a daemon that somebody else restarts, at doubling intervals.
const MAX_DAEMON_CHECKS: usize = 11;
/// After this long without output, an enlarged pipe is given back.
const PIPE_REST: Duration = Duration::from_secs(1);

fn pauses() -> impl Iterator<Item = Duration> {
    let backoff =
        ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(MAX_DAEMON_CHECKS);
    backoff.with_jitter().build()
}

struct Relay {
    /// For the next stream, with the latest state.
    open: v1::BridgeOpen,
    input: Input,
    stdout: stdio::Stdout,
    /// The last byte written was not a newline.
    mid_line: bool,
    /// How many streams in a row have ended without output.
    empty_streams: u32,
}

impl Relay {
    /// Carries one stream to its end. It fails only when going on is pointless.
    async fn carry(&mut self, link: Link) -> Result<()> {
        self.empty_streams += 1;
        let requests = self.input.stream(self.open.clone());
        let was_doubtful = std::mem::replace(&mut self.open.pending_is_doubtful, true);
        let mut outputs = match BridgeClient::new(link).serve(requests).await {
            Ok(response) => response.into_inner(),
            Err(status) => {
                let Some(problem) = problem::attached(&status) else { return Ok(()) };
                if problem.kind() != ProblemKind::Unreachable {
                    return Err(problem.into());
                }
                // It is draining, for as long as other clients' calls take.
                self.input.refused();
                (self.open.pending_is_doubtful, self.empty_streams) = (was_doubtful, 0);
                tokio::time::sleep(DRAIN_PAUSE).await;
                return Ok(());
            }
        };
        self.empty_streams -= u32::from(!self.is_awaited());
        while let Some(next) = self.next_output(&mut outputs).await? {
            self.write(&next.data).await?;
            self.empty_streams = 0;
            if !next.state.is_empty() {
                self.open.state = next.state.to_vec().into();
            }
            if let Some(checkpoint) = next.checkpoint {
                self.input.confirm(&checkpoint);
                (self.open.pending, self.open.pending_is_doubtful) = (checkpoint.pending, false);
            }
            next.activity.into_iter().for_each(super::show);
        }
        if self.mid_line {
            // The host skips the broken line, and its request is answered again.
            self.write(b"\n").await?;
        }
        Ok(())
    }

    /// `None` when the stream has ended.
    async fn next_output(
        &self,
        outputs: &mut tonic::Streaming<v1::BridgeOutput>,
    ) -> Result<Option<v1::BridgeOutput>> {
        // The end of input alone is a script's way to say that it has sent all of its requests.
        let host_gone = async {
            self.input.ended().await;
            stdio::reader_gone().await;
        };
        let at_rest = async {
            while pipe::is_enlarged() {
                tokio::time::sleep(PIPE_REST).await;
                pipe::shrink();
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            next = outputs.message() => Ok(next.ok().flatten()),
            () = host_gone, if !self.mid_line => Err(Failure::silent(0)),
            never = at_rest => never,
        }
    }

    async fn write(&mut self, data: &[u8]) -> Result<()> {
        let Some(last) = data.last() else { return Ok(()) };
        self.mid_line = *last != b'\n';
        pipe::make_room(data.len());
        let written = self.stdout.write_all(data).await;
        output::written(written.and(self.stdout.flush().await))
    }

    fn is_awaited(&self) -> bool {
        !self.open.pending.is_empty() || self.input.has_unconfirmed()
    }

    /// `None` when the host has gone. A daemon that was stopped on purpose stays stopped until the
    /// host needs it.
    async fn next_daemon(&mut self) -> Result<Option<Link>> {
        if self.empty_streams >= MAX_EMPTY_STREAMS {
            return Err(Failure::cut_off());
        } else if let Some(pause) = pauses().take(self.empty_streams as usize).last() {
            tokio::time::sleep(pause).await;
        }
        let restarted = async {
            for pause in pauses() {
                tokio::time::sleep(pause).await;
                if let Ok(Some(link)) = connect::connect_if_running().await {
                    return link;
                }
            }
            std::future::pending().await
        };
        if !self.is_awaited() {
            tokio::select! {
                link = restarted => return Ok(Some(link)),
                more = self.input.more() => if !more { return Ok(None) },
            }
        }
        connect::connect().await.map(Some)
    }
}

pub async fn run(open: v1::BridgeOpen) -> Result<()> {
    let (stdin, stdout, _restorer) = stdio::streams()?;
    let input = Input::new(stdin);
    let mut relay = Relay { open, input, stdout, mid_line: false, empty_streams: 0 };
    let relaying = async {
        let mut daemon = Some(connect::connect().await?);
        while let Some(link) = daemon {
            relay.carry(link).await?;
            daemon = relay.next_daemon().await?;
        }
        Ok(())
    };
    // A task of its own, so that each message does not look at the signals too.
    let signal = tokio::spawn(stdio::stop_signal());
    tokio::select! {
        biased;
        outcome = relaying => outcome,
        Ok(Ok(code)) = signal => Err(Failure::silent(code)),
    }
}
