//! Writing the entry with which a host starts the bridge.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clarvis_proto::endpoint::Places;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::document::{self, Found, Keys};
use super::files::user_home;
use super::host::{Forwarding, Host};
use super::record::Enrolment;
use super::rewrite::whole_entry;
use crate::env::Env;
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::net;
use crate::session::Core;
use crate::settings::{Caller, Entry, LaunchStatus, Scope};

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
    host: &'static Host,
    program: PathBuf,
    profile: Option<String>,
    offer: Offer,
) -> Result<String> {
    let settings = core.reload_settings(&caller.workspace).await?;
    let entries = settings.servers.values().filter_map(|declared| match &declared.status {
        LaunchStatus::Approved(approved) => Some(approved.entry()),
        _ => None,
    });
    let arguments = if offer == Offer::Search { vec!["--search"] } else { Vec::new() };
    let target = Enrolment { program, owner: caller.owner.clone(), profile };
    let pointer = Pointer::new(&core.home, &caller.env, host, &target);
    let launch = pointer.launch(&arguments, &entries.collect::<Vec<_>>());
    document::file_with(host, "clarvis", whole_entry(launch, pointer.own_keys("clarvis")))
}

/// The server that an entry is to lead to.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub name: &'a str,
    /// Given for a server that only one workspace has. Any other is in user scope.
    pub workspace: Option<&'a Path>,
    /// The host used to start this server itself, so it keeps the host's directory and time.
    pub is_adopted: bool,
}

/// Writes the entries of one host.
pub struct Pointer<'a> {
    host: &'static Host,
    env: &'a Env,
    program: PathBuf,
    profile: Option<String>,
    /// What leads to this daemon and these logins, whatever environment the host passes on.
    pinned: Keys,
}

impl<'a> Pointer<'a> {
    pub fn new(home: &Home, env: &'a Env, host: &'static Host, target: &Enrolment) -> Self {
        let owner = Some(target.owner.as_str()).filter(|owner| *owner != home.os_user());
        let pinned = [
            ("CLARVIS_HOME", unusual_home(home, env).map(Path::to_string_lossy)),
            ("CLARVIS_SOCKET", home.places().named_socket().map(Path::to_string_lossy)),
            ("CLARVIS_OWNER", owner.map(Into::into)),
        ];
        let pinned =
            pinned.into_iter().filter_map(|(name, value)| Some((name.into(), json!(value?))));
        let (program, profile) = (target.program.clone(), target.profile.clone());
        Self { host, env, program, profile, pinned: pinned.collect() }
    }

    pub fn to_server(&self, route: Route<'_>, entry: &Entry) -> Keys {
        let workspace = route.workspace.map(Path::to_string_lossy);
        let mut arguments = match &workspace {
            Some(root) => vec!["--workspace", root],
            None => vec!["--scope", Scope::User.as_str()],
        };
        arguments.extend(route.is_adopted.then_some("--adopted"));
        match route.name.starts_with('-') {
            true => arguments.extend(["--", route.name]),
            false => arguments.insert(0, route.name),
        }
        self.launch(&arguments, &[entry])
    }

    /// The keys that a new entry needs besides its launch.
    pub fn own_keys(&self, name: &str) -> Keys {
        let mut keys: Keys = serde_json::from_str(self.host.new_entry).expect("the table has JSON");
        keys.entry("name").and_modify(|value| *value = json!(name));
        keys
    }

    /// Whether an entry does all that `wanted` would. It may forward more, since what is forwarded
    /// depends on the shell that the last command ran in.
    pub fn is_current(found: &Found, wanted: &Keys) -> bool {
        wanted.iter().all(|(key, wanted)| match (wanted, found.launch.get(key)) {
            _ if key == "type" => true,
            (Value::Object(wanted), Some(Value::Object(has))) => {
                wanted.iter().all(|(name, value)| has.get(name) == Some(value))
            }
            (Value::Array(wanted), Some(Value::Array(has))) if key == "env_vars" => {
                wanted.iter().all(|name| has.contains(name))
            }
            (wanted, has) => has == Some(wanted),
        })
    }

    /// A warning, if the server needs variables that the host has no way to pass on.
    pub fn unforwarded(&self, entry: &Entry) -> Option<Error> {
        let names = Vec::from_iter(self.needed(&[entry]));
        (self.host.forwarding == Forwarding::Impossible && !names.is_empty()).then(|| {
            Kind::InvalidSettings
                .error(format!("{} cannot pass on {}", self.host.title, names.join(", ")))
                .hint(
                    "run `clarvis secret set NAME`, and write ${secret:NAME} in the server's entry",
                )
        })
    }

    fn launch(&self, arguments: &[&str], entries: &[&Entry]) -> Keys {
        let (keys, program) = (self.host.command_keys, self.program.to_string_lossy());
        let mut words = [&["mcp", "serve"], arguments].concat();
        let end_of_options = words.iter().position(|word| *word == "--").unwrap_or(words.len());
        let profile = self.profile.iter().flat_map(|name| ["--profile", name]);
        words.splice(end_of_options..end_of_options, profile);

        let mut launch = Keys::from_iter(keys.kind.map(|kind| ("type".to_owned(), json!(kind))));
        let command = match keys.args {
            Some(_) => json!(program),
            None => json!([&[&*program], &words[..]].concat()),
        };
        launch.insert(keys.command.to_owned(), command);
        launch.extend(keys.args.map(|key| (key.to_owned(), json!(words))));

        let (needed, mut env) = (self.needed(entries), Keys::new());
        let refer = |name: &String, form: &str| (name.clone(), json!(form.replace("NAME", name)));
        match self.host.forwarding {
            Forwarding::NotNeeded | Forwarding::Impossible => {}
            Forwarding::Reference(form) => env.extend(needed.iter().map(|name| refer(name, form))),
            Forwarding::ReferenceWithDefault => env.extend(needed.iter().map(|name| {
                refer(name, if is_required(name, entries) { "${NAME}" } else { "${NAME:-}" })
            })),
            Forwarding::NameList => {
                let names = &needed | &self.ambient(entries);
                launch.extend((!names.is_empty()).then(|| ("env_vars".into(), json!(names))));
            }
        }
        env.extend(self.pinned.clone());
        launch.extend((!env.is_empty()).then(|| (keys.env.to_owned(), Value::Object(env))));
        launch
    }

    /// The variables that the entries name. A glob stands for those that the caller has.
    fn needed(&self, entries: &[&Entry]) -> BTreeSet<String> {
        let listed = entries.iter().filter_map(|entry| entry.stdio()).flat_map(|s| &s.env_vars);
        let globs: Vec<WildMatch> =
            listed.filter(|name| name.contains('*')).map(|glob| WildMatch::new(glob)).collect();
        let names = self.env.iter().map(|(name, _)| name.to_owned());
        let matched = names.filter(|name| globs.iter().any(|glob| glob.matches(name)));
        let named = entries.iter().flat_map(|entry| entry.needs().variables);
        named.filter(|name| !name.contains('*')).chain(matched).collect()
    }

    /// Codex starts a server with almost no variables. These are the ones that it acted on itself,
    /// or that decide whether a process can be shared with other hosts.
    fn ambient(&self, entries: &[&Entry]) -> BTreeSet<String> {
        let has_remote = entries.iter().any(|entry| entry.stdio().is_none());
        let desktop = DESKTOP_VARIABLES.iter().filter(|_| has_remote);
        let names = net::VARIABLES.iter().chain(desktop);
        names.filter(|name| self.env.get(name).is_some()).map(|&name| name.into()).collect()
    }
}

/// The Clarvis home, unless a host would find it without `CLARVIS_HOME`.
pub fn unusual_home<'a>(home: &'a Home, env: &Env) -> Option<&'a Path> {
    let user = user_home(home, env);
    Some(home.root()).filter(|root| *root != Places::new(&user.join(".clarvis"), &user).root())
}

/// Whether some entry refers to the variable and gives no default.
fn is_required(name: &str, entries: &[&Entry]) -> bool {
    let references = [format!("${{{name}}}"), format!("${{env:{name}}}")];
    let mut texts = entries.iter().flat_map(|entry| entry.texts());
    texts.any(|(_, text)| references.iter().any(|reference| text.contains(reference)))
}
