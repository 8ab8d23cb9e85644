//! A named entry in its place: which scope it is in, and what its paths lead to.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::document::{Member, Spot};
use super::dotenv::{self, Variables};
use super::entry::{Entry, Format, Spots, Transport, peek_flags};
use super::fields::is_comment;
use super::reader::Reader;
use super::template::{Folders, Reference};
use super::text::{MAX_FILE, read_text};
use super::{Options, Scope};
use crate::error::{Error, Location, Result};

const MAX_NAME: usize = 256;

#[derive(Clone)]
pub struct Server {
    pub name: String,
    pub scope: Scope,
    pub source: Location,
    pub enabled: bool,
    pub options: Options,
    pub definition: Result<Arc<Definition>>,
}

/// A valid entry, and all that was read from disk for it.
pub struct Definition {
    pub entry: Entry,
    pub spots: Spots,
    pub folders: Folders,
    /// The `envFile`, unless its path depends on the caller.
    pub env_file: Option<Result<Arc<Variables>>>,
}

/// What the entries of one source have in common.
pub struct Origin<'a> {
    pub scope: Scope,
    pub format: Format,
    pub folders: &'a Folders,
    /// `<plugin>:` for a plugin's servers.
    pub prefix: &'a str,
}

impl Origin<'_> {
    /// The servers, and the names of the entries that run the bridge. Those are no servers, so that
    /// they neither loop nor hide what they stand for. One bad entry never affects another.
    pub fn servers<'m>(
        &self,
        members: impl IntoIterator<Item = &'m Member>,
        reader: &mut Reader,
        warnings: &mut Vec<Error>,
    ) -> (Vec<Server>, Vec<String>) {
        let (mut servers, mut bridges) = (IndexMap::new(), Vec::new());
        let mut env_files = HashMap::new();
        for member in members {
            if is_comment(member) {
                continue;
            }
            let name = format!("{}{}", self.prefix, member.name);
            let mut notes = Vec::new();
            let entry = match servers.contains_key(&name) {
                true => Err(member.repeats(&member.name)),
                false => self.entry(member, &mut notes),
            };
            if entry.as_ref().is_ok_and(Entry::is_bridge) {
                if self.format == Format::Clarvis {
                    let message =
                        format!("server `{name}` is ignored: it runs `clarvis mcp serve`");
                    warnings.push(
                        member
                            .at
                            .error(message)
                            .hint("that entry belongs in another host's settings"),
                    );
                }
                bridges.push(name);
                continue;
            }
            let context = format!("server `{name}`");
            warnings.extend(notes.into_iter().map(|note| note.context(&context).about(&name)));
            let (enabled, required) = peek_flags(&member.node);
            let (enabled, options) = match &entry {
                Ok(entry) => (entry.enabled, entry.options()),
                Err(_) => (enabled, Options { required, ..Options::default() }),
            };
            let definition = entry.map(|entry| {
                let spots = Spots::of(&member.node);
                let env_file = self.env_file(&entry).map(|path| {
                    let load = || parse_env_file(&path, reader.text(&path), spots.get("envFile"));
                    let variables = env_files.entry(path.clone()).or_insert_with(load).clone()?;
                    // Many entries can name one file, and each is reviewed with all of it.
                    reader.count(&path, 0)?;
                    let weights =
                        variables.iter().map(|(name, value)| 1 + (name.len() + value.len()) / 256);
                    reader.count(&path, weights.sum())?;
                    Ok(variables)
                });
                Arc::new(Definition { entry, spots, folders: self.folders.clone(), env_file })
            });
            let (scope, source) = (self.scope, member.at.location());
            servers
                .insert(name.clone(), Server { name, scope, source, enabled, options, definition });
        }
        (servers.into_values().collect(), bridges)
    }

    /// Parses an entry, and applies the rules that depend on where it is.
    pub fn entry(&self, member: &Member, warnings: &mut Vec<Error>) -> Result<Entry> {
        let name = &member.name;
        if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
            let rule = format!("1 to {MAX_NAME} bytes and no control characters");
            return Err(member.at.error(format!("a server's name must have {rule}")));
        }
        let entry = Entry::parse(&member.node, self.format, warnings)?;
        let at = |key: &str| Spots::of(&member.node).get(key).clone();
        if let Transport::Remote(remote) = &entry.transport
            && remote.oauth.all_workspaces
            && self.scope != Scope::User
        {
            let error =
                at("oauth.all_workspaces").error("`all_workspaces` counts only in user scope");
            return Err(error.hint("remove it, or move the entry to your user settings"));
        }
        if let Some(root) = &self.folders.plugin {
            for (key, text) in entry.texts() {
                if entry
                    .template(&text)
                    .references()
                    .contains(&Reference::Variable("CLAUDE_PLUGIN_DATA"))
                {
                    return Err(at(&key).error("`${CLAUDE_PLUGIN_DATA}` is not supported"));
                }
                if self.leaves_plugin(&entry, &key, &text, root) {
                    return Err(at(&key).error(format!("`{key}` leads out of the plugin's folder")));
                }
            }
        }
        Ok(entry)
    }

    fn leaves_plugin(&self, entry: &Entry, key: &str, text: &str, root: &Path) -> bool {
        let value_of = &mut |reference| Some(self.folders.value_of(reference).unwrap_or_default());
        let text = entry.template(text).expand(value_of).unwrap_or_default();
        match text.split_once(&*root.to_string_lossy()) {
            Some((_, below)) => climbs_out(Path::new(below)),
            None => ["command", "cwd", "envFile"].contains(&key) && climbs_out(Path::new(&text)),
        }
    }

    /// Where the `envFile` is, if that can be told without a caller.
    fn env_file(&self, entry: &Entry) -> Option<PathBuf> {
        let template = entry.template(entry.stdio()?.env_file.as_ref()?);
        let value_of = &mut |reference| self.folders.value_of(reference);
        if !template.references().into_iter().all(|reference| value_of(reference).is_some()) {
            return None;
        }
        Some(self.folders.path(template.expand(value_of).ok()?))
    }
}

/// Whether the `..` parts of `path` lead above the directory that it starts in.
pub fn climbs_out(path: &Path) -> bool {
    let depth = path.components().try_fold(0usize, |depth, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    });
    depth.is_none()
}

/// Reads an `envFile` whose path came from the caller, and so is kept out of any error.
pub fn read_env_file(path: &Path, at: &Spot) -> Result<Arc<Variables>> {
    let text = read_text(path, MAX_FILE).ok().flatten();
    let text = text.ok_or_else(|| at.error("`envFile` does not lead to a readable text file"))?;
    let variables = dotenv::parse(path, &text.text).map_err(|error| {
        let line = error.location.as_ref().map_or(0, |location| location.line);
        at.error(format!("{} (line {line})", error.message))
    })?;
    Ok(Arc::new(variables))
}

fn parse_env_file(
    path: &Path,
    text: Result<Option<Arc<str>>>,
    at: &Spot,
) -> Result<Arc<Variables>> {
    let missing = || {
        at.error(format!("`envFile` does not exist: {}", path.display()))
            .hint("create it, or remove `envFile`")
    };
    Ok(Arc::new(dotenv::parse(path, &text?.ok_or_else(missing)?)?))
}
