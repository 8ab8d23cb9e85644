//! One settings file.

use std::path::Path;

use indexmap::IndexMap;
use url::Url;

use super::document::{Member, Node, Value};
use super::entry::{self, Format};
use super::fields::{Fields, Keys};
use super::hook::WrittenHook;
use super::reader::Reader;
use super::server::{Origin, Server};
use super::text::{MAX_FILE, decode};
use super::{ActivityLimits, Permissions, Profile, Provider, Scope};
use crate::error::{Error, Kind, Location, Result};
use crate::net::is_secure;
use crate::store::vault::Mode;

const MAX_SERVERS: usize = 10_000;

pub const KEYS: Keys = Keys {
    what: "a settings file",
    known: &[
        "mcpServers",
        "managedMcpServers",
        "disabledMcpServers",
        "permissions",
        "hooks",
        "enabledPlugins",
        "providers",
        "default_model",
        "credential_store",
        "profiles",
        "activity",
        "search",
        "registry",
        // VS Code's: the same as `mcpServers`, and the prompts for `${input:...}`.
        "servers",
        "inputs",
    ],
    aliases: &[],
    foreign: &[],
};

const SEARCH_KEYS: Keys =
    Keys { what: "`search`", known: &["embedding_model"], aliases: &[], foreign: &[] };

pub(super) const STORES: [(&str, Mode); 3] =
    [("auto", Mode::Auto), ("keyring", Mode::Keyring), ("file", Mode::File)];

/// What one file says, leaving out what does not count in its scope.
#[derive(Default)]
pub struct SettingsFile {
    pub exists: bool,
    pub servers: Vec<Server>,
    /// The names of the entries that run `clarvis mcp serve`, which are ignored.
    pub bridges: Vec<String>,
    pub disabled_servers: Vec<(String, Location)>,
    pub permissions: Permissions,
    pub hooks: Vec<WrittenHook>,
    pub enabled_plugins: Vec<(String, Location)>,
    pub providers: IndexMap<String, Result<Provider>>,
    pub provider_keys: Vec<String>,
    pub default_model: Option<(String, Location)>,
    pub credential_store: Mode,
    pub profiles: IndexMap<String, Profile>,
    pub activity: ActivityLimits,
    pub embedding_model: Option<String>,
    pub registry: Option<Result<Url>>,
    pub warnings: Vec<Error>,
}

impl SettingsFile {
    /// Fails only where going on could drop a restriction. Other faults are kept with the entry
    /// that has them, or become warnings.
    pub(super) fn read(path: &Path, origin: &Origin<'_>, reader: &mut Reader) -> Result<Self> {
        let mut settings = Self::default();
        let Some(root) = reader.json(path)? else { return Ok(settings) };
        settings.exists = true;
        let (fields, unknown) = KEYS.sort(&root)?;
        let members = match origin.scope {
            Scope::Managed => fields.read("managedMcpServers", entries)?.unwrap_or_default(),
            _ => server_members(&root)?,
        };
        if members.len() > MAX_SERVERS {
            return Err(root
                .at
                .error(format!("the file is over the limit of {MAX_SERVERS} servers")));
        }
        let is_flat = origin.scope != Scope::Managed && containers(&fields).next().is_none();
        for member in unknown.into_iter().filter(|member| !(is_flat && is_entry(&member.node))) {
            settings.warnings.push(match KEYS.near(&member.name) {
                _ if is_entry(&member.node) => {
                    member.ignored().hint("move the entry into `mcpServers`")
                }
                Some(meant @ ("permissions" | "hooks")) if origin.format == Format::Clarvis => {
                    return Err(member.slip(meant));
                }
                Some(meant) => member.slip(meant),
                None => member.ignored(),
            });
        }
        (settings.servers, settings.bridges) =
            origin.servers(members, reader, &mut settings.warnings);
        for (key, member) in fields.iter() {
            match misplaced(key, origin) {
                Some(place) => {
                    settings.warnings.push(
                        member
                            .at
                            .error(format!("`{key}` is ignored here: it counts only in {place}")),
                    );
                }
                None => settings.take(key, member)?,
            }
        }
        Ok(settings)
    }

    /// Whether the file refuses something that would be allowed without it.
    pub fn restricts(&self) -> bool {
        let rules = &self.permissions;
        !(rules.deny.is_empty()
            && rules.ask.is_empty()
            && self.hooks.is_empty()
            && self.disabled_servers.is_empty())
    }

    fn take(&mut self, key: &str, member: &Member) -> Result<()> {
        let warnings = &mut self.warnings;
        match key {
            "permissions" => self.permissions = Permissions::parse(member, warnings)?,
            "hooks" => self.hooks = WrittenHook::parse_list(member, warnings),
            "disabledMcpServers" => self.disabled_servers = names(member)?,
            "providers" => {
                self.providers = Provider::parse_list(member, warnings);
                self.provider_keys = Provider::key_names(member);
            }
            "credential_store" => self.credential_store = member.choice(&STORES)?,
            "profiles" => self.profiles = Profile::parse_all(member, warnings)?,
            "activity" => self.activity = ActivityLimits::parse(member, warnings)?,
            "search" => {
                let search = SEARCH_KEYS.read(&member.node, warnings)?;
                self.embedding_model = search.read("embedding_model", Member::text)?;
            }
            "registry" => {
                let url = registry_url(member).inspect_err(|error| warnings.push(error.clone()));
                self.registry = Some(url);
            }
            "enabledPlugins" => {
                self.enabled_plugins =
                    names(member).map_err(|error| warnings.push(error)).unwrap_or_default();
            }
            "default_model" => {
                let model = member.text().map_err(|error| warnings.push(error)).ok();
                self.default_model = model.map(|model| (model, member.at.location()));
            }
            _ => {}
        }
        Ok(())
    }
}

/// A registry says which commands to run, so its answers must not be open to change on the way.
fn registry_url(member: &Member) -> Result<Url> {
    let url = Url::parse(member.text()?.trim()).ok().filter(is_secure);
    url.ok_or_else(|| member.must_be("an HTTPS URL, or an HTTP one on this machine"))
}

/// Where `key` belongs, if that is not here.
fn misplaced(key: &str, origin: &Origin<'_>) -> Option<&'static str> {
    match (key, origin.scope) {
        ("mcpServers" | "servers", Scope::Managed) => {
            Some("users' and projects' settings; managed ones have `managedMcpServers`")
        }
        ("mcpServers" | "servers" | "inputs", _) => None,
        _ if origin.format != Format::Clarvis => Some("Clarvis's own settings files"),
        ("managedMcpServers", scope) if scope != Scope::Managed => Some("managed settings"),
        ("providers" | "credential_store" | "activity" | "search", scope)
            if scope != Scope::User =>
        {
            Some("user scope")
        }
        ("registry", Scope::Local | Scope::Project) => Some("user and managed scope"),
        ("disabledMcpServers", Scope::Managed | Scope::Project) => Some("user and local scope"),
        _ => None,
    }
}

/// One name, a list of names, or an object that maps names to true or false.
fn names(member: &Member) -> Result<Vec<(String, Location)>> {
    let mut names = Vec::new();
    if let Value::Object(_) = member.node.value {
        for pair in member.pairs()? {
            names.extend(pair.flag()?.then(|| (pair.name.clone(), pair.at.location())));
        }
        return Ok(names);
    }
    if let Some(name) = member.node.as_str() {
        return Ok(vec![(name.to_owned(), member.node.at.location())]);
    }
    let spots = member.items()?.iter().map(|item| item.at.location());
    Ok(member.words()?.into_iter().zip(spots).collect())
}

fn containers<'a>(fields: &Fields<'a>) -> impl Iterator<Item = &'a Member> {
    [fields.get("mcpServers"), fields.get("servers")].into_iter().flatten()
}

/// The entries of a file: those under `mcpServers` and `servers` or, when it has neither, those at
/// its top level.
pub fn server_members(root: &Node) -> Result<Vec<&Member>> {
    let (fields, unknown) = KEYS.sort(root)?;
    if containers(&fields).next().is_none() {
        return Ok(unknown.into_iter().filter(|member| is_entry(&member.node)).collect());
    }
    Ok(containers(&fields).map(entries).collect::<Result<Vec<_>>>()?.concat())
}

/// The entry in the JSON of `mcp add-json`. A server's instructions usually show a whole file, so
/// a file with one entry will do too.
pub fn pasted_entry(json: &[u8]) -> Result<Node> {
    if json.len() as u64 > MAX_FILE {
        return Err(Kind::LimitExceeded
            .error(format!("the entry is over the limit of {} MiB", MAX_FILE >> 20)));
    }
    let node = Node::parse(Path::new(""), &decode(json)?.text)?;
    if is_entry(&node) {
        return Ok(node);
    }
    match server_members(&node).unwrap_or_default()[..] {
        [] => Ok(node.clone()),
        [only] => Ok(only.node.clone()),
        _ => Err(node
            .at
            .error("the JSON has several servers")
            .hint("save it to a file, and run `clarvis mcp import FILE`")),
    }
}

fn entries(container: &Member) -> Result<Vec<&Member>> {
    match &container.node.value {
        Value::Object(members) => Ok(members.iter().collect()),
        _ => {
            let hint = format!(r#"write "{}": {{"NAME": {{"command": "..."}}}}"#, container.name);
            Err(container.mismatch("an object").hint(hint))
        }
    }
}

fn is_entry(node: &Node) -> bool {
    let mut keys = node.members().iter().filter_map(|member| entry::KEYS.meaning(&member.name));
    keys.any(|key| ["command", "args", "url", "type"].contains(&key))
}
