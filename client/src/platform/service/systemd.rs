//! The systemd user units. The socket unit is what gets enabled, and a connection starts the rest.

use std::env;
use std::path::{Path, PathBuf};

use clarvis_proto::endpoint::Places;

use super::tool::{self, MARK};
use crate::failure::Result;

pub const NAME: &str = "systemd";

const SOCKET: &str = "clarvisd.socket";
const SERVICE: &str = "clarvisd.service";
const SOCKET_TEMPLATE: &str = include_str!("../../../systemd/clarvisd.socket");
const SERVICE_TEMPLATE: &str = include_str!("../../../systemd/clarvisd.service");

/// The socket unit, then the service unit.
pub fn files(places: &Places) -> Vec<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let directory =
        named.unwrap_or_else(|| places.user_home().join(".config")).join("systemd/user");
    vec![directory.join(SOCKET), directory.join(SERVICE)]
}

/// Whether our units are there, and serve this home's socket.
pub fn is_installed(places: &Places) -> bool {
    let unit = std::fs::read_to_string(&files(places)[0]);
    unit.is_ok_and(|unit| listen_line(places).is_ok_and(|ours| unit.lines().any(|l| l == ours)))
}

/// Writes the units, and changes nothing that is running.
pub fn write(places: &Places, program: &Path) -> Result<()> {
    systemctl(&["show", "--property=Version"]).map_err(|failure| {
        failure.hint("no systemd user session was found; without one, `clarvis` starts the daemon")
    })?;
    let files = files(places);
    for file in &files {
        tool::is_ours(file)?;
    }
    for (file, unit) in files.iter().zip(units(places, program)?) {
        tool::save(file, &unit)?;
    }
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", SOCKET])
}

/// Gives the socket to systemd. No other daemon may be running.
pub fn activate(_places: &Places) -> Result<()> {
    // This fails for a unit that is not loaded, which has nothing to reset.
    let _ = systemctl(&["reset-failed", SOCKET, SERVICE]);
    // A restart also brings back a socket whose file was deleted.
    systemctl(&["stop", SERVICE])?;
    systemctl(&["restart", SOCKET])
}

/// For a client that found nobody listening. Says whether somebody is now.
pub fn start(places: &Places) -> bool {
    activate(places).is_ok()
}

/// Stops the service and removes the units. Says whether there were any.
pub fn remove(places: &Places) -> Result<bool> {
    let mut present = Vec::new();
    for (file, unit) in files(places).into_iter().zip([SOCKET, SERVICE]) {
        if tool::is_ours(&file)? {
            present.push((file, unit));
        }
    }
    for (_, unit) in &present {
        systemctl(&["disable", "--now", unit])?;
    }
    for (file, _) in &present {
        fs_err::remove_file(file)?;
    }
    if !present.is_empty() {
        systemctl(&["daemon-reload"])?;
    }
    Ok(!present.is_empty())
}

fn systemctl(arguments: &[&str]) -> Result<()> {
    tool::run("systemctl", &[&["--user"], arguments].concat())
}

fn units(places: &Places, program: &Path) -> Result<[String; 2]> {
    let variable = |name, path| format!("Environment={}", quote(&format!("{name}={path}")));
    let mut start = vec![
        format!("ExecStart={}", quote(tool::text(program)?)),
        variable("CLARVIS_HOME", tool::text(places.root())?),
    ];
    if let Some(socket) = places.named_socket() {
        start.push(variable("CLARVIS_SOCKET", tool::text(socket)?));
    }
    Ok([
        fill(SOCKET_TEMPLATE, "ListenStream=", &listen_line(places)?),
        fill(SERVICE_TEMPLATE, "ExecStart=", &start.join("\n")),
    ])
}

/// This setting takes the rest of its line as it is, apart from specifiers.
fn listen_line(places: &Places) -> Result<String> {
    Ok(format!("ListenStream={}", tool::text(&places.socket())?.replace('%', "%%")))
}

fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

/// `template`, with `replacement` for the line that starts with `key`.
fn fill(template: &str, key: &str, replacement: &str) -> String {
    let lines = template.lines().map(|line| if line.starts_with(key) { replacement } else { line });
    let heading = format!("# {MARK}. Make changes with `systemctl --user edit`.\n");
    lines.fold(heading, |unit, line| unit + line + "\n")
}
