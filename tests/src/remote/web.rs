//! An HTTP server that remembers its requests and lets a test answer any of them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex, mpsc};

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

/// Past this, as in a benchmark, requests are served and not remembered.
const MAX_SEEN: usize = 10_000;

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // This fails only when another part of the tests has installed it.
    #[allow(deprecated)]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    Runtime::new().expect("a runtime")
});

/// Unlike `block_on`, this may be called from an async test.
pub(super) fn complete<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(work.await) });
    receiver.recv().expect("the task's result")
}

pub(super) fn bind() -> (TcpListener, u16) {
    bind_at(0)
}

fn bind_at(port: u16) -> (TcpListener, u16) {
    let listener = complete(TcpListener::bind(("127.0.0.1", port))).expect("a free port");
    let port = listener.local_addr().expect("an address").port();
    (listener, port)
}

/// One request, as it arrived.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The client's port, which tells connections apart.
    pub connection: u16,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether this is a JSON-RPC message with that method.
    pub fn is(&self, method: &str) -> bool {
        self.json()["method"] == method
    }

    /// The fields of the query, or else of a form. A missing one is best read with `field`.
    pub fn fields(&self) -> HashMap<String, String> {
        let text = if self.query.is_empty() { &self.body } else { self.query.as_bytes() };
        url::form_urlencoded::parse(text).into_owned().collect()
    }

    pub fn field(&self, name: &str) -> String {
        self.fields().remove(name).unwrap_or_default()
    }
}

type Rule = Arc<dyn Fn(&Seen) -> Option<Response> + Send + Sync>;

#[derive(Default)]
struct Shared {
    seen: Mutex<Vec<Seen>>,
    rules: Mutex<Vec<Rule>>,
}

pub struct Web {
    pub port: u16,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

async fn observe(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let seen = Seen {
        method: parts.method.to_string(),
        path: parts.uri.path().to_owned(),
        query: parts.uri.query().unwrap_or_default().to_owned(),
        headers: parts.headers.clone(),
        body,
        connection: client.port(),
    };
    {
        let mut all = shared.seen.lock().unwrap();
        if all.len() < MAX_SEEN {
            all.push(seen.clone());
        }
    }
    let rules = shared.rules.lock().unwrap().clone();
    if let Some(response) = rules.iter().rev().find_map(|rule| rule(&seen)) {
        return response;
    }
    parts.extensions.insert(seen);
    next.run(Request::from_parts(parts, Body::empty())).await
}

impl Web {
    /// Serves `routes`, which find each request in `Extension<Seen>`.
    pub fn start(routes: Router) -> Self {
        Self::start_at(0, routes)
    }

    pub(super) fn start_at(port: u16, routes: Router) -> Self {
        let (listener, port) = bind_at(port);
        let shared = Arc::<Shared>::default();
        let service = routes
            .layer(from_fn_with_state(shared.clone(), observe))
            .into_make_service_with_connect_info::<SocketAddr>();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let task = RUNTIME.spawn(async { axum::serve(listener, service).await.expect("serving") });
        Self { port, shared, task }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Offers each later request to `rule`, before the older rules and the routes.
    pub fn rule(&self, rule: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static) {
        self.shared.rules.lock().unwrap().push(Arc::new(rule));
    }

    /// Answers the next request that is `wanted`, and no other.
    pub fn once(
        &self,
        wanted: impl Fn(&Seen) -> bool + Send + Sync + 'static,
        response: impl IntoResponse,
    ) {
        let response = Mutex::new(Some(response.into_response()));
        self.rule(move |seen| response.lock().unwrap().take_if(|_| wanted(seen)));
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    pub fn seen_at(&self, path: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.path == path).collect()
    }

    /// The JSON-RPC messages with this method.
    pub fn received(&self, method: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.is(method)).collect()
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn json_response(status: u16, body: impl ToString) -> Response {
    let status = StatusCode::from_u16(status).expect("a status");
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// What a browser got for one address.
#[derive(Debug)]
pub struct Page {
    pub status: u16,
    /// Empty unless it is a redirect.
    pub location: String,
    pub text: String,
}

/// Requests one address, and follows no redirect.
#[track_caller]
pub fn visit(url: &str) -> Page {
    let url = url.to_owned();
    let page = complete(async move {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .timeout(crate::DEADLINE);
        let response = client.build()?.get(url).send().await?;
        let location = response.headers().get(header::LOCATION);
        let location =
            location.and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
        let status = response.status().as_u16();
        reqwest::Result::Ok(Page { status, location, text: response.text().await? })
    });
    page.expect("a page")
}
