//! Expanding an entry for one caller.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::{CredentialCommands, Launch, Target};
use crate::digest::Hasher;
use crate::error::{Error, Result, shell_word};
use crate::secret::{ExposeSecret, Redactor, Secret};
use crate::settings::{ApprovedEntry, Caller, EntryFacts, Reference, Transport, unavailable};
use crate::store::vault::Secrets;
use crate::work::blocking;

impl Launch {
    /// No error shows an expanded value.
    pub async fn resolve(
        entry: &ApprovedEntry,
        caller: &Caller,
        secrets: &Secrets,
    ) -> Result<Launch> {
        let facts = entry.facts();
        let fail = |error| unavailable(&facts.name, error);
        let mut stored = HashMap::new();
        for name in &facts.secrets {
            let value = secrets.get(name).await.map_err(fail)?;
            stored.extend(value.map(|value| (name.clone(), value)));
        }
        let (entry, caller) = (entry.clone(), caller.clone());
        blocking(move || Self::expand(entry.facts(), &caller, stored)).await.map_err(fail)
    }

    fn expand(
        facts: &EntryFacts,
        caller: &Caller,
        stored: HashMap<String, Secret>,
    ) -> Result<Launch> {
        let mut identity = Hasher::default();
        let commands = CredentialCommands::new(facts, caller, &mut identity);
        let hidden = facts.literal_credentials.clone();
        let mut expander =
            Expander { facts, caller, stored, commands, hidden, identity, process: None };
        let (target, reach) = match &facts.definition.entry.transport {
            Transport::Stdio(entry) => expander.stdio(entry),
            Transport::Remote(entry) => expander.remote(entry),
        }?;
        let workspace = (reach == Reach::Workspace).then(|| caller.workspace.root.clone());
        let root = workspace.as_deref().unwrap_or(Path::new(""));
        let common = expander.identity.add(&caller.owner).finish();
        let identity_with =
            |part: &[u8], root| Hasher::default().add(common).add(part).path(root).finish();
        let (identity, catalog_identity) = match &expander.process {
            None => (identity_with(&[], root), identity_with(&[], root)),
            Some(process) => (
                identity_with(&process.sharing, root),
                match process.catalog_directory.as_deref() {
                    Some(cwd) => identity_with(cwd.as_os_str().as_encoded_bytes(), root),
                    None => identity_with(&[], Path::new("")),
                },
            ),
        };
        Ok(Launch {
            server: facts.name.clone(),
            owner: caller.owner.clone(),
            workspace,
            identity,
            catalog_identity,
            redactor: Arc::new(Redactor::new(expander.hidden)),
            commands: expander.commands,
            limits: caller.limits.clone(),
            target,
            _approved: (),
        })
    }
}

/// Whom one process or login serves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Workspace,
    AllWorkspaces,
}

pub(super) type Expanded = Result<(Target, Reach)>;

/// The parts of a process's identity that only one of the two identities has.
pub(super) struct ProcessIdentity {
    /// What else has to be equal for two sessions to share the process.
    pub sharing: [u8; 32],
    /// `None` for a server whose catalog does not depend on where it runs.
    pub catalog_directory: Option<std::path::PathBuf>,
}

pub(super) struct Expander<'a> {
    pub facts: &'a EntryFacts,
    pub caller: &'a Caller,
    pub stored: HashMap<String, Secret>,
    pub commands: CredentialCommands,
    /// What the redactor will know.
    pub hidden: Vec<Secret>,
    /// What decides both which process or connection serves a session, and what it lists.
    pub identity: Hasher,
    pub process: Option<ProcessIdentity>,
}

impl Expander<'_> {
    pub fn error(&self, key: &str, message: impl Into<String>) -> Error {
        self.facts.definition.spots.get(key).error(message)
    }

    pub fn hide(&mut self, value: &str) -> String {
        self.hidden.push(value.into());
        value.to_owned()
    }

    pub fn variable(&mut self, name: &str) -> Option<String> {
        let caller = self.caller;
        Some(self.hide(caller.env.get(name)?))
    }

    fn secret(&mut self, name: &str) -> Option<String> {
        self.commands.placeholder(name).or_else(|| {
            let secret = self.stored.get(name)?.clone();
            Some(self.hide(secret.expose_secret()))
        })
    }

    /// Expands the string that the entry has under `key`.
    pub fn text(&mut self, key: &str, text: &str) -> Result<String> {
        let definition = &*self.facts.definition;
        let expanded = definition.entry.template(text).expand(&mut |reference| {
            definition.folders.value_of(reference).or_else(|| match reference {
                Reference::Variable(name) => self.variable(name),
                Reference::Secret(name) => self.secret(name),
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

    /// Like [`Expander::text`], and replaces a leading `~/`.
    pub fn path_text(&mut self, key: &str, text: &str) -> Result<String> {
        Ok(self.facts.definition.folders.with_home(self.text(key, text)?))
    }
}
