//! What an import, an adoption or an undo did with each entry.

use anstyle::Style;
use clarvis_proto::v1::{MoveOutcome, MoveReport, MovedEntry};
use serde_json::{Value, json};

use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, CAUTION, GOOD, PLAIN};
use crate::table::{Cell, Table};
use crate::{escape, words};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Import,
    Adopt,
    Undo,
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
            "warnings": entry.warnings.iter().map(|warning| &warning.message).collect::<Vec<_>>(),
        })
    };
    json!({
        "file": report.file,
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
        let (word, style) = outcome(entry);
        let scope = match entry.workspace.as_str() {
            "" => "user".to_owned(),
            workspace => format!("local ({workspace})"),
        };
        let cells: [Cell; 4] =
            [(&entry.name).into(), Cell::styled(style, word), scope.into(), (&entry.target).into()];
        table.row(cells.into_iter().take(columns));
    }
    table
}

fn summary(report: &MoveReport, kind: Move, tense: Tense) -> Vec<String> {
    let file = words::path(&report.file);
    if report.entries.is_empty() {
        return vec![match kind {
            Move::Undo => format!("Nothing to undo: no entry of {file} is adopted."),
            Move::Import | Move::Adopt => format!("{file} has no servers."),
        }];
    }
    let mut lines = Vec::new();
    let secrets = report.entries.iter().flat_map(|entry| &entry.secrets);
    let secrets: Vec<_> = secrets.map(|name| escape::line(name)).collect();
    if !secrets.is_empty() {
        let verb = if tense == Tense::Did { "are now" } else { "would be" };
        lines.push(format!("Credentials {verb} kept as secrets: {}.", secrets.join(", ")));
    }
    if tense == Tense::Would {
        lines.push("This was a dry run: nothing was changed.".to_owned());
    } else if !report.backup.is_empty() {
        lines.push(format!("Changed {file}. Restart the host for it to take effect."));
        lines.push(format!("The file as it was: {}", words::path(&report.backup)));
        if kind == Move::Undo {
            lines.push("Clarvis keeps its copies; `clarvis mcp remove NAME` drops one.".to_owned());
        }
    } else if !report.entries.iter().any(|entry| entry.outcome() == MoveOutcome::Imported) {
        lines.push(format!("Nothing in {file} was moved."));
    }
    lines
}
