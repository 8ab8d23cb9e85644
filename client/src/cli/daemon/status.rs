//! `clarvis daemon status`.

use std::collections::BTreeMap;

use clarvis_proto::endpoint::Places;
use clarvis_proto::v1::{DaemonState, DaemonStatus, ProblemKind};
use serde_json::{Value, json};

use super::fetch_status;
use crate::connect::connect_if_running;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, CAUTION, GOOD};
use crate::table::{Cell, Table};
use crate::words;

pub async fn run(context: &Context) -> Result<()> {
    let Some(link) = connect_if_running().await? else { return not_running(context) };
    let status = fetch_status(link).await?;
    if context.json {
        return output::json(&to_json(&status));
    }
    summary(&status).print()?;
    if status.processes.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&["SERVER", "PID", "MEMORY", "UP", "KIND", "USERS", "WORKSPACE"]);
    for process in status.processes {
        let or = |text: String, empty: &str| if text.is_empty() { empty.to_owned() } else { text };
        table.row([
            process.server,
            process.pid.to_string(),
            words::bytes(process.memory_bytes),
            words::duration(process.uptime_seconds),
            if process.shared { "shared" } else { "private" }.to_owned(),
            or(process.users.join(", "), "-"),
            or(process.workspace, "all"),
        ]);
    }
    output::line(format!("\n{table}"))
}

fn not_running(context: &Context) -> Result<()> {
    if context.json {
        output::json(&json!({
            "running": false,
            "pid": null,
            "version": null,
            "socket": Places::from_env()?.socket().to_string_lossy(),
            "sessions": [],
            "processes": [],
        }))?;
    } else {
        output::line("The daemon is not running. It starts with the next command that needs it.")?;
    }
    Err(Failure::silent(ProblemKind::Unreachable.exit_code()))
}

fn summary(status: &DaemonStatus) -> Table {
    let mut table = Table::default();
    let state = match status.state() {
        DaemonState::Unspecified | DaemonState::Running => Cell::styled(GOOD, "running"),
        DaemonState::Retiring => Cell::styled(CAUTION, "running, to be upgraded when it is idle"),
        DaemonState::Stopping => Cell::styled(CAUTION, "stopping"),
    };
    let ours = env!("CARGO_PKG_VERSION");
    let version = match &status.version {
        same if same == ours => same.clone(),
        other => format!("{other} (this client is {ours})"),
    };
    table.field("state", state);
    table.field("pid", status.pid.to_string());
    table.field("version", version);
    table.field("service", &status.manager);
    table.field("up", words::duration(status.uptime_seconds));
    table.field("memory", words::bytes(status.memory_bytes));
    table.field("socket", &status.socket);
    table.field("sessions", status.sessions.len().to_string());
    table.field("clients", clients(status));
    table.field("processes", status.processes.len().to_string());
    table
}

/// "claude-code (2), tui".
fn clients(status: &DaemonStatus) -> String {
    let mut counts = BTreeMap::new();
    for session in &status.sessions {
        *counts.entry(&session.client).or_insert(0) += 1;
    }
    let name = |(client, count)| match count {
        1 => String::clone(client),
        _ => format!("{client} ({count})"),
    };
    counts.into_iter().map(name).collect::<Vec<_>>().join(", ")
}

pub fn to_json(status: &DaemonStatus) -> Value {
    let unless_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let processes = status.processes.iter().map(|process| {
        json!({
            "pid": process.pid,
            "server": process.server,
            "workspace": unless_empty(&process.workspace),
            "shared": process.shared,
            "memory_bytes": process.memory_bytes,
            "uptime_seconds": process.uptime_seconds,
            "users": process.users,
        })
    });
    json!({
        "running": true,
        "pid": status.pid,
        "version": status.version,
        "socket": status.socket,
        "home": status.home,
        "executable": status.executable,
        "state": match status.state() {
            DaemonState::Unspecified | DaemonState::Running => "running",
            DaemonState::Retiring => "retiring",
            DaemonState::Stopping => "stopping",
        },
        "manager": unless_empty(&status.manager),
        "uptime_seconds": status.uptime_seconds,
        "memory_bytes": status.memory_bytes,
        "tasks": status.tasks,
        "sessions": status.sessions.iter().map(crate::cli::session::to_json).collect::<Value>(),
        "processes": processes.collect::<Value>(),
    })
}
