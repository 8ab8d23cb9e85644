//! Copying the servers of a host's file into the settings.

use std::path::PathBuf;
use std::sync::Arc;

use super::document::Document;
use super::plan::{Plan, Purpose};
use super::{HostFile, Mode, Report};
use crate::error::{Kind, Result};
use crate::session::Core;
use crate::settings::{Caller, Scope};
use crate::work::blocking;

pub enum ImportSource {
    File(HostFile),
    /// A file whose name and content tell whose it is.
    Path(PathBuf),
}

/// Without a `scope`, one of the workspace's own files goes to local scope and any other to user
/// scope: a project's relative paths must not start to apply everywhere.
pub async fn import(
    core: &Core,
    caller: &Arc<Caller>,
    source: ImportSource,
    scope: Option<Scope>,
    mode: Mode,
) -> Result<Report> {
    if scope == Some(Scope::Project) {
        let error = Kind::InvalidArgument.error("servers are imported to local or user scope");
        return Err(error.hint("a project's own files are read where they are"));
    }
    let _lock = super::lock().await;
    let document = blocking(move || match source {
        ImportSource::File(file) => Document::read(&file)?.existing(),
        ImportSource::Path(path) => Document::recognise(&path),
    })
    .await?;
    let file = document.file.clone();
    let mut plan = Plan::make(core, caller, vec![document], scope, Purpose::Import).await?;
    if mode == Mode::Apply {
        plan.carry_out(core).await?;
    }
    Ok(Report::new(file, plan.steps.into_iter().map(|step| step.moved).collect()))
}
