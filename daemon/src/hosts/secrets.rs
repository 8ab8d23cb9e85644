//! Secrets in place of an imported entry's literal credentials.

use std::collections::HashMap;

use crate::error::Result;
use crate::secret::{ExposeSecret, Secret};
use crate::settings::Entry;
use crate::store::vault::Secrets;

const MAX_PART: usize = 56;

/// The secrets of one import. None is ever overwritten.
pub struct ImportSecrets<'a> {
    store: &'a Secrets,
    /// The secrets that this import creates. They count as set before they are stored.
    new: HashMap<String, Secret>,
}

/// An entry without literal credentials, and the secrets that it refers to in their place.
pub struct Concealed {
    pub entry: Entry,
    pub secrets: Vec<(String, Secret)>,
}

impl<'a> ImportSecrets<'a> {
    pub fn new(store: &'a Secrets) -> Self {
        Self { store, new: HashMap::new() }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Secret>> {
        match self.new.get(name) {
            Some(value) => Ok(Some(value.clone())),
            None => self.store.get(name).await,
        }
    }

    /// Names each secret after its server and its key, so that a second import, from this host or
    /// another, arrives at the same entry.
    pub async fn conceal(&self, server: &str, entry: &Entry) -> Result<Concealed> {
        let mut secrets: Vec<(String, Secret)> = Vec::new();
        for (key, written) in entry.credentials() {
            let Some(literal) = value_of(&written) else { continue };
            let key = key.split_once('.').map_or(key.as_str(), |(_, inner)| inner);
            let base = format!("{}.{}", plain(server), plain(key));
            let mut name = base.clone();
            for number in 2.. {
                let held = match secrets.iter().find(|(taken, _)| *taken == name) {
                    Some((_, value)) => Some(value.clone()),
                    None => self.get(&name).await?,
                };
                if held.is_none_or(|held| held.expose_secret() == literal) {
                    break;
                }
                name = format!("{base}.{number}");
            }
            secrets.push((name, literal.into()));
        }
        let (mut entry, mut names) = (entry.clone(), secrets.iter().map(|(name, _)| name));
        entry.replace_credentials(|_, written| {
            match value_of(written).and_then(|_| names.next()) {
                Some(name) => format!("${{secret:{name}}}"),
                None => written.to_owned(),
            }
        });
        Ok(Concealed { entry, secrets })
    }

    /// `entry` with the values of the secrets that are set, to compare it with another.
    pub async fn reveal(&self, entry: &Entry) -> Result<Entry> {
        let mut revealed = entry.clone();
        for name in entry.needs().secrets {
            let Some(value) = self.get(&name).await? else { continue };
            let references = ["secret", "input"].map(|kind| format!("${{{kind}:{name}}}"));
            revealed.visit(|_, _, text| {
                for reference in &references {
                    *text = text.replace(reference, &value.expose_secret().replace("${", "$${"));
                }
            });
        }
        Ok(revealed)
    }

    /// Notes the secrets that do not exist yet, for [`ImportSecrets::store`].
    pub async fn promise(&mut self, secrets: Vec<(String, Secret)>) -> Result<()> {
        for (name, value) in secrets {
            if self.get(&name).await?.is_none() {
                self.new.insert(name, value);
            }
        }
        Ok(())
    }

    pub async fn store(&self) -> Result<()> {
        self.store.set(self.new.clone()).await
    }

    /// Removes those of `names` that this import created.
    pub async fn take_back(&mut self, names: &[String]) -> Result<()> {
        for name in names {
            if self.new.remove(name).is_some() {
                self.store.remove(name).await?;
            }
        }
        Ok(())
    }
}

/// What a credential stands for, unless a part of it is a reference: a secret is not expanded.
fn value_of(written: &str) -> Option<String> {
    let has_reference = written.split("$${").any(|part| part.contains("${"));
    (!has_reference).then(|| written.replace("$${", "${"))
}

/// `args[2]` becomes `args2`.
fn plain(text: &str) -> String {
    let kept = text.chars().filter(|c| c.is_ascii_alphanumeric() || "_-.".contains(*c));
    let plain: String = kept.skip_while(|c| *c == '-').take(MAX_PART).collect();
    if plain.is_empty() { "imported".to_owned() } else { plain }
}
