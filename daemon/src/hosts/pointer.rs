//! The entry with which a host starts the bridge.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clarvis_proto::endpoint::Places;
use serde_json::{Map, Value, json};

use super::document::{self, Launch};
use super::host::{Host, user_home};
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::net;
use crate::session::Core;
use crate::settings::LaunchStatus;
use crate::settings::{Caller, Entry};

/// What the bridge needs to open a login page.
const DESKTOP_VARIABLES: [&str; 7] = [
    "BROWSER",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "WSL_DISTRO_NAME",
];

/// How the all-servers bridge presents tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    AllTools,
    Search,
}

/// A file for `host` whose one entry serves everything that `caller` can use.
pub async fn snippet(
    core: &Core,
    caller: &Caller,
    host: Host,
    program: PathBuf,
    offer: Offer,
) -> Result<String> {
    let settings = core.reload_settings(&caller.workspace).await?;
    let entries = settings.servers.values().filter_map(|declared| match &declared.status {
        LaunchStatus::Approved(cleared) => Some(cleared.entry()),
        _ => None,
    });
    let arguments = if offer == Offer::Search { vec!["--search"] } else { Vec::new() };
    let pointer = Pointer::new(&core.home, caller, host, program)?;
    let launch = pointer.launch(&arguments, &entries.collect::<Vec<_>>());
    Ok(document::file_with(host, "clarvis", launch))
}

pub(super) struct Pointer<'a> {
    home: &'a Home,
    caller: &'a Caller,
    host: Host,
    program: PathBuf,
}

impl<'a> Pointer<'a> {
    pub fn new(home: &'a Home, caller: &'a Caller, host: Host, program: PathBuf) -> Result<Self> {
        if !program.is_absolute() {
            return Err(Kind::InvalidArgument.error("`program` must be the full path of clarvis"));
        }
        Ok(Self { home, caller, host, program })
    }

    /// `workspace` is given for a server in local scope, which no other workspace has.
    pub fn to_server(&self, name: &str, workspace: Option<&Path>, entry: &Entry) -> Launch {
        let workspace = workspace.map(Path::to_string_lossy);
        let mut arguments = Vec::from_iter(workspace.iter().flat_map(|root| ["--workspace", root]));
        match name.starts_with('-') {
            true => arguments.extend(["--", name]),
            false => arguments.insert(0, name),
        }
        self.launch(&arguments, &[entry])
    }

    fn launch(&self, arguments: &[&str], entries: &[&Entry]) -> Launch {
        let mut launch = Launch::new();
        if matches!(self.host, Host::Claude | Host::Cursor | Host::VsCode) {
            launch.insert("type".into(), json!("stdio"));
        }
        launch.insert("command".into(), json!(self.program.to_string_lossy()));
        launch.insert("args".into(), json!([&["mcp", "serve"], arguments].concat()));

        let needed: BTreeSet<String> =
            entries.iter().flat_map(|entry| entry.needs().variables).collect();
        let mut env = Map::new();
        match self.host {
            Host::Codex => {
                let names = &needed | &self.ambient(entries);
                launch.extend((!names.is_empty()).then(|| ("env_vars".into(), json!(names))));
            }
            Host::Claude => env.extend(needed.into_iter().map(|name| {
                // Claude Code warns of an unset variable unless it has a default.
                let default = if is_required(&name, entries) { "" } else { ":-" };
                (name.clone(), json!(format!("${{{name}{default}}}")))
            })),
            Host::Cursor | Host::VsCode => env.extend(
                needed.into_iter().map(|name| (name.clone(), json!(format!("${{env:{name}}}")))),
            ),
            // It has no way to name a variable, and a value is never written to disk.
            Host::ClaudeDesktop => {}
        }
        env.extend(self.pinned());
        launch.extend((!env.is_empty()).then(|| ("env".into(), Value::Object(env))));
        launch
    }

    /// Codex starts a server with almost no variables. These are the ones that it acted on itself,
    /// or that decide whether a process can be shared with other hosts.
    fn ambient(&self, entries: &[&Entry]) -> BTreeSet<String> {
        let has_remote = entries.iter().any(|entry| entry.stdio().is_none());
        let desktop = DESKTOP_VARIABLES.iter().filter(|_| has_remote);
        let names = net::VARIABLES.iter().chain(desktop);
        names.filter(|name| self.caller.env.get(name).is_some()).map(|&name| name.into()).collect()
    }

    /// What leads to this daemon and these logins, whatever environment the host passes on.
    fn pinned(&self) -> Vec<(String, Value)> {
        let user = user_home(self.home, &self.caller.env);
        let usual = Places::new(&user.join(".clarvis"), &user);
        let root = Some(self.home.root()).filter(|root| *root != usual.root());
        let owner = Some(self.caller.owner.as_str()).filter(|owner| *owner != self.home.os_user());
        [
            ("CLARVIS_HOME", root.map(Path::to_string_lossy)),
            ("CLARVIS_SOCKET", self.home.places().named_socket().map(Path::to_string_lossy)),
            ("CLARVIS_OWNER", owner.map(Into::into)),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), json!(value?))))
        .collect()
    }
}

/// Whether some entry refers to the variable and gives no default.
fn is_required(name: &str, entries: &[&Entry]) -> bool {
    let references = [format!("${{{name}}}"), format!("${{env:{name}}}")];
    let mut texts = entries.iter().flat_map(|entry| entry.texts());
    texts.any(|(_, text)| references.iter().any(|reference| text.contains(reference)))
}
