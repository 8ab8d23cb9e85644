//! The values of `clarvis secret` and `${secret:NAME}`.

use std::sync::Arc;

use tokio::sync::watch;

use super::{RecordFile, Vault};
use crate::error::{Kind, Result};
use crate::json::Json;
use crate::secret::{ExposeSecret, Secret};

const MAX_NAME: usize = 128;
const MAX_VALUE: usize = 64 << 10;

pub struct Secrets {
    file: RecordFile,
    changed: watch::Sender<()>,
}

impl Secrets {
    pub fn new(vault: Arc<Vault>) -> Self {
        Self { file: RecordFile::new(vault, "secrets.json"), changed: watch::Sender::new(()) }
    }

    pub fn file(&self) -> &RecordFile {
        &self.file
    }

    pub async fn get(&self, name: &str) -> Result<Option<Secret>> {
        Ok(self.file.get::<String>(name).await?.map(Secret::from))
    }

    /// Saves all of them, or none.
    pub async fn set(&self, secrets: impl IntoIterator<Item = (String, Secret)>) -> Result<()> {
        let record = |(name, value): (String, Secret)| {
            check(&name, &value).map(|()| (name, Json::of(value.expose_secret())))
        };
        let records = secrets.into_iter().map(record).collect::<Result<Vec<_>>>()?;
        if !records.is_empty() {
            self.file.put(records).await?;
            self.changed.send_replace(());
        }
        Ok(())
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        if self.file.remove(name).await? {
            self.changed.send_replace(());
            return Ok(());
        }
        let names = self.list().await?;
        let error = Kind::NotFound.error(format!("there is no secret `{name}`"));
        let error = error.hint("`clarvis secret list` shows the names");
        Err(error.suggest(name, names.iter().map(String::as_str)))
    }

    /// The names, sorted.
    pub async fn list(&self) -> Result<Vec<String>> {
        self.file.names().await
    }

    /// Fires after each `set` and `remove`.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}

fn check(name: &str, value: &Secret) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || "_-./@".contains(c);
    if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(allowed) {
        // The name is left out: `secret set NAME=VALUE` is an easy slip.
        return Err(Kind::InvalidArgument.error("that is not a name for a secret").hint(
            "use up to 128 letters, digits and `_-./@`; the value is read from the terminal \
                 or from stdin",
        ));
    }
    let value = value.expose_secret();
    if value.is_empty() {
        return Err(Kind::InvalidArgument
            .error(format!("the value for secret `{name}` is empty"))
            .hint("type the value when asked, or pipe it to stdin"));
    }
    if value.len() > MAX_VALUE {
        let message = format!("the value for secret `{name}` is over the limit of 64 KiB");
        return Err(Kind::LimitExceeded.error(message));
    }
    Ok(())
}
