//! The version handshake. The daemon publishes its version in a file, so only a client that finds
//! it out of date, or stopping, has to ask it anything.

use std::path::Path;
use std::process::Stdio;

use clarvis_proto::endpoint::Places;
use clarvis_proto::v1::daemon_client::DaemonClient;
use clarvis_proto::v1::{ProblemKind, RetireRequest};
use semver::Version;

use super::{Link, daemon_program, off_thread, presence};
use crate::failure::{Failure, Result};
use crate::platform;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The pid of the daemon, if it is stopping or should make way for another.
pub async fn outgoing_daemon(places: &Places) -> Option<u32> {
    let running = presence(places)?;
    if running.stopping {
        return Some(running.pid);
    }
    // A daemon that a niced or limited job started cannot lift that for its servers. A service
    // manager would only start it again in the same way.
    if running.service_program.is_none() && platform::limits::is_more_restricted(running.pid) {
        return Some(running.pid);
    }
    if !is_newer(VERSION, &running.version) {
        return None;
    }
    // If only this client was upgraded, every command would otherwise restart the same daemon.
    let successor = running.service_program.or_else(|| daemon_program().ok())?;
    let version = off_thread(move || version_of(&successor)).await?;
    is_newer(&version, &running.version).then_some(running.pid)
}

/// Returns true once the daemon has stopped, and false if it is busy and serves on for now.
pub async fn retire(link: &Link, pid: u32) -> Result<bool> {
    let reply = DaemonClient::new(link.clone()).retire(RetireRequest { pid }).await;
    match reply.map_err(Failure::from) {
        Ok(reply) => Ok(reply.into_inner().stopped),
        // It went away before it could say so.
        Err(failure) if failure.kind() == ProblemKind::OutcomeUnknown => Ok(true),
        Err(failure) => Err(failure),
    }
}

fn version_of(program: &Path) -> Option<String> {
    let output = platform::command(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).strip_prefix("clarvisd ")?.trim().to_owned())
}

fn is_newer(version: &str, other: &str) -> bool {
    match (Version::parse(version), Version::parse(other)) {
        (Ok(version), Ok(other)) => version.cmp_precedence(&other).is_gt(),
        _ => false,
    }
}
