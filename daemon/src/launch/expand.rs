//! Expanding an entry for one caller.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Launch, Target};
use crate::digest::Hasher;
use crate::error::{Error, Result, shell_word};
use crate::secret::{ExposeSecret, Redactor, Secret};
use crate::settings::{ApprovedEntry, Caller, EntryFacts, Reference, Transport, unavailable};
use crate::store::vault::Secrets;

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

pub(super) struct Expander<'a> {
    pub facts: &'a EntryFacts,
    pub caller: &'a Caller,
    pub stored: HashMap<&'a str, Secret>,
    /// What the redactor will know.
    pub hidden: Vec<Secret>,
    pub identity: Hasher,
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

    /// Expands the string that the entry has under `key`.
    pub fn text(&mut self, key: &str, text: &str) -> Result<String> {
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
