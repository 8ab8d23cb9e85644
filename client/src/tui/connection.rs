//! Keeps a session open, across restarts of the daemon.

use std::time::Duration;

use clarvis_proto::v1::session_event::Event;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{ProblemKind, SessionOptions, WatchServersRequest};

use super::app::Effect;
use super::tasks::{Post, Session};
use crate::connect::connect;
use crate::failure::{Failure, Result};
use crate::{clients, context};

/// Lets whoever restarts or upgrades the daemon finish before we would start one ourselves.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub async fn maintain(options: SessionOptions, mut post: Post) {
    let mut pause = FIRST_PAUSE;
    let mut ever_opened = false;
    loop {
        let mut opened = false;
        let failure = attend(&options, &mut post, &mut opened).await.err();
        ever_opened |= opened;
        match failure {
            _ if opened => {
                pause = FIRST_PAUSE;
                post.send(|app| app.disconnected()).await;
            }
            // A wrong flag, or a daemon that cannot start, is best reported at the shell.
            Some(failure) if !ever_opened && failure.kind() != ProblemKind::OutcomeUnknown => {
                return post.send(|app| app.effects.push(Effect::Quit(Err(failure)))).await;
            }
            Some(failure) => post.send(move |app| app.notices.problem(failure.problem())).await,
            None => {}
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Returns when the session has ended.
async fn attend(options: &SessionOptions, post: &mut Post, opened: &mut bool) -> Result<()> {
    let link = connect().await?;
    let mut events = SessionsClient::new(link.clone()).open(options.clone()).await?.into_inner();
    let Some(Event::Opened(info)) = events.message().await?.and_then(|event| event.event) else {
        return Err(Failure::cut_off());
    };
    let request = WatchServersRequest { session: context::by_id(&info.id) };
    let mut lists = clients::mcp(&link).watch_servers(request).await?.into_inner();
    let servers = lists.message().await?.ok_or_else(Failure::cut_off)?;
    *opened = true;
    post.send(|app| app.connected(Session { link, id: info.id }, servers)).await;
    loop {
        tokio::select! {
            event = events.message() => {
                let Some(event) = event? else { return Ok(()) };
                if let Some(Event::Activity(activity)) = event.event {
                    post.activity(activity).await;
                }
            }
            list = lists.message() => {
                let Some(list) = list? else { return Ok(()) };
                post.send(|app| app.servers_changed(list)).await;
            }
        }
    }
}
