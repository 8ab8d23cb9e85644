//! How the API's values are spelled for people.

use std::fmt::Write;
use std::path::Path;

use clarvis_proto::v1::{Location, Progress, Scope, ServerState, TrustState};

use crate::escape;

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
    let mut out = path(&location.file);
    for number in [location.line, location.column].into_iter().take_while(|number| *number > 0) {
        let _ = write!(out, ":{number}");
    }
    out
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

/// The part that is done, from 0 to 1, when the server gave a total.
pub fn fraction(progress: &Progress) -> Option<f64> {
    let total = progress.total.filter(|total| *total > 0.0)?;
    Some((progress.progress / total).clamp(0.0, 1.0))
}

/// "3/10 copying", escaped.
pub fn progress(progress: &Progress) -> String {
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
