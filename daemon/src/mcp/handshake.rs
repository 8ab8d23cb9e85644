//! Finds out which era a server speaks, and what it offers.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use super::catalog::{Era, Hello};
use super::request::{Request, Requester};
use super::transport::Medium;
use super::wire::{self, HANDSHAKE_VERSIONS, Reply, STATELESS};
use crate::error::{Cause, Error, Kind, Result};
use crate::json::{Json, Members};

/// How long `server/discover` goes unanswered before `initialize` is sent too.
///
/// Silence may be an older server that ignores the probe, or any server that is slow to start.
/// Both requests then wait in its input and its answers tell the two apart, so this is no verdict.
/// An HTTP server answers every request, so there the wait is long.
fn discover_timeout(requester: &Requester, era: Era) -> Duration {
    let answer_expected = era == Era::Stateless || requester.transport.medium() == Medium::Http;
    Duration::from_secs(if answer_expected { 20 } else { 1 })
}

/// How long a server that answered the probe late gets to answer `initialize` as well.
const SECOND_ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

fn hello(version: &str, result: &Members, server_info: Option<Json>) -> Hello {
    let capabilities = result.get("capabilities").filter(|value| value.is_object());
    Hello {
        version: version.to_owned(),
        capabilities: capabilities.map_or(Json::EMPTY_OBJECT, Json::detached),
        server_info: server_info.filter(Json::is_object).map(|info| info.detached()),
        instructions: result.text("instructions").map(Into::into),
    }
}

fn unsupported(versions: &[String]) -> Error {
    let oldest = HANDSHAKE_VERSIONS[HANDSHAKE_VERSIONS.len() - 1];
    let theirs = versions.join(", ");
    Kind::Failed
        .error(format!("it speaks MCP {theirs}, and Clarvis speaks {oldest} to {STATELESS}"))
        .hint("upgrade Clarvis, or use another version of the server")
}

/// `Ok(None)` means that the server is of the `initialize` era.
async fn discover(requester: &Requester) -> Result<Option<Hello>> {
    let request = Request::new("server/discover", Members::default());
    let supported = |error: &Error| -> Option<Vec<String>> {
        (wire::error_code(error)? == wire::UNSUPPORTED_VERSION).then_some(())?;
        wire::error_data(error, "supported")?.parse().ok()
    };
    let ours = |versions: &[String]| versions.iter().any(|version| version == STATELESS);
    let mut outcome = requester.ask_in_version(Some(STATELESS), &request, None).await;
    if outcome.as_ref().err().and_then(supported).is_some_and(|versions| ours(&versions)) {
        // The server asks for a retry with a version from its list.
        outcome = requester.ask_in_version(Some(STATELESS), &request, None).await;
    }
    let versions: Vec<String> = match outcome {
        Ok(Reply { members, .. }) => {
            let versions = members.get("supportedVersions").and_then(|list| list.parse().ok());
            let versions: Vec<String> = versions.unwrap_or_default();
            if ours(&versions) {
                let info = members.get("_meta").and_then(|meta| meta.get(wire::META_SERVER));
                return Ok(Some(hello(STATELESS, &members, info)));
            }
            versions
        }
        Err(error) => match error.cause() {
            Some(Cause::Rpc(_) | Cause::Rejected(_)) => supported(&error).unwrap_or_default(),
            // Some older HTTP servers answer an unknown method with a 500.
            None if requester.transport.medium() != Medium::Pipe
                && matches!(error.kind, Kind::Failed | Kind::OutcomeUnknown) =>
            {
                Vec::new()
            }
            _ => return Err(error),
        },
    };
    let older = versions.iter().any(|version| HANDSHAKE_VERSIONS.contains(&version.as_str()));
    if versions.is_empty() || older { Ok(None) } else { Err(unsupported(&versions)) }
}

/// The revision to try when a server has answered `initialize` for `refused` with an error. It
/// should have named a revision of its own instead.
fn older_version(refused: &str, error: &Error) -> Option<&'static str> {
    let Some(Cause::Rpc(object)) = error.cause() else { return None };
    let mut older = HANDSHAKE_VERSIONS.into_iter().filter(|version| *version < refused);
    match wire::error_data(error, "supported").and_then(|list| list.parse::<Vec<String>>().ok()) {
        Some(supported) => older.find(|version| supported.iter().any(|theirs| theirs == version)),
        None if object.borrowed().text_of("message").to_lowercase().contains("version") => {
            older.next()
        }
        None => None,
    }
}

async fn initialize(requester: &Requester) -> Result<Hello> {
    let offer = &requester.dispatcher.setup.offer;
    let of_host = offer.relay().and_then(|host| host.params.members()).unwrap_or_default();
    let mut version = offer.handshake_version().unwrap_or(HANDSHAKE_VERSIONS[0]);
    let result = loop {
        let params = (of_host.clone())
            .with("protocolVersion", Json::of(version))
            .with("capabilities", offer.capabilities())
            .with("clientInfo", offer.client_info());
        match requester.ask_in_version(None, &Request::new("initialize", params), None).await {
            Ok(reply) => break reply.members,
            Err(error) => version = older_version(version, &error).ok_or(error)?,
        }
    };
    let version = result.text("protocolVersion").unwrap_or("no stated revision".into());
    if !HANDSHAKE_VERSIONS.contains(&&*version) {
        return Err(unsupported(&[version.into_owned()]));
    }
    Ok(hello(&version, &result, result.get("serverInfo").cloned()))
}

async fn probe(requester: &Requester, era: Era) -> Result<Hello> {
    let mut discovering = pin!(discover(requester));
    if let Ok(verdict) = timeout(discover_timeout(requester, era), &mut discovering).await {
        return match verdict? {
            Some(hello) => Ok(hello),
            None => initialize(requester).await,
        };
    }
    let mut initializing = pin!(initialize(requester));
    tokio::select! {
        biased;
        verdict = &mut discovering => match verdict? {
            // A server of both eras that accepts `initialize` has switched to that era.
            Some(hello) => Ok(timeout(SECOND_ANSWER_TIMEOUT, initializing).await.ok().and_then(Result::ok).unwrap_or(hello)),
            None => initializing.await,
        },
        outcome = &mut initializing => match outcome {
            Ok(hello) => Ok(hello),
            Err(error) => timeout(SECOND_ANSWER_TIMEOUT, discovering).await.unwrap_or(Ok(None))?.ok_or(error),
        },
    }
}

/// Agrees on a revision. The caller bounds the time.
pub(super) async fn negotiate(requester: &Requester, era: Era) -> Result<Hello> {
    // A server of both eras meets a host in the host's era, as it would without Clarvis.
    let era = if requester.dispatcher.setup.offer.handshake_version().is_some() {
        Era::Handshake
    } else {
        era
    };
    let hello = match era {
        Era::Unknown | Era::Stateless => probe(requester, era).await?,
        Era::Handshake => match initialize(requester).await {
            // The server may speak only the stateless revision, or have been upgraded to it.
            Err(error) if matches!(error.cause(), Some(Cause::Rpc(_) | Cause::Rejected(_))) => {
                discover(requester).await.ok().flatten().ok_or(error)?
            }
            outcome => outcome?,
        },
    };
    let _ = requester.dispatcher.version.set(hello.version.clone());
    if hello.version != STATELESS {
        requester.dispatcher.notify("notifications/initialized", &Json::EMPTY_OBJECT).await;
        requester.transport.initialized(&hello.version);
    }
    Ok(hello)
}
