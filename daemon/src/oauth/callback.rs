//! Takes the browser's redirect, on a loopback port or pasted, to the login that waits for it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};

use axum::Router;
use axum::response::IntoResponse;
use http::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
};
use http::{StatusCode, Uri};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

use super::account::add_setting;
use crate::error::{Kind, Result};
use crate::launch::OAuthSettings;
use crate::net::is_loopback;

/// Where a client that somebody registers by hand is redirected to, unless the entry says otherwise.
pub const FIXED_PORT: u16 = 27182;

fn configured_redirect(settings: &OAuthSettings) -> Option<Url> {
    Url::parse(settings.redirect_uri.as_ref()?).ok()
}

/// The local port that the entry asks for.
pub fn configured_port(settings: &OAuthSettings) -> Option<u16> {
    settings.callback_port.or(match configured_redirect(settings) {
        Some(url) if url.scheme() == "http" => url.port(),
        // A proxy forwards it, and must know where to.
        Some(_) => Some(FIXED_PORT),
        None => None,
    })
}

/// The entry's redirect URI as it is written, with `port` added if it is local and names none.
fn redirect_uri(settings: &OAuthSettings, port: u16) -> String {
    match (configured_redirect(settings), &settings.redirect_uri) {
        (Some(mut url), _) if url.scheme() == "http" && url.port().is_none() => {
            url.set_port(Some(port)).expect("the URL has a host");
            url.into()
        }
        (_, Some(written)) => written.clone(),
        (_, None) => format!("http://127.0.0.1:{port}/callback"),
    }
}

/// The redirect URI of a client that is registered by hand.
pub fn fixed_redirect_uri(settings: &OAuthSettings) -> String {
    redirect_uri(settings, configured_port(settings).unwrap_or(FIXED_PORT))
}

/// The parameters of an authorization response.
pub struct Redirect {
    parameters: HashMap<String, String>,
    /// Tells the browser's page that the login worked. Dropping it tells it the opposite.
    pub succeeded: oneshot::Sender<()>,
}

impl Redirect {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }
}

struct Waiter {
    login: String,
    redirect: oneshot::Sender<Redirect>,
}

/// The logins that wait, by their `state`.
#[derive(Default)]
struct Waiters(Mutex<HashMap<String, Waiter>>);

impl Waiters {
    /// A state works once. `None` when nobody, or not login `only`, waits for this one.
    fn hand_over(&self, query: &str, only: Option<&str>) -> Option<oneshot::Receiver<()>> {
        let parameters: HashMap<_, _> =
            url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        (parameters.contains_key("code") || parameters.contains_key("error")).then_some(())?;
        let mut waiters = self.0.lock();
        let state = parameters.get("state")?;
        waiters.get(state).filter(|waiter| only.is_none_or(|login| login == waiter.login))?;
        let (succeeded, outcome) = oneshot::channel();
        waiters.remove(state)?.redirect.send(Redirect { parameters, succeeded }).ok()?;
        Some(outcome)
    }
}

/// A loopback port, open for as long as some login holds it.
struct Listener {
    port: u16,
    _task: AbortOnDropHandle<()>,
}

/// A redirect URI at which the daemon listens until this is dropped.
pub struct Callback {
    pub redirect_uri: String,
    _listener: Arc<Listener>,
}

#[derive(Default)]
pub struct Callbacks {
    waiters: Arc<Waiters>,
    /// Logins to several servers may share the one port that their clients are registered with.
    listeners: Mutex<HashMap<SocketAddr, Weak<Listener>>>,
}

impl Callbacks {
    /// Port 0 takes any that is free.
    pub async fn open(&self, settings: &OAuthSettings, port: u16) -> Result<Callback> {
        let redirect = configured_redirect(settings).filter(is_loopback);
        let address: IpAddr = match redirect.as_ref().and_then(Url::host) {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let listener = self.listen(SocketAddr::new(address, port)).await.map_err(|error| {
            Kind::NeedsLogin
                .error(format!("cannot listen for the login's redirect on port {port}: {error}"))
                .hint(format!(
                    "stop the program that uses that port, or choose another `oauth.callback_port`: {}",
                    add_setting("callback_port", port.wrapping_add(1))
                ))
        })?;
        Ok(Callback { redirect_uri: redirect_uri(settings, listener.port), _listener: listener })
    }

    async fn listen(&self, address: SocketAddr) -> std::io::Result<Arc<Listener>> {
        if let Some(listener) = self.listeners.lock().get(&address).and_then(Weak::upgrade) {
            return Ok(listener);
        }
        let socket = TcpListener::bind(address).await?;
        let address = socket.local_addr()?;
        let waiters = self.waiters.clone();
        let router = Router::new().fallback(move |uri: Uri| answer(waiters, uri));
        let task = tokio::spawn(async move {
            // It ends only by being aborted. A page that is being answered still goes out.
            let _ = axum::serve(socket, router).await;
        });
        let listener =
            Arc::new(Listener { port: address.port(), _task: AbortOnDropHandle::new(task) });
        let mut listeners = self.listeners.lock();
        listeners.retain(|_, listener| listener.strong_count() > 0);
        listeners.insert(address, Arc::downgrade(&listener));
        Ok(listener)
    }

    /// The state expires when the receiver is dropped.
    pub fn expect(&self, state: String, login: String) -> oneshot::Receiver<Redirect> {
        let (redirect, receiver) = oneshot::channel();
        let mut waiters = self.waiters.0.lock();
        waiters.retain(|_, waiter| !waiter.redirect.is_closed());
        waiters.insert(state, Waiter { login, redirect });
        receiver
    }

    pub fn submit(&self, login: &str, address: &str) -> Result<()> {
        let address = address.trim().trim_matches(['"', '\'', '<', '>']);
        let query = address.split_once('?').map_or(address, |(_, query)| query);
        let query = query.split('#').next().unwrap_or_default();
        self.waiters.hand_over(query, Some(login)).map(drop).ok_or_else(|| {
            Kind::InvalidArgument.error("that is not the redirect of this login").hint(
                "after you approve, copy the whole address from the browser, with `code=` and \
                 `state=`, even if the page fails to load",
            )
        })
    }
}

async fn answer(waiters: Arc<Waiters>, uri: Uri) -> impl IntoResponse {
    let (status, title, advice) = match waiters.hand_over(uri.query().unwrap_or_default(), None) {
        None => (
            StatusCode::BAD_REQUEST,
            "No login is waiting for this page",
            "It has expired or was used already. Start the login again.",
        ),
        Some(outcome) => match outcome.await {
            Ok(()) => (StatusCode::OK, "You are logged in", "You can close this tab."),
            Err(_) => (
                StatusCode::BAD_REQUEST,
                "The login failed",
                "The program that started it shows the reason.",
            ),
        },
    };
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (CONNECTION, "close"),
    ];
    let page = include_str!("callback.html").replace("{title}", title).replace("{advice}", advice);
    (status, headers, page)
}
