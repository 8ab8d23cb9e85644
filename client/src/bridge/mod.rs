//! `clarvis mcp serve`: the stdio end of the bridge. It moves bytes, and never reads them as MCP.
//!
//! To outlive a daemon it keeps the input that no checkpoint covers yet, and the daemon's opaque
//! state. The next daemon works out from those which requests to answer, and how.

mod input;

use std::env;
use std::time::Duration;

use clarvis_proto::problem;
use clarvis_proto::v1::bridge_client::BridgeClient;
use clarvis_proto::v1::{self, LoginMode, ProblemKind, activity};
use tokio::io::AsyncWriteExt;

use self::input::Input;
use crate::connect::{self, Link};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::platform::{pipe, stdio};
use crate::{follow, output};

/// How many streams in a row may end without any output before the bridge gives up.
const MAX_FRUITLESS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const DRAIN_PAUSE: Duration = Duration::from_millis(250);
/// How often an idle bridge looks for a daemon that somebody else restarts, at doubling intervals.
const LOOKS: u32 = 11;

#[derive(clap::Args)]
pub struct Args {
    /// Serve this server alone, under its own tool names
    #[arg(value_name = "SERVER")]
    server: Option<String>,
    /// Offer a search tool and a call tool instead of every tool
    #[arg(long)]
    search: bool,
    /// The longest message that the host takes; a longer result is saved to a file [default: 10]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(1..=1024))]
    max_message: Option<u64>,
}

fn opening(context: &Context, args: Args) -> Result<v1::BridgeOpen> {
    let mut options = context.options("bridge")?;
    // Questions go to the host, and a login must not hold up the other servers.
    options.can_ask = false;
    if options.login() == LoginMode::Wait {
        options.set_login(LoginMode::Background);
    }
    // A host passes on a reference to an unset variable as it is written.
    options.env.retain(|name, value| {
        *value != format!("${{{name}}}") && *value != format!("${{env:{name}}}")
    });
    let project = env::var("CLAUDE_PROJECT_DIR").ok().filter(|path| {
        let path = std::path::Path::new(path);
        path.is_absolute() && path.is_dir()
    });
    let follow_roots = project.is_none() && context.workspace.is_none();
    options.cwd = project.unwrap_or(options.cwd);
    Ok(v1::BridgeOpen {
        options: Some(options),
        server: args.server.unwrap_or_default(),
        search: args.search,
        max_message: args.max_message.unwrap_or_default() << 20,
        process_group: stdio::process_group(),
        follow_roots,
        ..Default::default()
    })
}

/// Stderr is the host's log for this server.
fn show(activity: v1::Activity) {
    match activity.kind {
        Some(activity::Kind::Login(prompt)) => follow::send_to_login(&prompt),
        Some(activity::Kind::Warning(problem)) => output::warning(&problem),
        Some(activity::Kind::LoginFinished(v1::LoginFinished {
            problem: Some(problem), ..
        })) => output::warning(&problem),
        _ => {}
    }
}

struct Relay {
    /// For the next stream, with the latest state.
    open: v1::BridgeOpen,
    input: Input,
    stdout: stdio::Stdout,
    /// The last byte written was not a newline.
    mid_line: bool,
    fruitless: u32,
}

impl Relay {
    /// Carries one stream to its end. It fails only when going on is pointless.
    async fn carry(&mut self, link: Link) -> Result<()> {
        self.fruitless += 1;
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
                (self.open.pending_is_doubtful, self.fruitless) = (was_doubtful, 0);
                tokio::time::sleep(DRAIN_PAUSE).await;
                return Ok(());
            }
        };
        self.fruitless -= u32::from(!self.is_awaited());
        while let Ok(Some(next)) = outputs.message().await {
            self.write(&next.data).await?;
            self.fruitless = 0;
            if !next.state.is_empty() {
                self.open.state = next.state.to_vec().into();
            }
            if let Some(checkpoint) = next.checkpoint {
                self.input.confirm(&checkpoint);
                (self.open.pending, self.open.pending_is_doubtful) = (checkpoint.pending, false);
            }
            next.activity.into_iter().for_each(show);
        }
        if self.mid_line {
            // The host skips the broken line, and its request is answered again.
            self.write(b"\n").await?;
        }
        Ok(())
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
        if self.fruitless >= MAX_FRUITLESS {
            return Err(Failure::cut_off());
        } else if self.fruitless > 0 {
            tokio::time::sleep(FIRST_PAUSE * 2u32.pow(self.fruitless)).await;
        }
        let restarted = async {
            for look in 0..LOOKS {
                tokio::time::sleep(FIRST_PAUSE * 2u32.pow(look)).await;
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

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let (open, (stdin, stdout)) = (opening(context, args)?, stdio::streams()?);
    let mut relay = Relay { open, input: Input::new(stdin), stdout, mid_line: false, fruitless: 0 };
    let mut daemon = Some(connect::connect().await?);
    while let Some(link) = daemon {
        relay.carry(link).await?;
        daemon = relay.next_daemon().await?;
    }
    Ok(())
}
