//! Takes the browser's redirect, on a loopback port or pasted, to the login that waits for it.

use std::collections::HashMap;
use std::net::SocketAddr;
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

use crate::error::{Kind, Result};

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
pub struct Listener {
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Callbacks {
    waiters: Arc<Waiters>,
    /// Logins to several servers may share the one port that their clients are registered with.
    listeners: Mutex<HashMap<SocketAddr, Weak<Listener>>>,
}

impl Callbacks {
    /// Port 0 takes any that is free.
    pub async fn listen(&self, address: SocketAddr) -> std::io::Result<Arc<Listener>> {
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
