//! How the API's values are spelled for people.

use std::fmt::Write;
use std::path::Path;

use clarvis_proto::v1::{
    ActivityRecord, Location, Progress, Resource, Scope, Server, ServerDetail, ServerLogin,
    ServerState, TrustState,
};

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::escape;
use crate::json::JsonRef;

pub fn scope(scope: Scope) -> &'static str {
    match scope {
        Scope::Unspecified => "unknown",
        Scope::Managed => "managed",
        Scope::Local => "local",
        Scope::Project => "project",
        Scope::User => "user",
        Scope::Plugin => "plugin",
        Scope::Builtin => "builtin",
    }
}

pub fn server_state(state: ServerState) -> &'static str {
    match state {
        ServerState::Unspecified => "unknown",
        ServerState::Declared => "declared",
        ServerState::Connecting => "connecting",
        ServerState::Connected => "connected",
        ServerState::Disconnected => "disconnected",
        ServerState::Unavailable => "unavailable",
    }
}

pub fn trust_state(state: TrustState) -> &'static str {
    match state {
        TrustState::Unspecified => "unknown",
        TrustState::Empty => "empty",
        TrustState::Pending => "pending",
        TrustState::Approved => "approved",
        TrustState::Denied => "denied",
    }
}

/// A path, escaped, and relative when it is below the current directory.
pub fn path(path: &str) -> String {
    let below = std::env::current_dir().ok().filter(|cwd| cwd.parent().is_some()).and_then(|cwd| {
        Path::new(path).strip_prefix(cwd).ok()?.to_str().filter(|rest| !rest.is_empty())
    });
    escape::line(below.unwrap_or(path)).into_owned()
}

/// `file:line:column`, escaped.
pub fn location(location: &Location) -> String {
    with_position(path(&location.file), location)
}

/// `file:line:column` with the whole path, for JSON.
pub fn source(location: &Location) -> String {
    with_position(location.file.clone(), location)
}

fn with_position(mut file: String, location: &Location) -> String {
    for number in [location.line, location.column].into_iter().take_while(|number| *number > 0) {
        let _ = write!(file, ":{number}");
    }
    file
}

/// The API's empty string stands for no value.
pub fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// "1 tool", "3 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "512 B", "3.4 MiB".
pub fn bytes(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

/// "42s", "5m 3s", "2h 10m", "3d 4h".
pub fn duration(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

/// "0.42 ms", "38 ms", "1.5 s", "2m 10s".
pub fn latency(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.2} ms"),
        ..999.5 => format!("{ms:.0} ms"),
        ..60_000.0 => format!("{:.1} s", ms / 1000.0),
        _ => duration((ms / 1000.0) as u64),
    }
}

/// "840", "12.4k", "3.1M".
pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

fn local_time(micros: i64) -> ZonedDateTime {
    Timestamp::from_microsecond(micros).unwrap_or_default().to_zoned_datetime(TimeZone::system())
}

/// "14:03:27" in local time, with the date before it unless that is today.
pub fn clock(micros: i64) -> String {
    let time = local_time(micros);
    let is_today = time.date() == ZonedDateTime::now().date();
    time.strftime(if is_today { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" }).to_string()
}

/// What an activity record is about: "git.status", "git resources/read", "git started".
pub fn activity_subject(record: &ActivityRecord) -> String {
    let ActivityRecord { server, tool, method, .. } = record;
    match (method.as_str(), record.client.is_empty()) {
        ("tools/call", _) if !tool.is_empty() => tool.clone(),
        ("server/start", true) => format!("{server} started"),
        ("server/exit", true) => format!("{server} exited"),
        ("server/tools_changed", true) => format!("{server} changed its tools"),
        ("gap", true) => "(gap)".to_owned(),
        _ => format!("{} {method}", filled(tool).unwrap_or(server)),
    }
}

/// An activity record, as labels and values. A value may be empty.
pub fn activity_facts(record: &ActivityRecord) -> Vec<(&'static str, String)> {
    let of_request = |text| if record.client.is_empty() { String::new() } else { text };
    let (sent, received) = (bytes(record.request_bytes), bytes(record.result_bytes));
    vec![
        ("id", record.id.to_string()),
        ("time", local_time(record.time_micros).strftime("%F %T%.3f %Z").to_string()),
        ("client", record.client.clone()),
        ("profile", record.profile.clone()),
        ("token", record.token.clone()),
        ("workspace", record.workspace.clone()),
        ("server", record.server.clone()),
        ("method", record.method.clone()),
        ("tool", record.tool.clone()),
        ("outcome", record.outcome.clone()),
        ("reason", record.reason.clone()),
        ("took", of_request(latency(record.duration_ms))),
        ("size", of_request(format!("{sent} sent, {received} received"))),
    ]
}

/// The part that is done, from 0 to 1, when the server gave a total.
pub fn fraction(progress: &Progress) -> Option<f64> {
    let total = progress.total.filter(|total| *total > 0.0)?;
    Some((progress.progress / total).clamp(0.0, 1.0))
}

/// "3/10 copying", escaped.
pub fn progress(progress: &Progress) -> String {
    if progress.progress == 0.0 && progress.total.is_none() && !progress.message.is_empty() {
        return escape::line(&progress.message).into_owned();
    }
    let round = |number: f64| (number * 100.0).round() / 100.0;
    let mut out = round(progress.progress).to_string();
    if let Some(total) = progress.total {
        let _ = write!(out, "/{}", round(total));
    }
    if !progress.message.is_empty() {
        let _ = write!(out, " {}", escape::line(&progress.message));
    }
    out
}

/// The first line of a description that has any text.
pub fn summary(description: &str) -> &str {
    description.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
}

/// "path [head] [tail]": the required arguments, then as many optional ones as fit a column.
pub fn signature(arguments: impl Iterator<Item = (bool, impl AsRef<str>)>) -> String {
    const ROOM: usize = 32;
    let (required, optional): (Vec<_>, Vec<_>) = arguments.partition(|(required, _)| *required);
    let mut out = required.iter().fold(String::new(), |out, (_, name)| out + name.as_ref() + " ");
    for (_, name) in &optional {
        if out.len() + name.as_ref().len() > ROOM {
            out.push('…');
            break;
        }
        let _ = write!(out, "[{}] ", name.as_ref());
    }
    out.trim_end().to_owned()
}

/// One line about a resource: its description, or else its name.
pub fn resource(resource: &Resource) -> String {
    let about = match summary(&resource.description) {
        "" => JsonRef::parse(&resource.json).map(|json| json.text_of("name")).unwrap_or_default(),
        description => description.into(),
    };
    if resource.template { format!("(template) {about}") } else { about.into_owned() }
}

/// What a server is and how it is reached, as labels and values. A value may be empty.
pub fn server_facts(detail: &ServerDetail) -> Vec<(&'static str, String)> {
    let server = detail.server.clone().unwrap_or_default();
    let info = JsonRef::parse(&detail.server_info_json)
        .map(|info| format!("{} {}", info.text_of("name"), info.text_of("version")));
    let mut facts = vec![
        ("scope", scope(server.scope()).to_owned()),
        ("source", server.source.as_ref().map(location).unwrap_or_default()),
        ("transport", transport(&server)),
        ("target", detail.target.clone()),
        ("package", detail.package.clone()),
        ("credential", detail.credential.clone()),
        ("login", server.login.as_ref().map(login).unwrap_or_default()),
        ("server", info.unwrap_or_default().trim().to_owned()),
        ("protocol", detail.protocol_version.clone()),
        ("tools", server.tool_count.map(|count| count.to_string()).unwrap_or_default()),
        ("withheld", server.withheld_tools.join(", ")),
    ];
    facts.extend(detail.processes.iter().map(|process| {
        let (memory, uptime) = (bytes(process.memory_bytes), duration(process.uptime_seconds));
        let users = match &process.users[..] {
            [] => "idle".to_owned(),
            users => format!("used by {}", users.join(", ")),
        };
        ("process", format!("pid {}, {memory}, up {uptime}, {users}", process.pid))
    }));
    facts
}

/// "logged in until 14:03:27, and renews itself".
pub fn login(login: &ServerLogin) -> String {
    let Some(end) = login.expires_at else { return "logged in".to_owned() };
    let until = clock(end.saturating_mul(1_000_000));
    match (end > Timestamp::now().as_second(), login.renewable) {
        (true, true) => format!("logged in until {until}, and renews itself"),
        (true, false) => format!("logged in until {until}"),
        (false, true) => "logged in, and renews itself at the next use".to_owned(),
        (false, false) => format!("login expired at {until}"),
    }
}

/// "stdio", "stdio, shared", "http".
pub fn transport(server: &Server) -> String {
    format!("{}{}", server.transport, if server.shared { ", shared" } else { "" })
}
