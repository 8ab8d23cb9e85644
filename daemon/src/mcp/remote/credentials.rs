//! The headers that an entry sends with its MCP requests, some of which commands may print.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use url::Url;

use super::failure::session_expired;
use crate::error::{Kind, Result};
use crate::launch::{Launch, Remote};
use crate::oauth::OAuth;
use crate::secret::ExposeSecret;

pub struct ConfiguredHeaders {
    current: Mutex<Arc<HeaderMap>>,
    commands: Option<Commands>,
}

/// What it takes to run an entry's credential commands again.
struct Commands {
    oauth: Arc<OAuth>,
    launch: Arc<Launch>,
    url: Url,
    /// Held while they run, which their timeout bounds.
    running: tokio::sync::Mutex<()>,
}

impl ConfiguredHeaders {
    /// `remote` has the output of the commands' first run.
    pub fn new(oauth: &Arc<OAuth>, launch: &Arc<Launch>, remote: &Remote) -> Result<Self> {
        let has_commands = remote.headers_helper.is_some() || !launch.commands.secrets.is_empty();
        let commands = has_commands.then(|| Commands {
            oauth: oauth.clone(),
            launch: launch.clone(),
            url: remote.url.clone(),
            running: tokio::sync::Mutex::default(),
        });
        Ok(Self { current: Mutex::new(Arc::new(header_map(remote)?)), commands })
    }

    pub fn current(&self) -> Arc<HeaderMap> {
        self.current.lock().clone()
    }

    /// Runs the commands again after a 401, once for all requests that were sent with `refused`.
    /// Returns whether there are other headers to try now.
    pub async fn renew(&self, refused: &Arc<HeaderMap>) -> Result<bool> {
        let Some(commands) = &self.commands else { return Ok(false) };
        let _running = commands.running.lock().await;
        if Arc::ptr_eq(&self.current(), refused) {
            let remote = commands.oauth.run_credential_commands(&commands.launch).await?;
            if remote.url != commands.url {
                // The credential is in the URL, so only a new connection can use the new one.
                return Err(session_expired());
            }
            *self.current.lock() = Arc::new(header_map(&remote)?);
        }
        Ok(self.current() != *refused)
    }
}

/// A user name in the URL becomes Basic authentication, unless a header replaces that.
fn header_map(remote: &Remote) -> Result<HeaderMap> {
    let url = &remote.url;
    let basic = (!url.username().is_empty() || url.password().is_some()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        format!("Basic {}", STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()))
    });
    let headers = remote.headers.iter().map(|(name, value)| (&**name, value.expose_secret()));
    let mut map = HeaderMap::new();
    for (name, value) in basic.iter().map(|basic| ("authorization", &**basic)).chain(headers) {
        let invalid = || {
            let message = format!("header `{name}` must be printable ASCII, with no line break");
            Kind::InvalidSettings.error(message)
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        map.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    Ok(map)
}
