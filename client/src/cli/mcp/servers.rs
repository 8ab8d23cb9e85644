//! `clarvis mcp list`, `get`, `reconnect` and `logs`.

use clarvis_proto::v1::{
    ListServersRequest, Problem, Server, ServerDetail, ServerList, ServerLogRequest, ServerRequest,
    ServerState, TrustState,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::connect::connect;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::follow::follow;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, paint};
use crate::table::{Cell, Table};
use crate::words::filled;
use crate::{clients, escape, words};

fn state_cell(state: ServerState) -> Cell {
    let style = match state {
        ServerState::Connected => GOOD,
        ServerState::Connecting | ServerState::Disconnected => CAUTION,
        ServerState::Unavailable => BAD,
        ServerState::Declared | ServerState::Unspecified => PLAIN,
    };
    Cell::styled(style, words::server_state(state))
}

fn problem_report(problem: &Problem) -> Value {
    json!({
        "message": problem.message,
        "location": problem.location.as_ref().map(words::source),
        "hint": filled(&problem.hint),
    })
}

fn report(server: &Server) -> Value {
    json!({
        "name": server.name,
        "scope": words::scope(server.scope()),
        "transport": filled(&server.transport),
        "state": words::server_state(server.state()),
        "reason": server.reason,
        "source": server.source.as_ref().map(words::source),
        "shared": server.shared,
        "tools": server.tool_count,
        "withheld_tools": server.withheld_tools,
        "login": server.login.as_ref().map(|login| {
            let end = login.expires_at.and_then(|end| Timestamp::from_second(end).ok());
            json!({"expires_at": end.map(|end| end.to_string()), "renewable": login.renewable})
        }),
        "problem": server.problem.as_ref().map(problem_report),
    })
}

/// The problem of a server that cannot be used.
fn fault(server: &Server) -> Option<&Problem> {
    server.problem.as_ref().filter(|_| server.state() == ServerState::Unavailable)
}

/// Why a server is in its state, and whether it is logged in.
fn remarks(server: &Server) -> String {
    let reason = filled(words::summary(&server.reason)).map(str::to_owned);
    let login = server.login.as_ref().map(words::login);
    reason.into_iter().chain(login).collect::<Vec<_>>().join("; ")
}

pub async fn list(context: &Context, request: ListServersRequest) -> Result<()> {
    let (check, link) = (request.check, connect().await?);
    let list = follow(&link, "Checking servers", clients::mcp(&link).list_servers(request)).await?;
    if context.json {
        output::json(&list.servers.iter().map(report).collect::<Value>())?;
    } else {
        let mut table = Table::new(&["NAME", "SCOPE", "TRANSPORT", "STATE", "REASON"]).fitted();
        for server in &list.servers {
            table.row([
                Cell::styled(BOLD, &server.name),
                words::scope(server.scope()).into(),
                words::transport(server).into(),
                state_cell(server.state()),
                Cell::styled(DIM, remarks(server)),
            ]);
        }
        table.print()?;
        advise(&list);
    }
    list.warnings.iter().chain(&list.broken).for_each(output::warning);
    let worst = list.broken.iter().chain(list.servers.iter().filter_map(fault));
    match worst.map(|problem| problem.kind().exit_code()).max() {
        Some(code) if check => Err(Failure::silent(code)),
        _ => Ok(()),
    }
}

/// What the table has no room for: where to edit, and what to do.
fn advise(list: &ServerList) {
    list.servers.iter().filter_map(fault).for_each(output::warning);
    if list.trust() == TrustState::Pending {
        output::note("This workspace awaits your approval: run `clarvis trust approve`.");
    }
}

pub async fn get(context: &Context, server: String) -> Result<()> {
    let request = ServerRequest { session: context.one_shot()?, server };
    let detail = clients::mcp(&connect().await?).get_server(request).await?.into_inner();
    let server = detail.server.clone().unwrap_or_default();
    if context.json {
        return output::json(&detail_report(&server, &detail));
    }
    let mut table = Table::default();
    table.field("name", Cell::styled(BOLD, &server.name));
    table.field("state", state_cell(server.state()));
    table.field("reason", &server.reason);
    for (label, value) in words::server_facts(&detail) {
        table.field(label, value);
    }
    table.print()?;
    if let Some(problem) = &server.problem {
        let label = if fault(&server).is_some() { "problem" } else { "note" };
        output::line(format!("\n{}", output::diagnostic(CAUTION, label, problem)))?;
    }
    if let Some(instructions) = filled(detail.instructions.trim()) {
        let text = escape::block(instructions).replace('\n', "\n  ");
        output::line(format!("\n{}\n  {text}", paint(DIM, "instructions")))?;
    }
    Ok(())
}

fn detail_report(server: &Server, detail: &ServerDetail) -> Value {
    let processes = detail.processes.iter().map(|process| {
        json!({
            "pid": process.pid,
            "memory_bytes": process.memory_bytes,
            "uptime_seconds": process.uptime_seconds,
            "users": process.users,
        })
    });
    let mut report = report(server);
    report["target"] = json!(detail.target);
    report["package"] = json!(filled(&detail.package));
    report["credential"] = json!(filled(&detail.credential));
    report["protocol_version"] = json!(filled(&detail.protocol_version));
    report["server_info"] = serde_json::from_slice(&detail.server_info_json).unwrap_or_default();
    report["instructions"] = json!(filled(&detail.instructions));
    report["processes"] = processes.collect();
    report
}

pub async fn reconnect(context: &Context, name: String) -> Result<()> {
    let request = ServerRequest { session: context.one_shot()?, server: name.clone() };
    let (link, label) = (connect().await?, format!("Reconnecting {name}"));
    let list = follow(&link, &label, clients::mcp(&link).reconnect(request)).await?;
    let server = list.servers.iter().find(|server| server.name == name);
    if context.json {
        return output::json(&server.map(report));
    }
    let tools = server.and_then(|server| server.tool_count);
    let tools = tools.map(|count| format!(", with {}", words::count(count as usize, "tool")));
    output::line(format!("Reconnected {}{}.", paint(BOLD, &name), tools.unwrap_or_default()))
}

pub async fn logs(context: &Context, request: ServerLogRequest) -> Result<()> {
    let mut chunks = clients::mcp(&connect().await?).server_log(request).await?.into_inner();
    while let Some(chunk) = chunks.message().await? {
        if context.json {
            let mut lines = chunk.text.lines().map(|line| json!({"line": line}).to_string());
            lines.try_for_each(|line| output::line(escape::json(&line)))?;
        } else {
            output::text(&chunk.text)?;
        }
    }
    Ok(())
}
