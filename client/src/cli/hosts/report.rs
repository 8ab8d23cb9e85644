//! What an import, an adoption, a sync or an undo did with each entry.

use std::collections::BTreeMap;

use anstyle::Style;
use clarvis_proto::v1::{MoveOutcome, MoveReport, MovedEntry, Problem};
use serde_json::{Value, json};

use super::host_name;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, CAUTION, GOOD, PLAIN};
use crate::table::{Cell, Table};
use crate::{escape, words};

const DRY_RUN: &str = "This was a dry run: nothing was changed.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Import,
    Adopt,
    Undo,
    Setup,
    Sync,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tense {
    Did,
    Would,
}

impl Tense {
    pub fn of(dry_run: bool) -> Self {
        if dry_run { Self::Would } else { Self::Did }
    }
}

fn outcome(entry: &MovedEntry) -> (&'static str, Style) {
    match entry.outcome() {
        MoveOutcome::Imported => ("imported", GOOD),
        MoveOutcome::Adopted => ("adopted", GOOD),
        MoveOutcome::Restored => ("restored", GOOD),
        MoveOutcome::Added => ("added", GOOD),
        MoveOutcome::Updated => ("updated", GOOD),
        MoveOutcome::Removed => ("removed", GOOD),
        MoveOutcome::Present => ("present", PLAIN),
        MoveOutcome::Bridged => ("bridged", PLAIN),
        MoveOutcome::Clash => ("clash", CAUTION),
        MoveOutcome::Skipped | MoveOutcome::Unspecified => ("skipped", CAUTION),
    }
}

pub fn show(context: &Context, report: &MoveReport, kind: Move, tense: Tense) -> Result<()> {
    if context.json {
        output::json(&as_json(report, tense))?;
    } else if !report.entries.is_empty() {
        table(report).print()?;
    }
    report.entries.iter().flat_map(|entry| &entry.warnings).for_each(output::warning);
    if !context.json {
        summary(report, kind, tense).into_iter().for_each(output::note);
    }
    Ok(())
}

/// Shows the reports on several hosts as one table.
pub fn show_all(context: &Context, reports: &[MoveReport], kind: Move, tense: Tense) -> Result<()> {
    if context.json {
        let hosts: Value = reports.iter().map(|report| as_json(report, tense)).collect();
        output::json(&json!({"dry_run": tense == Tense::Would, "hosts": hosts}))?;
        warn_of(reports);
        return Ok(());
    }
    show_plan(reports, tense)?;
    let changed: Vec<&str> = reports
        .iter()
        .filter(|report| report.changed)
        .map(|report| report.title.as_str())
        .collect();
    output::note(match kind {
        Move::Setup if reports.is_empty() => {
            "No host was found. `clarvis setup --host HOST` names one.".to_owned()
        }
        _ if reports.is_empty() => "No host is enrolled. `clarvis setup` enrols them.".to_owned(),
        _ if tense == Tense::Would => DRY_RUN.to_owned(),
        _ if changed.is_empty() => "No host's file was changed.".to_owned(),
        _ if changed.len() == 1 => {
            format!("Changed {}. Restart it for that to take effect.", changed[0])
        }
        _ => format!("Changed {}. Restart each for it to take effect.", changed.join(", ")),
    });
    Ok(())
}

/// The table of several hosts, with their warnings and secrets.
pub fn show_plan(reports: &[MoveReport], tense: Tense) -> Result<()> {
    let mut table = Table::new(&["HOST", "NAME", "OUTCOME", "SCOPE", "TARGET"]).fitted();
    for report in reports {
        let host = || Cell::from(host_name(report.host()));
        for entry in &report.entries {
            table.row([host()].into_iter().chain(cells(entry)));
        }
        if report.entries.is_empty() {
            let state = match report.problem {
                Some(_) => Cell::styled(CAUTION, "failed"),
                None => "unchanged".into(),
            };
            table.row([host(), "".into(), state, "".into(), "".into()]);
        }
    }
    if !reports.is_empty() {
        table.print()?;
    }
    warn_of(reports);
    let entries = || reports.iter().flat_map(|report| &report.entries);
    let is_adopted = |entry: &&MovedEntry| entry.outcome() == MoveOutcome::Adopted;
    let mut hosts_with: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for entry in entries().filter(is_adopted) {
        *hosts_with.entry((&entry.name, &entry.workspace)).or_default() += 1;
    }
    let merged = hosts_with.iter().filter(|(_, hosts)| **hosts > 1);
    let merged: Vec<_> = merged.map(|((name, _), _)| escape::line(name)).collect();
    if !merged.is_empty() {
        output::note(format!("The same in several hosts, and kept once: {}.", merged.join(", ")));
    }
    secrets_line(entries(), tense).into_iter().for_each(output::note);
    Ok(())
}

fn warn_of(reports: &[MoveReport]) {
    for report in reports {
        let in_host = |problem: &Problem| Problem {
            message: format!("{}: {}", report.title, problem.message),
            ..problem.clone()
        };
        let warnings = report.entries.iter().flat_map(|entry| &entry.warnings);
        warnings.for_each(|warning| output::warning(&in_host(warning)));
        report.problem.iter().for_each(|problem| output::error(&in_host(problem)));
    }
}

/// Fails if some host's file could not be read or changed, which has been shown by then.
pub fn fail_on_problem(reports: &[MoveReport]) -> Result<()> {
    match reports.iter().any(|report| report.problem.is_some()) {
        true => Err(Failure::silent(1)),
        false => Ok(()),
    }
}

fn as_json(report: &MoveReport, tense: Tense) -> Value {
    let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let entry = |entry: &MovedEntry| {
        json!({
            "name": entry.name,
            "outcome": outcome(entry).0,
            "scope": if entry.workspace.is_empty() { "user" } else { "local" },
            "workspace": filled(&entry.workspace),
            "target": filled(&entry.target),
            "secrets": entry.secrets,
            "needs_login": entry.needs_login,
            "warnings": entry.warnings.iter().map(|warning| &warning.message).collect::<Vec<_>>(),
        })
    };
    json!({
        "host": host_name(report.host()),
        "file": report.file,
        "changed": report.changed,
        "error": report.problem.as_ref().map(|problem| &problem.message),
        "project_servers": report.project_servers,
        "dry_run": tense == Tense::Would,
        "backup": filled(&report.backup),
        "servers": report.entries.iter().map(entry).collect::<Value>(),
    })
}

fn table(report: &MoveReport) -> Table {
    let has_targets = report.entries.iter().any(|entry| !entry.target.is_empty());
    let heading = ["NAME", "OUTCOME", "SCOPE", "TARGET"];
    let columns = heading.len() - usize::from(!has_targets);
    let mut table = Table::new(&heading[..columns]).fitted();
    for entry in &report.entries {
        table.row(cells(entry).into_iter().take(columns));
    }
    table
}

fn cells(entry: &MovedEntry) -> [Cell; 4] {
    let (word, style) = outcome(entry);
    let scope = match entry.workspace.as_str() {
        "" => "user".to_owned(),
        workspace => format!("local ({workspace})"),
    };
    [(&entry.name).into(), Cell::styled(style, word), scope.into(), (&entry.target).into()]
}

fn secrets_line<'a>(entries: impl Iterator<Item = &'a MovedEntry>, tense: Tense) -> Option<String> {
    let secrets: Vec<_> =
        entries.flat_map(|entry| &entry.secrets).map(|name| escape::line(name)).collect();
    let verb = if tense == Tense::Did { "are now" } else { "would be" };
    (!secrets.is_empty())
        .then(|| format!("Credentials {verb} kept as secrets: {}.", secrets.join(", ")))
}

fn summary(report: &MoveReport, kind: Move, tense: Tense) -> Vec<String> {
    let file = words::path(&report.file);
    if report.entries.is_empty() {
        return vec![match kind {
            Move::Undo => format!("Nothing to undo: no entry of {file} is adopted."),
            _ => format!("{file} has no servers."),
        }];
    }
    let mut lines = Vec::from_iter(secrets_line(report.entries.iter(), tense));
    if tense == Tense::Would {
        lines.push(DRY_RUN.to_owned());
    } else if report.changed {
        lines.push(format!("Changed {file}. Restart the host for it to take effect."));
        let backup = words::filled(&report.backup);
        lines.extend(backup.map(|path| format!("The file as it was: {}", words::path(path))));
        if kind == Move::Undo {
            lines.push("Clarvis keeps its copies; `clarvis mcp remove NAME` drops one.".to_owned());
        }
    } else if !report.entries.iter().any(|entry| entry.outcome() == MoveOutcome::Imported) {
        lines.push(format!("Nothing in {file} was moved."));
    }
    lines
}
