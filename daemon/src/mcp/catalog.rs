//! What a server offers: its tools, prompts, resources and templates, as it described them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::wire;
use crate::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl ListKind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    /// The member of the result that holds the entries.
    pub fn member(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The member of an entry that identifies it.
    pub fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    pub fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    /// The member of a `subscriptions/listen` filter that asks for changes to this list.
    pub fn filter(self) -> String {
        format!("{}ListChanged", self.capability())
    }

    pub fn notification(self) -> String {
        format!("notifications/{}/list_changed", self.capability())
    }

    /// The lists that a notification outdates.
    pub fn changed_by(method: &str) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |kind| kind.notification() == method)
    }
}

/// What a server says about itself when it connects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub capabilities: Json,
    pub server_info: Option<Json>,
    pub instructions: Option<String>,
}

impl Hello {
    pub fn era(&self) -> Era {
        if self.version == wire::STATELESS { Era::Stateless } else { Era::Handshake }
    }

    pub fn announces(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some_and(|value| value.is_object())
    }

    pub fn has_flag(&self, capability: &str, flag: &str) -> bool {
        let value = self.capabilities.get(capability).and_then(|flags| flags.get(flag));
        value.is_some_and(|value| value.as_str() == "true")
    }
}

/// One tool, prompt, resource or template.
#[derive(Debug, Serialize, Deserialize)]
pub struct CatalogEntry {
    /// Its name, URI or URI template.
    pub name: String,
    pub json: Json,
    #[serde(skip)]
    description: OnceLock<String>,
    /// A tool's compiled input schema, from its first call on. `None` when it does not compile.
    #[serde(skip)]
    pub validator: OnceLock<Option<jsonschema::Validator>>,
}

impl CatalogEntry {
    pub fn new(name: String, json: Json) -> Self {
        Self { name, json, description: OnceLock::new(), validator: OnceLock::new() }
    }

    /// `None` when `json` is not a usable entry of this kind.
    pub fn parse(kind: ListKind, json: &Json) -> Option<Self> {
        let members = json.members()?;
        let name = members.text(kind.key()).filter(|name| !name.is_empty())?;
        let schema = members.get("inputSchema");
        if kind == ListKind::Tools && schema.is_some_and(|schema| !schema.is_object()) {
            return None;
        }
        Some(Self::new(name.into_owned(), json.detached()))
    }

    pub fn description(&self) -> &str {
        self.description.get_or_init(|| {
            let members = self.json.members().unwrap_or_default();
            members.text("description").or_else(|| members.text("title")).unwrap_or_default().into()
        })
    }
}

/// The entries of one kind, in the server's order and without duplicates.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct List {
    entries: Vec<Arc<CatalogEntry>>,
    #[serde(skip)]
    index: OnceLock<HashMap<String, usize>>,
    #[serde(skip)]
    digest: OnceLock<u64>,
}

impl List {
    pub fn new(entries: Vec<Arc<CatalogEntry>>) -> Self {
        Self { entries, ..Self::default() }
    }

    pub fn entries(&self) -> &[Arc<CatalogEntry>] {
        &self.entries
    }

    pub fn get(&self, name: &str) -> Option<&Arc<CatalogEntry>> {
        let index = self.index.get_or_init(|| {
            self.entries.iter().enumerate().map(|(at, entry)| (entry.name.clone(), at)).collect()
        });
        index.get(name).map(|at| &self.entries[*at])
    }

    pub fn bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.json.as_bytes().len()).sum()
    }

    /// Equal for equal contents.
    pub fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            self.entries.iter().for_each(|entry| entry.json.hash(&mut hasher));
            hasher.finish()
        })
    }
}

/// What an earlier connection showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Unknown,
    Handshake,
    Stateless,
}

/// A list as it was last fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetched {
    pub list: Arc<List>,
    /// From its fetch until its `ttlMs` lapses, in milliseconds since the Unix epoch. A clock that
    /// is set back leaves the range too.
    pub fresh: Range<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Catalog {
    pub hello: Arc<Hello>,
    /// By [`ListKind`]. `None` until a fetch has succeeded.
    pub lists: [Option<Fetched>; 4],
}

impl Catalog {
    pub fn list(&self, kind: ListKind) -> Option<&Arc<List>> {
        self.lists[kind as usize].as_ref().map(|fetched| &fetched.list)
    }

    pub fn has_lapsed(&self, kind: ListKind) -> bool {
        let now = jiff::Timestamp::now().as_millisecond();
        self.lists[kind as usize].as_ref().is_none_or(|fetched| !fetched.fresh.contains(&now))
    }

    pub fn bytes(&self) -> usize {
        self.lists.iter().flatten().map(|fetched| fetched.list.bytes()).sum()
    }

    /// Equal for equal contents, however fresh they are.
    pub fn revision(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hello.hash(&mut hasher);
        ListKind::ALL.map(|kind| self.list(kind).map(|list| list.digest())).hash(&mut hasher);
        hasher.finish()
    }
}
