//! A session's proxy and CA variables.

use reqwest::{NoProxy, Proxy};

use crate::env::Env;
use crate::error::{Kind, Result};

/// The proxy and CA variables. Where both spellings are set, the lower-case one counts.
pub const VARIABLES: &[&str] = &[
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// Tokens may travel in the clear to loopback, so such a request must not leave for a proxy.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// One session's values of [`VARIABLES`]. It has no printable form: a proxy URL may hold a password.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct NetworkSettings(Vec<(&'static str, String)>);

impl NetworkSettings {
    pub fn of(env: &Env) -> Self {
        let set = VARIABLES.iter().filter_map(|&name| Some((name, env.get(name)?.trim())));
        let set = set.filter(|(_, value)| !value.is_empty());
        Self(set.map(|(name, value)| (name, value.to_owned())).collect())
    }

    /// The name and value of a variable, in whichever spelling counts.
    pub(super) fn get(&self, wanted: &str) -> Option<(&'static str, &str)> {
        let (name, value) = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some((name, value))
    }

    pub(super) fn proxies(&self) -> Result<Vec<Proxy>> {
        let exceptions = self.get("no_proxy").map_or("", |(_, list)| list);
        // reqwest's `*` covers host names only, and everybody else's covers addresses too.
        if exceptions.split(',').any(|entry| entry.trim() == "*") {
            return Ok(Vec::new());
        }
        let mut proxies = Vec::new();
        let mut add = |variable, make: fn(String) -> reqwest::Result<Proxy>| -> Result<()> {
            if let Some((name, url)) = self.get(variable) {
                let proxy = make(url.to_owned()).map_err(|_| {
                    Kind::InvalidSettings
                        .error(format!("variable {name} is not a proxy URL"))
                        .hint("write it as http://HOST:PORT, or unset it")
                })?;
                proxies.push(
                    proxy.no_proxy(NoProxy::from_string(&format!("{LOOPBACK},{exceptions}"))),
                );
            }
            Ok(())
        };
        add("http_proxy", Proxy::http)?;
        add("https_proxy", Proxy::https)?;
        add("all_proxy", Proxy::all)?;
        Ok(proxies)
    }
}
