//! The bearer tokens of HTTP endpoints. Only their hashes are kept, in `state/tokens.json`.
//!
//! A token has 256 random bits, so a plain SHA-256 is enough: there is nothing to guess.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use crate::error::{Kind, Location, Result, shell_word};
use crate::home::Home;
use crate::json::Json;
use crate::secret::{Secret, random};
use crate::store::private;
use crate::work::blocking;

const FORMAT_VERSION: u32 = 1;
/// Lets a person or a secret scanner tell what the token is for.
const PREFIX: &str = "clarvis_";
const MAX_NAME: usize = 64;
const MAX_TOKENS: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub profile: Option<String>,
    /// In RFC 3339 form.
    pub created: String,
    /// SHA-256, in hexadecimal.
    pub hash: String,
    #[serde(skip)]
    pub revoked: CancellationToken,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    tokens: Vec<Arc<Token>>,
}

/// `None` until the file has been read.
type Loaded = Option<Vec<Arc<Token>>>;

pub struct Tokens {
    path: PathBuf,
    loaded: Arc<Mutex<Loaded>>,
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn read(path: &Path) -> Result<Vec<Arc<Token>>> {
    let text = match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        text => text?,
    };
    let unreadable = |reason: String| {
        Kind::Failed.error(format!("cannot read the tokens: {reason}")).at(Location::whole(path))
    };
    let version = Json::new(text.clone()).ok().and_then(|file| file.get("version")?.parse().ok());
    if let Some(version @ 2u32..) = version {
        let reason = format!("a newer Clarvis wrote them, in format {version}");
        return Err(unreadable(reason).hint("upgrade Clarvis"));
    }
    serde_json::from_slice(&text).map(|file: File| file.tokens).map_err(|error| {
        unreadable(error.to_string()).hint("delete the file, and create the tokens again")
    })
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(Kind::InvalidArgument
        .error("that cannot be a token's name")
        .hint(format!("use up to {MAX_NAME} letters, digits, `.`, `_` and `-`")))
}

impl Tokens {
    pub fn new(home: &Home) -> Arc<Self> {
        Arc::new(Self { path: home.state().join("tokens.json"), loaded: Arc::default() })
    }

    async fn lock(&self) -> Result<OwnedMutexGuard<Loaded>> {
        let mut loaded = self.loaded.clone().lock_owned().await;
        if loaded.is_none() {
            let path = self.path.clone();
            *loaded = Some(blocking(move || read(&path)).await?);
        }
        Ok(loaded)
    }

    /// The file and the memory change together, also if the future is dropped.
    async fn save(
        &self,
        mut loaded: OwnedMutexGuard<Loaded>,
        tokens: Vec<Arc<Token>>,
    ) -> Result<()> {
        let (path, file) = (self.path.clone(), File { version: FORMAT_VERSION, tokens });
        blocking(move || {
            private::write(&path, Json::of(&file).as_bytes())?;
            *loaded = Some(file.tokens);
            Ok(())
        })
        .await
    }

    pub async fn list(&self) -> Result<Vec<Arc<Token>>> {
        Ok(self.lock().await?.clone().unwrap_or_default())
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Option<Arc<Token>>> {
        let (hash, loaded) = (hash(secret), self.lock().await?);
        let found = loaded.iter().flatten().find(|token| token.hash == hash);
        Ok(found.filter(|token| !token.revoked.is_cancelled()).cloned())
    }

    pub async fn create(
        &self,
        name: String,
        profile: Option<String>,
    ) -> Result<(Arc<Token>, Secret)> {
        check_name(&name)?;
        let loaded = self.lock().await?;
        let mut tokens = loaded.clone().unwrap_or_default();
        if tokens.iter().any(|token| token.name == name) {
            return Err(Kind::InvalidArgument
                .error(format!("there is a token named `{name}` already"))
                .hint(format!(
                    "to replace it, run `clarvis token revoke {}` first",
                    shell_word(&name)
                )));
        }
        if tokens.len() >= MAX_TOKENS {
            let error = Kind::LimitExceeded.error("there are 1,000 tokens, which is the limit");
            return Err(error.hint("revoke some: `clarvis token list` shows them"));
        }
        let secret = format!("{PREFIX}{}", hex::encode(random::<32>()));
        let created = format!("{:.0}", jiff::Timestamp::now());
        let revoked = CancellationToken::new();
        let token = Arc::new(Token { name, profile, created, hash: hash(&secret), revoked });
        tokens.push(token.clone());
        self.save(loaded, tokens).await?;
        Ok((token, secret.into()))
    }

    /// The token stops working at once, also if the change cannot be saved.
    pub async fn revoke(&self, name: &str) -> Result<Arc<Token>> {
        let loaded = self.lock().await?;
        let mut tokens = loaded.clone().unwrap_or_default();
        let Some(index) = tokens.iter().position(|token| token.name == name) else {
            return Err(Kind::NotFound
                .error(format!("there is no token named `{name}`"))
                .hint("`clarvis token list` shows the tokens")
                .suggest(name, tokens.iter().map(|token| token.name.as_str())));
        };
        let token = tokens.remove(index);
        token.revoked.cancel();
        self.save(loaded, tokens).await.map_err(|error| {
            error.context("the token is refused only until the daemon restarts, so revoke it again")
        })?;
        Ok(token)
    }
}
