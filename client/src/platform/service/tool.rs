//! What installing a service takes, under either manager.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use clarvis_proto::v1::ProblemKind;

use crate::failure::{Failure, Result};
use crate::platform::command;

/// Tells our files from those that a person wrote.
pub const MARK: &str = "Written by `clarvis daemon install`";

/// Runs `systemctl` or `launchctl`. A failure quotes it.
pub fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let failed = |reason: &str| {
        let message = format!("`{program} {}` failed: {}", arguments.join(" "), reason.trim());
        Failure::new(ProblemKind::Failed, message)
    };
    let output = command(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| failed(&error.to_string()))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(())
}

/// A path as it can stand in a unit or a property list.
pub fn text(path: &Path) -> Result<&str> {
    path.to_str().filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
        Failure::usage(format!("a service cannot use the path {path:?}"))
            .hint("use one in UTF-8, without control characters")
    })
}

/// Whether one of our files is at `path`. Somebody else's file is an error.
pub fn is_ours(path: &Path) -> Result<bool> {
    match fs_err::read(path) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(MARK) => Ok(true),
        Ok(_) => Err(Failure::usage(format!("{} was not written by Clarvis", path.display()))
            .hint("move it away first")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Replaces `path` whole, so that the manager never reads half a file.
pub fn save(path: &Path, contents: &str) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs_err::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(contents.as_bytes())?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}
