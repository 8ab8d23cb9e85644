//! Everything that Clarvis would act on from a workspace, free of formatting and unexpanded.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::Hasher;
use crate::error::{Error, Location};
use crate::settings::parse::credentials::MASK;
use crate::settings::parse::{
    AgentFile, Entry, Lockfile, PLUGIN_ROOT_VARIABLES, Package, Scope, Server, Source, Sources,
    WrittenHook,
};

/// The key of the field that says why an item is invalid.
pub const INVALID: &str = "invalid";

/// What the parser adds to an OAuth client in VS Code's file. The file does not say it, and the
/// approvals of version 1 do not have it, so it is no part of an item.
const IMPLIED_REDIRECT: (&str, &str) = ("oauth.registered_redirect", "http://127.0.0.1:33418/");

/// How an item or a field differs from the last approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Changed,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemKind {
    Server,
    Hook,
    Permission,
    Agent,
    Plugin,
    Setting,
}

/// One thing that a workspace declares.
pub struct Item {
    pub kind: ItemKind,
    pub name: String,
    /// The file that declares it, from the workspace root. With `kind` and `name` it is unique.
    pub file: String,
    /// `None` once it has been removed.
    pub source: Option<Location>,
    pub summary: String,
    pub fields: Vec<Field>,
    pub variables: Vec<String>,
    pub secrets: Vec<String>,
    pub cautions: Vec<String>,
    pub change: Option<Change>,
}

pub struct Field {
    pub key: String,
    /// What is hashed. It may be a credential.
    pub value: String,
    pub shown: String,
    pub change: Option<Change>,
}

impl Item {
    pub fn new(kind: ItemKind, name: &str, file: String) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            file,
            source: None,
            summary: String::new(),
            fields: Vec::new(),
            variables: Vec::new(),
            secrets: Vec::new(),
            cautions: Vec::new(),
            change: None,
        }
    }

    pub fn id(&self) -> (ItemKind, &str, &str) {
        (self.kind, &self.name, &self.file)
    }

    /// Adds a field for each leaf of `value`. `shown` has the same shape.
    fn describe(&mut self, key: &str, value: &Value, shown: &Value) {
        match value {
            Value::Object(members) => {
                for (name, value) in members {
                    let inner = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
                    self.describe(&inner, value, &shown[name]);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for (index, value) in items.iter().enumerate() {
                    self.describe(&format!("{key}[{index}]"), value, &shown[index]);
                }
            }
            Value::Null => {}
            _ => {
                let text =
                    |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                self.field(key, text(value), text(shown));
            }
        }
    }

    fn field(&mut self, key: &str, value: String, shown: String) {
        self.fields.push(Field { key: key.to_owned(), value, shown, change: None });
    }

    fn plain(mut self, value: Value) -> Self {
        self.describe("", &value, &value);
        self
    }

    /// An invalid thing never runs, and yet it may hide a server or block calls. The error is not
    /// hashed, since it may hold the workspace's path and its words change between versions.
    fn invalid(mut self, error: &Error) -> Self {
        self.field(INVALID, String::new(), error.message.clone());
        self
    }

    /// A digest of each field, by key.
    pub fn digests(&self, salt: &str) -> BTreeMap<String, String> {
        let digest =
            |field: &Field| (field.key.clone(), field_digest(salt, &field.key, &field.value));
        self.fields.iter().map(digest).collect()
    }
}

pub fn field_digest(salt: &str, key: &str, value: &str) -> String {
    hex::encode(&Hasher::default().add(salt).add(key).add(value).finish()[..20])
}

/// What the name of a profile's item starts with.
pub const PROFILE_PREFIX: &str = "profiles.";

fn profile_item(name: &str) -> String {
    format!("{PROFILE_PREFIX}{name}")
}

/// The path of `file` from the workspace root.
pub fn relative(root: &Path, file: &Path) -> String {
    file.strip_prefix(root).unwrap_or(file).to_string_lossy().into_owned()
}

/// In a fixed order. It includes what is hidden or disabled now, which can change without a review.
pub fn of(root: &Path, sources: &Sources) -> Vec<Item> {
    let list = List { root };
    let extensions = &sources.project_extensions;
    let mut items: Vec<Item> =
        sources.project.iter().flat_map(|source| list.source(source)).collect();
    items.extend(extensions.agents.iter().map(|agent| list.agent(agent)));
    items.extend(extensions.plugins.iter().flat_map(|package| list.plugin(package)));
    items.extend(sources.lockfile(Scope::Project).and_then(|lockfile| list.lockfile(lockfile)));
    items.sort_by(|a, b| a.id().cmp(&b.id()));
    items.dedup_by(|a, b| a.id() == b.id());
    items
}

/// 160 bits over the workspace's path and its items, which come in one list for the workspace and
/// one for each around it.
pub fn fingerprint(root: &Path, lists: &[Vec<Item>]) -> String {
    hex::encode(&hash(Hasher::default().path(root), lists, str::to_owned)[..20])
}

/// Like the fingerprint, and the same in every checkout on every system.
pub fn digest(lists: &[Vec<Item>]) -> String {
    let portable = |file: &str| file.replace(std::path::MAIN_SEPARATOR, "/");
    format!("sha256:{}", hex::encode(hash(&mut Hasher::default(), lists, portable)))
}

fn hash(hasher: &mut Hasher, lists: &[Vec<Item>], spell_file: fn(&str) -> String) -> [u8; 32] {
    for (depth, items) in lists.iter().enumerate() {
        if depth > 0 {
            hasher.add("outer");
        }
        for item in items {
            hasher.count(item.kind as usize).add(&item.name).add(spell_file(&item.file));
            hasher.count(item.fields.len());
            for digest in item.digests("").values() {
                hasher.add(digest);
            }
        }
    }
    hasher.finish()
}

struct List<'a> {
    root: &'a Path,
}

impl List<'_> {
    fn item(&self, kind: ItemKind, name: &str, source: &Location) -> Item {
        Item {
            source: Some(source.clone()),
            ..Item::new(kind, name, relative(self.root, &source.file))
        }
    }

    fn source(&self, source: &Source) -> Vec<Item> {
        let settings = &source.settings;
        let mut items: Vec<Item> =
            settings.servers.iter().map(|server| self.server(server)).collect();
        let digits = settings.hooks.len().to_string().len();
        let hooks = settings.hooks.iter().zip(1..);
        items.extend(hooks.map(|(hook, number)| self.hook(&format!("{number:0digits$}"), hook)));
        let rules = &settings.permissions;
        for (verb, rules, summary) in [
            ("allow", &rules.allow, "a model may call these tools without asking"),
            ("ask", &rules.ask, "a model must ask before it calls these tools"),
            ("deny", &rules.deny, "nobody may call these tools"),
        ] {
            for rule in rules {
                let item =
                    self.item(ItemKind::Permission, &format!("{verb} {}", rule.glob), &rule.source);
                items.push(Item { summary: summary.to_owned(), ..item });
            }
        }
        for (name, source) in &settings.enabled_plugins {
            items.push(Item {
                summary: "is enabled".to_owned(),
                ..self.item(ItemKind::Plugin, name, source)
            });
        }
        if let Some((model, source)) = &settings.default_model {
            items.push(
                self.item(ItemKind::Setting, "default_model", source)
                    .plain(json!({ "value": model })),
            );
        }
        for (name, profile) in &settings.profiles {
            let item = self.item(ItemKind::Setting, &profile_item(name), &profile.source);
            items.push(item.plain(json!({
                "tools": profile.tools,
                "exclude": Some(&profile.exclude).filter(|globs| !globs.is_empty()),
                "max_result_tokens": profile.max_result_tokens,
            })));
        }
        items
    }

    fn lockfile(&self, lockfile: &Lockfile) -> Option<Item> {
        let item = self.item(ItemKind::Setting, "lockfile", &Location::whole(&lockfile.path));
        let summary = "chooses the packages that this workspace's servers install".to_owned();
        Some(Item { summary, ..item.plain(json!({ "sha256": hex::encode(lockfile.sha256?) })) })
    }

    fn server(&self, server: &Server) -> Item {
        let mut item = self.item(ItemKind::Server, &server.name, &server.source);
        let definition = match &server.definition {
            Ok(definition) => definition,
            Err(error) => return item.invalid(error),
        };
        let entry = &definition.entry;
        let shown = for_review(entry);
        item.summary = shown.target();
        item.describe("", &entry.to_json(), &shown.to_json());
        item.fields.retain(|field| (&*field.key, &*field.value) != IMPLIED_REDIRECT);
        match &definition.env_file {
            Some(Ok(variables)) => {
                for (name, value) in variables.iter() {
                    item.field(&format!("envFile.{name}"), value.clone(), MASK.to_owned());
                }
            }
            Some(Err(error)) => item = item.invalid(error),
            None => {}
        }
        let needs = entry.needs();
        let is_folder = |name: &String| {
            definition.folders.plugin.is_some() && PLUGIN_ROOT_VARIABLES.contains(&name.as_str())
        };
        item.variables = needs.variables.into_iter().filter(|name| !is_folder(name)).collect();
        item.secrets = needs.secrets.into_iter().collect();
        item
    }

    fn hook(&self, name: &str, hook: &WrittenHook) -> Item {
        let item = self.item(ItemKind::Hook, name, &hook.source);
        match &hook.entry {
            Ok(entry) => Item { summary: entry.command.clone(), ..item.plain(json!(entry)) },
            Err(error) => item.invalid(error),
        }
    }

    fn agent(&self, file: &AgentFile) -> Item {
        let item = self.item(ItemKind::Agent, &file.name, &file.source);
        match &file.agent {
            Ok(agent) => item.plain(json!({
                "description": Some(&agent.description).filter(|text| !text.is_empty()),
                "model": agent.model,
                "iteration_limit": agent.iteration_limit,
                "tools": agent.tools,
                "prompt": agent.prompt,
            })),
            Err(error) => item.invalid(error),
        }
    }

    fn plugin(&self, package: &Package) -> Vec<Item> {
        let plugin = &package.plugin;
        let item = self.item(ItemKind::Plugin, &plugin.name, &Location::whole(&plugin.path));
        let item = match &plugin.problem {
            Some(problem) => item.invalid(problem),
            None => Item { summary: "is installed in this workspace".to_owned(), ..item },
        };
        let servers = package.servers.iter().map(|server| self.server(server));
        servers.chain(package.agents.iter().map(|agent| self.agent(agent))).chain([item]).collect()
    }
}

/// Masks less than a listing does: a "password" that a shell could run must be seen.
fn for_review(entry: &Entry) -> Entry {
    let mut shown = entry.clone();
    shown.replace_credentials(|_, literal| {
        let is_inert =
            literal.chars().all(|c| c.is_alphanumeric() || "_-.,+/=:@%!*#^~".contains(c));
        if is_inert || entry.stdio().is_none() { MASK } else { literal }.to_owned()
    });
    // Nor may a mask hide where a request goes.
    let (real, masked) = (entry.target(), shown.target());
    let origin = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
    let is_plain =
        real == masked || origin(&real).is_some_and(|real| Some(real) == origin(&masked));
    if is_plain || entry.stdio().is_some() { shown } else { entry.clone() }
}
