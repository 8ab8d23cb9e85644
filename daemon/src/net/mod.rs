//! Pooled HTTP clients that follow a session's proxy and CA variables.

mod address;
mod body;
mod retry;
mod roots;

use std::error::Error as _;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, redirect};
use tokio::sync::Mutex;

pub use self::address::{is_loopback, is_secure};
pub use self::body::{BodyError, excerpt, read_body};
pub use self::retry::retry_after;
use crate::env::Env;
use crate::error::{Kind, Result};
use crate::work::blocking;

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

const MAX_CLIENTS: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Node, uvicorn and Apache close an idle connection after five seconds, and a request that
/// crosses that close has an unknown outcome. So we let go well before.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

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
    fn get(&self, wanted: &str) -> Option<(&'static str, &str)> {
        let (name, value) = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some((name, value))
    }

    fn proxies(&self) -> Result<Vec<Proxy>> {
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Connections {
    Pooled,
    Fresh,
}

#[derive(Clone, PartialEq, Eq)]
struct Key {
    settings: NetworkSettings,
    roots: roots::Stamp,
    connections: Connections,
}

/// The clients in use, least recently used first. None follows a redirect, and a request is
/// repeated only when HTTP/2 says that it was not processed.
#[derive(Default)]
pub struct Clients(Mutex<Vec<(Key, Client)>>);

impl Clients {
    pub async fn get(&self, settings: &NetworkSettings) -> Result<Client> {
        self.find(settings, Connections::Pooled).await
    }

    /// A client that opens an HTTP/1.1 connection for each request: for a WebSocket upgrade, and for
    /// a single-use token, which must not be lost to a connection that the server is closing.
    pub async fn unpooled(&self, settings: &NetworkSettings) -> Result<Client> {
        self.find(settings, Connections::Fresh).await
    }

    async fn find(&self, settings: &NetworkSettings, connections: Connections) -> Result<Client> {
        let key = Key { settings: settings.clone(), roots: roots::stamp(settings), connections };
        let mut clients = self.0.lock().await;
        let client = match clients.iter().position(|(known, _)| *known == key) {
            Some(index) => clients.remove(index).1,
            None => {
                let key = key.clone();
                blocking(move || build(&key)).await?
            }
        };
        if clients.len() == MAX_CLIENTS {
            clients.remove(0);
        }
        clients.push((key, client.clone()));
        Ok(client)
    }
}

fn build(key: &Key) -> Result<Client> {
    // This fails only when an earlier call has installed it.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds everywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let proxies = key.settings.proxies()?;
    let roots = roots::load(&key.settings)?;
    let builder = || {
        let builder = Client::builder()
            .user_agent(concat!("clarvis/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .no_proxy();
        let builder = proxies.iter().cloned().fold(builder, ClientBuilder::proxy);
        match key.connections {
            Connections::Pooled => builder,
            Connections::Fresh => builder.http1_only().pool_max_idle_per_host(0),
        }
    };
    // A container may have no trust store at all, and plain HTTP must work there.
    let client = builder().tls_certs_merge(roots.clone()).build();
    client.or_else(|_| builder().tls_certs_only(roots).build()).map_err(|error| {
        Kind::InvalidSettings
            .error(format!("cannot use the CA certificates: {}", reason(&error)))
            .hint("check the files that SSL_CERT_FILE and the other CA variables name")
    })
}

/// Why a request failed, without its URL, which may hold a secret.
pub fn reason(error: &reqwest::Error) -> String {
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        _ if error.is_timeout() => "timed out".to_owned(),
        Some(root) => root.to_string(),
        None => "the request failed".to_owned(),
    }
}

/// What to try when a connection could not be made.
pub fn connect_hint(error: &reqwest::Error) -> &'static str {
    if reason(error).contains("certificate") {
        "if the server uses a private CA, set SSL_CERT_FILE to that CA's PEM file"
    } else if error.proxy_url().is_some() {
        "the request went to a proxy: check HTTPS_PROXY and HTTP_PROXY, or add the host to NO_PROXY"
    } else {
        "check the URL, and that the server is running"
    }
}
