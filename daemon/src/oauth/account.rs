//! Whose login to which server.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::error::{Error, Kind, shell_word};
use crate::launch::Launch;
use crate::launch::Remote;
use crate::launch::Target;
use crate::secret::Redactor;
use crate::settings::{Grant, TransportKind};

pub struct Account {
    /// The record's name: a digest, since the URL may hold a secret.
    pub key: String,
    pub server: String,
    pub remote: Remote,
    pub redactor: Arc<Redactor>,
}

pub fn has_authorization(remote: &Remote) -> bool {
    remote.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
}

impl Account {
    /// `None` for a transport without OAuth.
    pub fn of(launch: &Launch) -> Option<Arc<Self>> {
        let Target::Remote(remote) = &launch.target else { return None };
        if remote.kind == TransportKind::Ws {
            return None;
        }
        let (url, settings) = (&remote.url, &remote.oauth);
        let workspace = launch.workspace.as_deref().map(|root| root.as_os_str());
        let parts = [
            workspace.unwrap_or_default().as_encoded_bytes(),
            launch.owner.as_bytes(),
            url.scheme().as_bytes(),
            url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/').as_bytes(),
            url.query().unwrap_or_default().as_bytes(),
            // Tokens belong to one client, and only the entry that names it can refresh them.
            settings.client_id.as_deref().unwrap_or_default().as_bytes(),
            &[u8::from(settings.grant == Grant::ClientCredentials)],
        ];
        let mut digest = Sha256::new();
        for part in parts {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        Some(Arc::new(Self {
            key: hex::encode(digest.finalize()),
            server: launch.server.clone(),
            remote: remote.clone(),
            redactor: launch.redactor.clone(),
        }))
    }

    /// The server's URL without the parts that carry credentials, since issuers and browsers see it.
    pub fn public_url(&self) -> Url {
        let mut url = self.remote.url.clone();
        url.set_query(None);
        url.set_fragment(None);
        let _ = url.set_username("").and(url.set_password(None));
        url
    }

    /// A command of the CLI about this server, such as `clarvis mcp login docs`.
    pub fn command(&self, verb: &str) -> String {
        let server = shell_word(&self.server);
        format!("clarvis mcp {verb} {server}")
    }

    pub fn needs_login(&self) -> Error {
        let message = if has_authorization(&self.remote) {
            "it refuses the configured Authorization header, and needs a login or another credential"
        } else {
            "it needs a login"
        };
        Kind::NeedsLogin.error(message).hint(format!("run `{}`", self.command("login")))
    }

    pub fn no_browser(&self) -> Error {
        let mut error = self.needs_login();
        error.message.push_str(", and there is no browser to open");
        error.hint(format!(
            "run `{} --no-browser`, or give the entry a credential in `headers` or \
             `bearer_token_env_var`",
            self.command("login")
        ))
    }
}
