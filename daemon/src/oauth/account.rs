//! Whose login to which server, and the errors that say how to get one.

use std::sync::Arc;

use serde_json::Value;
use url::{Position, Url};

use crate::digest::Hasher;
use crate::error::{Error, Kind, shell_word};
use crate::launch::{Launch, Remote, Target};
use crate::secret::Redactor;
use crate::settings::TransportKind;

/// The name of a login's record. It is a digest, since the URL may hold a secret.
#[derive(Clone)]
pub struct LoginKey {
    pub name: String,
    /// The name that Clarvis 0.1 gave the record, when all entries on one URL shared a login.
    pub without_account: String,
}

impl LoginKey {
    /// `None` for a transport without OAuth.
    pub fn of(launch: &Launch) -> Option<Self> {
        let Target::Remote(remote) = &launch.target else { return None };
        if remote.kind == TransportKind::Ws {
            return None;
        }
        let (url, settings) = (&remote.url, &remote.oauth);
        let server = Hasher::default()
            .path(launch.workspace.as_deref().unwrap_or("".as_ref()))
            .add(&launch.owner)
            .add(url.scheme())
            .add(url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/'))
            .add(url.query().unwrap_or_default())
            // Tokens belong to one client, and only an entry that names it can refresh them.
            .add(settings.client_id.as_deref().unwrap_or_default())
            .add([u8::from(settings.is_headless())])
            .finish();
        let account = settings.account.as_ref().unwrap_or(&launch.server);
        let name = Hasher::default().add(server).add(account).finish();
        Some(Self { name: hex::encode(name), without_account: hex::encode(server) })
    }
}

/// One caller's settings for a server that logs in.
pub struct Account {
    pub server: String,
    pub remote: Remote,
    pub redactor: Arc<Redactor>,
}

pub fn has_authorization(remote: &Remote) -> bool {
    remote.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
}

/// The part of a hint that shows the setting to add. As JSON, an issuer's text stays inert.
pub fn add_setting(key: &str, value: impl Into<Value>) -> String {
    format!(r#"add "oauth": {{"{key}": {}}} to the entry"#, value.into())
}

impl Account {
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
        if self.remote.headers_helper.is_some() {
            let message = "it refuses the headers that `headersHelper` prints, and needs a login or another credential";
            let hint =
                format!("check what that command prints, or run `{}`", self.command("login"));
            return Kind::NeedsLogin.error(message).hint(hint);
        }
        let message = if has_authorization(&self.remote) {
            "it refuses the configured Authorization header, and needs a login or another credential"
        } else {
            "it needs a login"
        };
        Kind::NeedsLogin.error(message).hint(format!("run `{}`", self.command("login")))
    }

    pub fn no_browser(&self) -> Error {
        let mut error = self.needs_login();
        if self.remote.headers_helper.is_some() {
            let login = self.command("login");
            return error
                .hint(format!("check what that command prints, or run `{login} --no-browser`"));
        }
        error.message.push_str(", and there is no browser to open");
        error.hint(format!(
            "run `{} --no-browser`, or give the entry a credential in `headers` or \
             `bearer_token_env_var`",
            self.command("login")
        ))
    }

    pub fn no_oauth(&self) -> Error {
        Kind::NeedsLogin.error(format!("{} offers no OAuth login", self.remote.shown_url)).hint(
            format!(
                "if it takes an API key, give a valid one in `headers` or `bearer_token_env_var`; \
                 if you know where its issuer's metadata is, {}",
                add_setting("metadata_url", "URL")
            ),
        )
    }
}
