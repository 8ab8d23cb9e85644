//! Pooled HTTP clients that follow a session's proxy and CA variables.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, redirect};
use tokio::sync::OnceCell;

use super::failure::reason;
use super::roots;
use super::settings::NetworkSettings;
use crate::error::{Kind, Result};
use crate::work::blocking;

const MAX_CLIENTS: NonZeroUsize = NonZeroUsize::new(16).unwrap();
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Node, uvicorn and Apache close an idle connection after five seconds, and a request that
/// crosses that close has an unknown outcome. So we let go well before.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Connections {
    Pooled,
    Fresh,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    settings: NetworkSettings,
    roots: roots::ModificationTimes,
    connections: Connections,
}

/// The clients in use. None follows a redirect, and a request is
/// repeated only when HTTP/2 says that it was not processed.
pub struct Clients(Mutex<LruCache<Key, Arc<OnceCell<Client>>>>);

impl Default for Clients {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_CLIENTS)))
    }
}

impl Clients {
    pub async fn get(&self, settings: &NetworkSettings) -> Result<Client> {
        self.find(settings, Connections::Pooled).await
    }

    /// A client that opens an HTTP/1.1 connection for each request: for a WebSocket upgrade, and for
    /// a single-use token, which must not be lost to a connection that the server is closing.
    pub async fn unpooled(&self, settings: &NetworkSettings) -> Result<Client> {
        self.find(settings, Connections::Fresh).await
    }

    /// Each client is built apart, so a CA file on a hung mount holds up only those who name it.
    async fn find(&self, settings: &NetworkSettings, connections: Connections) -> Result<Client> {
        let roots = roots::modification_times(settings).await?;
        let key = Key { settings: settings.clone(), roots, connections };
        let client = self.0.lock().get_or_insert(key.clone(), Arc::default).clone();
        client.get_or_try_init(|| blocking(move || build(&key))).await.cloned()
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
