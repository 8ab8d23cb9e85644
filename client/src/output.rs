//! Data goes to stdout, and everything else to stderr. Colour is dropped where it is not wanted.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use clarvis_proto::v1::{Problem, ProblemKind};
use serde::Serialize;

use crate::failure::{Failure, Result};
use crate::platform::pipe;
use crate::{escape, json, words};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// `text`, escaped to one line, in `style`.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", escape::line(text))
}

/// A reader that has gone away, as `head` does, ends the command quietly.
pub fn written(outcome: io::Result<()>) -> Result<()> {
    outcome.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::silent(0),
        _ => Failure::new(ProblemKind::Failed, format!("cannot write to stdout: {error}")),
    })
}

/// Prints our own text and a line break. The caller has escaped whatever it quotes.
pub fn line(text: impl Display) -> Result<()> {
    written(anstream::stdout().write_all(format!("{text}\n").as_bytes()))
}

/// Prints someone else's text as it is, or escaped when stdout is a terminal. Adds no line break.
pub fn text(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let text = if stdout.is_terminal() { escape::block(text) } else { text.into() };
    written(pipe::write_whole(&mut stdout, text.as_bytes()).and_then(|()| stdout.flush()))
}

/// Like [`text`], and ends the last line if the text does not.
pub fn paragraph(body: &str) -> Result<()> {
    text(body)?;
    if body.ends_with('\n') { Ok(()) } else { text("\n") }
}

/// Prints someone else's JSON token for token: as it is, or indented when stdout is a terminal.
pub fn raw_json(json: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    written(if stdout.is_terminal() {
        writeln!(stdout, "{}", escape::json(&json::pretty(json)))
    } else {
        pipe::write_whole(&mut stdout, json).and_then(|()| stdout.write_all(b"\n"))
    })
}

/// Prints a report for `--json`.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from)?;
    written(writeln!(io::stdout().lock(), "{}", escape::json(&text)))
}

/// Prints our own text and a line break to stderr. The caller has escaped whatever it quotes.
pub fn note(text: impl Display) {
    // With stderr gone there is nobody left to tell.
    let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
}

pub fn error(problem: &Problem) {
    note(diagnostic(BAD, "error", problem));
}

/// An error as one line of JSON. It goes to stderr, so that stdout holds results only.
pub fn json_error(failure: &Failure) {
    let problem = failure.problem();
    let kind = failure.kind().as_str_name().trim_start_matches("PROBLEM_KIND_").to_lowercase();
    let report = serde_json::json!({"error": {
        "kind": kind,
        "message": problem.message,
        "location": problem.location.as_ref().map(words::source),
        "hint": words::filled(&problem.hint),
        "server": words::filled(&problem.server),
        "exit_code": failure.exit_code(),
    }});
    note(escape::json(&report.to_string()));
}

pub fn warning(problem: &Problem) {
    note(diagnostic(CAUTION, "warning", problem));
}

/// `label: message`, then the location and the hint on lines of their own.
pub fn diagnostic(style: Style, label: &str, problem: &Problem) -> String {
    // Indented, so that a server's words cannot pass for a line of ours.
    let indented = |text: &str| escape::block(text.trim_end()).replace('\n', "\n  ");
    let mut out = format!("{}: {}", paint(style.bold(), label), indented(&problem.message));
    if let Some(location) = &problem.location {
        let _ = write!(out, "\n  {} {}", paint(ACCENT, "-->"), words::location(location));
    }
    if !problem.hint.is_empty() {
        let _ = write!(out, "\n{}: {}", paint(ACCENT.bold(), "hint"), indented(&problem.hint));
    }
    out
}
