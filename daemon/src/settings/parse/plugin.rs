//! Plugins: `plugins/<name>/`.

use std::path::{Path, PathBuf};

use super::Scope;
use super::agent::AgentFile;
use super::document::{Node, Spot, Value};
use super::entry::Format;
use super::reader::Reader;
use super::server::{Origin, Server, climbs_out};
use super::source::server_members;
use super::template::{Folders, PLUGIN_ROOT_VARIABLES};
use crate::error::{Error, Result};
use crate::platform::canonicalize;

const MANIFESTS: [&str; 2] = ["plugin.json", ".claude-plugin/plugin.json"];
const MAX_NAME: usize = 64;

/// What other hosts run and Clarvis does not: the manifest's key, and the usual file or folder.
const UNSUPPORTED: [(&str, &str); 6] = [
    ("hooks", "hooks"),
    ("skills", "skills"),
    ("commands", "commands"),
    ("lspServers", ".lsp.json"),
    ("outputStyles", "output-styles"),
    ("monitors", "monitors"),
];

/// What an installed plugin holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    /// The name of its folder.
    pub name: String,
    /// `User` or `Project`.
    pub scope: Scope,
    pub path: PathBuf,
    /// Named in an `enabledPlugins` that counts, and allowed by trust.
    pub enabled: bool,
    pub version: Option<String>,
    pub description: String,
    /// Full names, `<plugin>:<server>`.
    pub servers: Vec<String>,
    /// Full names, `<plugin>:<agent>`.
    pub agents: Vec<String>,
    /// Contributions that Clarvis does not run, such as `hooks` and `skills`.
    pub unsupported: Vec<String>,
    pub problem: Option<Error>,
}

impl Plugin {
    /// Checks a folder that is about to be installed. The result bears the name in its manifest, or
    /// else `fallback_name`, and that name is safe to use as a folder's. Blocks.
    pub fn inspect(folder: &Path, fallback_name: &str) -> Result<Plugin> {
        let (reader, folder) = (&mut Reader::default(), &canonicalize(folder)?);
        let manifest = manifest(folder, reader)?;
        let named = manifest.as_ref().and_then(|manifest| manifest.get("name")?.as_str());
        let name = named.unwrap_or(fallback_name);
        let folders =
            Folders { user_home: PathBuf::new(), workspace: PathBuf::new(), plugin: None };
        let plugin = Package::read(name, folder, Scope::User, &folders, reader).plugin;
        plugin.problem.clone().map_or(Ok(plugin), Err)
    }

    /// A name is a folder's name and the start of its servers' names.
    pub fn is_valid_name(name: &str) -> bool {
        name.len() <= MAX_NAME
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    }
}

/// A plugin with its contents.
pub struct Package {
    pub plugin: Plugin,
    pub servers: Vec<Server>,
    pub agents: Vec<AgentFile>,
    pub warnings: Vec<Error>,
}

impl Package {
    /// Reads each folder in `directory`. Hidden ones are installations in progress.
    pub(super) fn read_all(
        directory: &Path,
        scope: Scope,
        folders: &Folders,
        reader: &mut Reader,
        warnings: &mut Vec<Error>,
    ) -> Vec<Self> {
        let mut names =
            reader.names(directory).map_err(|error| warnings.push(error)).unwrap_or_default();
        names.retain(|name| !name.starts_with('.') && directory.join(name).is_dir());
        names
            .iter()
            .map(|name| Self::read(name, &directory.join(name), scope, folders, reader))
            .collect()
    }

    /// A plugin with a problem contributes nothing.
    fn read(name: &str, root: &Path, scope: Scope, folders: &Folders, reader: &mut Reader) -> Self {
        let plugin = Plugin {
            name: name.to_owned(),
            scope,
            path: root.to_owned(),
            enabled: false,
            version: None,
            description: String::new(),
            servers: Vec::new(),
            agents: Vec::new(),
            unsupported: Vec::new(),
            problem: None,
        };
        let mut package =
            Self { plugin, servers: Vec::new(), agents: Vec::new(), warnings: Vec::new() };
        let folders = Folders { plugin: Some(root.to_owned()), ..folders.clone() };
        if let Err(error) = package.fill(root, &folders, reader) {
            package.plugin.problem = Some(error.context(format!("plugin `{name}` is invalid")));
        }
        package.plugin.servers = package.servers.iter().map(|server| server.name.clone()).collect();
        package.plugin.agents = package.agents.iter().map(|agent| agent.name.clone()).collect();
        package
    }

    fn fill(&mut self, root: &Path, folders: &Folders, reader: &mut Reader) -> Result<()> {
        if !Plugin::is_valid_name(&self.plugin.name) {
            let rule = format!(
                "up to {MAX_NAME} letters, digits and `_-.`, starting with a letter or digit"
            );
            return Err(Spot::of(root).error(format!("its name must be {rule}")));
        }
        let contents = reader.names(root)?;
        let has = |name: &str| contents.iter().any(|found| found == name);
        let manifest = manifest(root, reader)?;
        let key = |key: &str| manifest.as_ref()?.get(key);
        let present = UNSUPPORTED.iter().filter(|(name, file)| key(name).is_some() || has(file));
        self.plugin.unsupported = present.map(|(name, _)| (*name).to_owned()).collect();
        if manifest.is_none()
            && !has(".mcp.json")
            && !has("agents")
            && self.plugin.unsupported.is_empty()
        {
            return Err(
                Spot::of(root).error("it has no `plugin.json` or `.claude-plugin/plugin.json`")
            );
        }
        let text = |name| key(name).and_then(Node::as_str).map(str::to_owned);
        self.plugin.version = text("version");
        self.plugin.description = text("description").unwrap_or_default();

        let prefix = &format!("{}:", self.plugin.name);
        let mut documents = Vec::new();
        let usual = has(".mcp.json").then(|| inside(root, ".mcp.json", &Spot::of(root)));
        let mut files: Vec<PathBuf> = usual.transpose()?.into_iter().collect();
        for node in each(key("mcpServers")) {
            match node.as_str() {
                Some(path) => files.push(inside(root, path, &node.at)?),
                None => documents.push(node.clone()),
            }
        }
        files.sort();
        files.dedup();
        for file in files {
            documents.extend(reader.json(&file)?);
        }
        let members = documents.iter().map(server_members).collect::<Result<Vec<_>>>()?;

        let usual = has("agents").then(|| inside(root, "agents", &Spot::of(root)));
        let named =
            each(key("agents")).iter().map(|node| inside(root, &node.word("`agents`")?, &node.at));
        let mut agents = Vec::new();
        for path in usual.into_iter().chain(named).collect::<Result<Vec<_>>>()? {
            let warnings = &mut self.warnings;
            match path.is_dir() {
                true => agents.extend(AgentFile::read_all(
                    &path,
                    prefix,
                    Scope::Plugin,
                    reader,
                    warnings,
                )),
                false => {
                    agents.extend(AgentFile::read(&path, prefix, Scope::Plugin, reader, warnings))
                }
            }
        }
        for agent in &agents {
            confine(root, &agent.source.file, &Spot::of(&agent.source.file))?;
        }
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        agents.dedup_by(|a, b| a.name == b.name);
        self.agents = agents;

        let origin = Origin { scope: Scope::Plugin, format: Format::Clarvis, folders, prefix };
        (self.servers, _) =
            origin.servers(members.into_iter().flatten(), reader, &mut self.warnings);
        Ok(())
    }
}

fn manifest(root: &Path, reader: &mut Reader) -> Result<Option<Node>> {
    for path in MANIFESTS.map(|name| root.join(name)) {
        if let Some(node) = reader.json(&path)? {
            confine(root, &path, &Spot::of(&path))?;
            return match node.value {
                Value::Object(_) => Ok(Some(node)),
                _ => Err(node.mismatch("the manifest", "an object")),
            };
        }
    }
    Ok(None)
}

/// The items of a list, or a value alone.
fn each(node: Option<&Node>) -> &[Node] {
    match node {
        Some(Node { value: Value::List(items), .. }) => items,
        Some(Node { value: Value::Null, .. }) | None => &[],
        Some(node) => std::slice::from_ref(node),
    }
}

/// The existing file or folder that a path in a manifest names.
fn inside(root: &Path, written: &str, at: &Spot) -> Result<PathBuf> {
    let below = PLUGIN_ROOT_VARIABLES
        .iter()
        .find_map(|name| written.strip_prefix(&format!("${{{name}}}/")));
    let path: PathBuf = root.join(below.unwrap_or(written)).components().collect();
    match path.strip_prefix(root) {
        Ok(below) if !climbs_out(below) => confine(root, &path, at).map(|()| path),
        _ => Err(at.error(format!("`{written}` leads out of the plugin's folder"))),
    }
}

/// Refuses a path that a symbolic link takes out of the plugin.
fn confine(root: &Path, path: &Path, at: &Spot) -> Result<()> {
    let name = path.strip_prefix(root).unwrap_or(path).display();
    match canonicalize(path) {
        Ok(real) if real.starts_with(canonicalize(root)?) => Ok(()),
        Ok(_) => Err(at.error(format!("`{name}` leads out of the plugin's folder"))),
        Err(error) => Err(at.error(format!("cannot read `{name}`: {error}"))),
    }
}
