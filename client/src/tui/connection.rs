//! Keeps a session open, across restarts of the daemon.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use clarvis_proto::v1::session_event::Event;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{ProblemKind, SessionOptions, WatchServersRequest};

use super::message::{Effect, Message, Session};
use super::tasks::Outbox;
use crate::connect::connect;
use crate::failure::{Failure, Result};
use crate::{clients, context};

/// The first pause lets whoever restarts the daemon finish before we would start one ourselves.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();

pub async fn maintain(options: SessionOptions, mut outbox: Outbox) {
    let mut pauses = RETRY.build();
    let mut ever_opened = false;
    loop {
        let mut opened = false;
        let failure = hold_session(&options, &mut outbox, &mut opened).await.err();
        ever_opened |= opened;
        match failure {
            _ if opened => {
                pauses = RETRY.build();
                outbox.send(Message::Disconnected).await;
            }
            // A wrong flag, or a daemon that cannot start, is best reported at the shell.
            Some(failure) if !ever_opened && failure.kind() != ProblemKind::OutcomeUnknown => {
                return outbox.send(Effect::Quit(Err(failure))).await;
            }
            Some(failure) => outbox.send(Message::Problem(failure.problem().clone())).await,
            None => {}
        }
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
    }
}

/// Returns when the session has ended.
async fn hold_session(
    options: &SessionOptions,
    outbox: &mut Outbox,
    opened: &mut bool,
) -> Result<()> {
    let link = connect().await?;
    let mut events = SessionsClient::new(link.clone()).open(options.clone()).await?.into_inner();
    let Some(Event::Opened(info)) = events.message().await?.and_then(|event| event.event) else {
        return Err(Failure::cut_off());
    };
    let request = WatchServersRequest { session: context::by_id(&info.id) };
    let mut lists = clients::mcp(&link).watch_servers(request).await?.into_inner();
    let servers = lists.message().await?.ok_or_else(Failure::cut_off)?;
    *opened = true;
    outbox.send(Message::Connected(Session { link, id: info.id }, servers)).await;
    loop {
        tokio::select! {
            event = events.message() => {
                let Some(event) = event? else { return Ok(()) };
                if let Some(Event::Activity(activity)) = event.event {
                    outbox.activity(activity).await;
                }
            }
            list = lists.message() => {
                let Some(list) = list? else { return Ok(()) };
                outbox.send(Message::Servers(list)).await;
            }
        }
    }
}
