//! Expanding an entry for one caller.

mod remote;
mod stdio;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Hasher, Launch, Target};
use crate::config::{Caller, Definition, Reference, Scope, Server, Transport};
use crate::error::{Error, Result, shell_word};
use crate::secret::{ExposeSecret, Redactor, Secret};
use crate::store::vault::Secrets;

/// A valid entry that trust allows. Two are equal when they launch the same thing, wherever in
/// their files they stand.
#[derive(Clone)]
pub struct Cleared(Arc<Facts>);

struct Facts {
    name: String,
    scope: Scope,
    is_from_project: bool,
    definition: Arc<Definition>,
    /// The names of the secrets that it refers to.
    secrets: Vec<String>,
    literal_credentials: Vec<Secret>,
    shown_target: String,
}

impl PartialEq for Cleared {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.0.definition, &other.0.definition);
        (&self.0.name, self.0.scope) == (&other.0.name, other.0.scope)
            && ours.entry.transport == theirs.entry.transport
            && ours.entry.expand_variables == theirs.entry.expand_variables
            && (&ours.folders, &ours.env_file) == (&theirs.folders, &theirs.env_file)
    }
}

impl Cleared {
    pub(super) fn of_user(server: &Server, definition: Arc<Definition>) -> Self {
        Self(Arc::new(Facts::of(server, definition)))
    }

    pub(super) fn of_project(server: &Server, definition: Arc<Definition>) -> Self {
        Self(Arc::new(Facts { is_from_project: true, ..Facts::of(server, definition) }))
    }

    /// The entry as it is written, literal credentials and all.
    pub fn entry(&self) -> &crate::config::Entry {
        &self.0.definition.entry
    }

    /// No error shows an expanded value.
    pub async fn resolve(&self, caller: &Caller, secrets: &Secrets) -> Result<Launch> {
        let facts = &*self.0;
        let fail = |error| unavailable(&facts.name, error);
        let mut stored = HashMap::new();
        for name in &facts.secrets {
            stored
                .extend(secrets.get(name).await.map_err(fail)?.map(|value| (name.as_str(), value)));
        }
        let hidden = facts.literal_credentials.clone();
        let mut expander = Expander { facts, caller, stored, hidden, identity: Hasher::default() };
        let (target, reach) = match &facts.definition.entry.transport {
            Transport::Stdio(entry) => expander.stdio(entry),
            Transport::Remote(entry) => expander.remote(entry),
        }
        .map_err(fail)?;
        let workspace = (reach == Reach::Workspace).then(|| caller.workspace.root.clone());
        let identity = expander
            .identity
            .add(&caller.owner)
            .path(workspace.as_ref().unwrap_or(&PathBuf::new()))
            .finish();
        Ok(Launch {
            server: facts.name.clone(),
            owner: caller.owner.clone(),
            workspace,
            identity,
            redactor: Arc::new(Redactor::new(expander.hidden)),
            target,
            _cleared: (),
        })
    }
}

impl Facts {
    fn of(server: &Server, definition: Arc<Definition>) -> Self {
        let entry = &definition.entry;
        Self {
            name: server.name.clone(),
            scope: server.scope,
            is_from_project: false,
            secrets: entry.needs().secrets.into_iter().collect(),
            literal_credentials: entry
                .credentials()
                .into_iter()
                .map(|(_, literal)| literal.into())
                .collect(),
            shown_target: entry.masked().target(),
            definition,
        }
    }
}

pub(super) fn unavailable(server: &str, error: Error) -> Error {
    error.context(format!("server `{server}` is unavailable")).about(server)
}

/// Whom one process or login serves.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Workspace,
    AllWorkspaces,
}

type Expanded = Result<(Target, Reach)>;

struct Expander<'a> {
    facts: &'a Facts,
    caller: &'a Caller,
    stored: HashMap<&'a str, Secret>,
    /// What the redactor will know.
    hidden: Vec<Secret>,
    identity: Hasher,
}

impl Expander<'_> {
    fn error(&self, key: &str, message: impl Into<String>) -> Error {
        self.facts.definition.spots.get(key).error(message)
    }

    fn hide(&mut self, value: &str) -> String {
        self.hidden.push(value.into());
        value.to_owned()
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        let caller = self.caller;
        Some(self.hide(caller.env.get(name)?))
    }

    /// Expands the string that the entry has under `key`.
    fn text(&mut self, key: &str, text: &str) -> Result<String> {
        let definition = &*self.facts.definition;
        let expanded = definition.entry.template(text).expand(&mut |reference| {
            definition.folders.value_of(reference).or_else(|| match reference {
                Reference::Variable(name) => self.variable(name),
                Reference::Secret(name) => {
                    let secret = self.stored.get(name)?.clone();
                    Some(self.hide(secret.expose_secret()))
                }
                _ => None,
            })
        });
        expanded.map_err(|reference| match reference {
            Reference::Variable(name) => {
                self.error(key, format!("variable {name} is not set")).hint(format!(
                    "export {name}, or run `clarvis secret set {name}` and write ${{secret:{name}}}"
                ))
            }
            Reference::Secret(name) => {
                let hint = format!("run `clarvis secret set {}`", shell_word(name));
                self.error(key, format!("secret `{name}` is not set")).hint(hint)
            }
            _ => unreachable!("a folder always has a value"),
        })
    }
}
