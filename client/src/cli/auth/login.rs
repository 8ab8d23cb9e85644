//! `clarvis mcp login` and `logout`.

use std::future::pending;

use clarvis_proto::v1::auth_client::AuthClient;
use clarvis_proto::v1::{self, LoginPrompt, activity};
use futures::FutureExt;
use serde_json::json;

use crate::connect::{Link, connect};
use crate::context::{Context, by_options};
use crate::failure::{Failure, Result};
use crate::follow::follow;
use crate::output::{self, BOLD, paint};
use crate::{ask, escape};

pub async fn in_browser(context: &Context, server: String) -> Result<()> {
    let link = connect().await?;
    let request = v1::LoginRequest { session: context.one_shot()?, server: server.clone() };
    follow(&link, "Waiting for the login", AuthClient::new(link.clone()).login(request)).await?;
    logged_in(context, &server)
}

/// The login also ends when the redirect reaches the daemon, as it does through a forwarded port.
pub async fn by_pasting(context: &Context, server: String) -> Result<()> {
    let link = connect().await?;
    // The person is the browser.
    let login = v1::LoginMode::Wait.into();
    let session = by_options(v1::SessionOptions { login, ..context.options("cli")? });
    let request = v1::LoginRequest { session, server: server.clone() };
    let mut events = AuthClient::new(link.clone()).login(request).await?.into_inner();
    let mut pasting = pending().boxed_local();
    loop {
        let event = tokio::select! {
            event = events.message() => event?.ok_or_else(Failure::cut_off)?,
            failure = &mut pasting => return Err(failure),
        };
        if let Some(activity::Kind::Login(prompt)) = event.activity.and_then(|it| it.kind) {
            pasting = take_redirect(link.clone(), prompt).boxed_local();
        }
        if event.result.is_some() {
            return logged_in(context, &server);
        }
    }
}

/// Ends only when the input does after a wrong address. The login's own outcome is on its stream.
async fn take_redirect(link: Link, prompt: LoginPrompt) -> Failure {
    output::note(format!(
        "Open this address in a browser on any machine:\n  {}\nAfter you approve, the browser may \
         show an error page. Paste that page's address here.",
        escape::line(&prompt.url)
    ));
    let mut refused = None;
    while let Some(url) = ask::line(if ask::possible() { "Address: " } else { "" }).await {
        if url.trim().is_empty() {
            continue;
        }
        let request = v1::SubmitRedirectRequest { login_id: prompt.id.clone(), url };
        refused =
            AuthClient::new(link.clone()).submit_redirect(request).await.err().map(Failure::from);
        match &refused {
            Some(failure) => output::error(failure.problem()),
            None => break,
        }
    }
    match refused {
        Some(failure) => Failure::silent(failure.exit_code()),
        None => pending().await,
    }
}

fn logged_in(context: &Context, server: &str) -> Result<()> {
    if context.json {
        return output::json(&json!({ "server": server, "logged_in": true }));
    }
    output::line(format!("Logged in to {}.", paint(BOLD, server)))
}

pub async fn forget(context: &Context, server: String) -> Result<()> {
    let request = v1::LogoutRequest { session: context.one_shot()?, server: server.clone() };
    let v1::LogoutResponse { was_logged_in, revoked, warning } =
        AuthClient::new(connect().await?).logout(request).await?.into_inner();
    warning.iter().for_each(output::warning);
    if context.json {
        let report =
            json!({ "server": server, "was_logged_in": was_logged_in, "revoked": revoked });
        return output::json(&report);
    }
    let server = paint(BOLD, &server);
    output::line(match (was_logged_in, revoked) {
        (false, _) => format!("There was no login to {server}."),
        (true, false) => format!("Logged out of {server}."),
        (true, true) => format!("Logged out of {server}, and revoked its tokens."),
    })
}
