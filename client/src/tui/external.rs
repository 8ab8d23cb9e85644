//! The commands that start the person's editor and pager.

use std::env;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use clarvis_proto::v1::{Location, ProblemKind};

use crate::failure::{Failure, Result};
use crate::{escape, platform};

/// The first of `variables` that is set holds a program's path or a command line.
fn configured(variables: &[&str], default: &str) -> Command {
    let mut values = variables.iter().filter_map(|name| env::var(name).ok());
    let value = values.find(|value| !value.trim().is_empty()).unwrap_or_else(|| default.into());
    let words =
        shlex::split(&value).filter(|words| !words.is_empty() && !Path::new(&value).is_file());
    let words = words.unwrap_or_else(|| vec![value]);
    let mut command = platform::command(&words[0]);
    command.args(&words[1..]);
    command
}

/// Opens a file at a line, which editors spell in three ways.
pub fn editor(Location { file, line, .. }: &Location) -> Command {
    let mut command =
        configured(&["VISUAL", "EDITOR"], if cfg!(windows) { "notepad" } else { "vi" });
    let program = Path::new(command.get_program()).file_stem().unwrap_or_default();
    let line = line.max(&1);
    let arguments = match &*program.to_string_lossy() {
        "code" | "code-insiders" | "codium" | "cursor" => {
            vec!["--goto".into(), format!("{file}:{line}")]
        }
        "hx" | "subl" | "zed" => vec![format!("{file}:{line}")],
        "notepad" => vec![file.clone()],
        _ => vec![format!("+{line}"), file.clone()],
    };
    command.args(arguments);
    command
}

/// Shows `text`, with its escape sequences spelled out.
pub fn pager(text: &str) -> Result<Command> {
    let mut input = tempfile::tempfile()?;
    input.write_all(escape::block(text).as_bytes())?;
    input.rewind()?;
    let mut command = configured(&["PAGER"], if cfg!(windows) { "more.com" } else { "less" });
    // With -F, less would leave a short text at once, and the TUI would cover it.
    command.stdin(input).env("LESS", env::var("LESS").unwrap_or_default() + " -+F");
    Ok(command)
}

/// Runs one of these commands to its end.
pub async fn run(mut command: Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = tokio::task::spawn_blocking(move || command.status()).await;
    status.map_err(std::io::Error::other)?.map(drop).map_err(|error| {
        Failure::new(ProblemKind::Failed, format!("cannot run `{program}`: {error}"))
            .hint("set EDITOR and PAGER to programs that are installed")
    })
}
