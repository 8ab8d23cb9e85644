//! Systems with no service manager that Clarvis knows.

use std::path::{Path, PathBuf};

use clarvis_proto::endpoint::Places;

use crate::failure::{Failure, Result};

pub const NAME: &str = "the service manager";

fn refusal() -> Failure {
    Failure::usage("the daemon can be installed as a service only with systemd or launchd")
        .hint("none is needed: any `clarvis` command starts the daemon")
}

pub fn files(_places: &Places) -> Vec<PathBuf> {
    Vec::new()
}

pub fn is_installed(_places: &Places) -> bool {
    false
}

pub fn write(_places: &Places, _program: &Path) -> Result<()> {
    Err(refusal())
}

pub fn activate(_places: &Places) -> Result<()> {
    Err(refusal())
}

pub fn start(_places: &Places) -> bool {
    false
}

pub fn remove(_places: &Places) -> Result<bool> {
    Ok(false)
}
