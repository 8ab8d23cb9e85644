//! `clarvis daemon install` and `uninstall`.

use std::env;
use std::path::PathBuf;

use clarvis_proto::endpoint::{Lock, Places, canonicalize};
use clarvis_proto::v1::ProblemKind;
use serde_json::json;

use super::{StopArgs, fetch_status, stop};
use crate::connect::{connect, daemon_program};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::platform::service;
use crate::{output, words};

pub async fn install(context: &Context) -> Result<()> {
    let places = Places::from_env()?;
    service::write(&places, &lasting_path(daemon_program()?))?;

    // Attached clients reconnect when the daemon stops, and must not start another of their own.
    let handover = Lock::start(&places)?;
    handover.take()?;
    stop(&StopArgs::default()).await?;
    service::activate(&places)?;
    drop(handover);

    let status = fetch_status(connect().await?).await?;
    if status.manager != service::NAME {
        let message = format!("the service is installed, but {} did not start it", service::NAME);
        return Err(Failure::new(ProblemKind::Failed, message).hint("see `clarvis daemon logs`"));
    }
    let files = file_names(&places);
    if context.json {
        return output::json(&json!({"manager": service::NAME, "files": files, "pid": status.pid}));
    }
    for file in &files {
        output::line(format!("Wrote {}", words::path(file)))?;
    }
    output::line(format!("The daemon now runs under {} (pid {}).", service::NAME, status.pid))
}

pub fn uninstall(context: &Context) -> Result<()> {
    let places = Places::from_env()?;
    let removed = if service::remove(&places)? { file_names(&places) } else { Vec::new() };
    if context.json {
        return output::json(&json!({"removed": removed}));
    }
    if removed.is_empty() {
        return output::line("`clarvis daemon install` has installed nothing.");
    }
    for file in &removed {
        output::line(format!("Removed {}", words::path(file)))?;
    }
    output::line("Commands start the daemon themselves again.")
}

fn file_names(places: &Places) -> Vec<String> {
    service::files(places).iter().map(|file| file.to_string_lossy().into_owned()).collect()
}

/// Prefers a link on `PATH` to the file it leads to. Homebrew and Nix keep each version in a
/// directory of its own, and delete it after an upgrade.
fn lasting_path(program: PathBuf) -> PathBuf {
    let (path, target) = (env::var_os("PATH").unwrap_or_default(), canonicalize(&program).ok());
    env::split_paths(&path)
        .map(|directory| directory.join("clarvisd"))
        .find(|link| link.is_absolute() && link.is_symlink() && canonicalize(link).ok() == target)
        .unwrap_or(program)
}
