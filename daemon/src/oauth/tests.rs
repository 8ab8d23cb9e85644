//! Token refresh, in process and with paused time, against a scripted token endpoint.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, advance, sleep, timeout};

use super::account::{Account, LoginKey};
use super::issuer_client::{Answer, HttpSender};
use super::login::{Login, LoginServices};
use super::record::Record;
use super::stored::StoredLogins;
use super::{Bearer, Challenge};
use crate::error::{Cause, Error, Kind, Result};
use crate::home::Home;
use crate::launch::{OAuthSettings, Remote};
use crate::net::NetworkSettings;
use crate::settings::TransportKind;
use crate::store::vault::{Mode, Vault};
use crate::work::Work;

/// Gives the scripted answers in order, and after those a token named for the request's number.
#[derive(Default)]
struct TokenEndpoint {
    delay: Mutex<Duration>,
    script: Mutex<VecDeque<(u16, Value)>>,
    requests: Mutex<Vec<HashMap<String, String>>>,
}

impl HttpSender for TokenEndpoint {
    fn send<'a>(
        &'a self,
        _: &'a NetworkSettings,
        request: reqwest::Request,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let form = request.body().and_then(reqwest::Body::as_bytes).unwrap();
            self.requests.lock().push(url::form_urlencoded::parse(form).into_owned().collect());
            let (number, delay) = (self.requests.lock().len(), *self.delay.lock());
            sleep(delay).await;
            let (access, refresh) = (format!("access-{number}"), format!("refresh-{number}"));
            let tokens =
                json!({"access_token": access, "refresh_token": refresh, "expires_in": 3600});
            let (status, body) = self.script.lock().pop_front().unwrap_or((200, tokens));
            Ok(http::Response::builder().status(status).body(body.to_string().into()).unwrap())
        })
    }
}

/// A login whose token, `access-0`, is due for renewal after 3,570 seconds.
struct Fixture {
    endpoint: Arc<TokenEndpoint>,
    logins: StoredLogins,
    login: Login,
    bearer: Bearer,
    home: Home,
    _directory: tempfile::TempDir,
}

impl Fixture {
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let (home, work) = (Home::scratch(directory.path()), Work::default());
        let vault = Vault::new(&home);
        vault.set_mode(Mode::File);
        let logins = StoredLogins::new(vault, work.clone());
        let stored = logins.get(&LoginKey { name: "new".into(), without_account: "old".into() });
        let record = json!({
            "issuer": {"id": "https://issuer.test", "token_endpoint": "https://issuer.test/token"},
            "resource": "https://server.test",
            "client": "configured",
            "authentication": "client_secret_basic",
            "scopes": ["read", "write"],
            "tokens": {"login": "id", "access": "access-0", "refresh": "refresh-0", "renew_at": 3570, "scope": "read"},
        });
        stored.lock().await.save(serde_json::from_value(record).unwrap()).await.unwrap();
        let remote = Remote {
            kind: TransportKind::Http,
            url: "https://server.test/mcp".parse().unwrap(),
            shown_url: String::new(),
            headers: Vec::new(),
            headers_helper: None,
            oauth: OAuthSettings { client_id: Some("client".into()), ..OAuthSettings::default() },
            network: NetworkSettings::default(),
        };
        let account = Arc::new(Account { server: "s".into(), remote, redactor: Arc::default() });
        let (endpoint, began) = (Arc::<TokenEndpoint>::default(), Instant::now());
        let clock = Box::new(move || began.elapsed().as_secs());
        let services = LoginServices::new(endpoint.clone(), clock, work);
        let login = Login { services, account, stored };
        let bearer = Bearer::new(login.clone());
        Self { endpoint, logins, login, bearer, home, _directory: directory }
    }

    /// The `Authorization` header that a request would have now.
    async fn header(&self) -> String {
        self.bearer.prepare_request().await.header().unwrap().to_str().unwrap().to_owned()
    }

    /// What happens when the server refuses the current token.
    async fn refuse(&self) -> Result<()> {
        let mut token = self.bearer.prepare_request().await;
        self.bearer.recover(&mut token, Challenge::new("Bearer")).await
    }

    async fn saved_token(&self) -> Option<String> {
        let record = self.logins.file.get::<Record>("new").await.ok()??;
        record.access_token().map(str::to_owned)
    }

    fn sent(&self, field: &str) -> Vec<String> {
        let requests = self.endpoint.requests.lock();
        requests.iter().map(|form| form.get(field).cloned().unwrap_or_default()).collect()
    }
}

fn asks_for_a_login(error: &Error) -> bool {
    matches!(error.cause(), Some(Cause::Challenge(_)))
}

#[tokio::test(start_paused = true)]
async fn a_token_is_renewed_just_before_it_expires_and_once_for_all_requests() {
    let fixture = Fixture::new().await;
    *fixture.endpoint.delay.lock() = Duration::from_secs(1);
    for (old, new) in
        [("Bearer access-0", "Bearer access-1"), ("Bearer access-1", "Bearer access-2")]
    {
        advance(Duration::from_secs(3569)).await;
        assert_eq!(fixture.header().await, old);
        advance(Duration::from_secs(1)).await;
        assert_eq!(join_all((0..20).map(|_| fixture.header())).await, [new; 20]);
    }
    assert_eq!(fixture.sent("refresh_token"), ["refresh-0", "refresh-1"]);
    assert_eq!(fixture.sent("scope"), ["read", "read"]);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_is_saved_even_if_its_caller_has_left() {
    let fixture = Fixture::new().await;
    *fixture.endpoint.delay.lock() = Duration::from_secs(10);
    assert!(timeout(Duration::from_secs(1), fixture.refuse()).await.is_err());
    fixture.login.services.work.idle().await;
    assert_eq!(fixture.saved_token().await.unwrap(), "access-1");
}

#[tokio::test(start_paused = true)]
async fn an_issuer_that_never_answers_holds_up_no_reader_and_erases_nothing() {
    let fixture = Fixture::new().await;
    *fixture.endpoint.delay.lock() = Duration::from_secs(86_400);
    let reader = async {
        sleep(Duration::from_secs(1)).await;
        timeout(Duration::from_secs(1), fixture.login.stored.load()).await.is_ok()
    };
    let (refused, was_read) = tokio::join!(fixture.refuse(), reader);
    assert!(was_read);
    assert_eq!(refused.unwrap_err().kind, Kind::Unreachable);
    *fixture.endpoint.delay.lock() = Duration::ZERO;
    fixture.refuse().await.unwrap();
    assert_eq!(fixture.sent("refresh_token"), ["refresh-0", "refresh-0"]);
}

#[tokio::test(start_paused = true)]
async fn every_refusal_leads_to_a_login_and_only_a_certain_one_erases_the_tokens() {
    for (status, code, wants_login, is_kept) in [
        (400, "invalid_grant", true, false),
        (200, "invalid_refresh_token", true, false),
        (403, "unauthorized_client", true, true),
        (400, "a_word_of_its_own", true, true),
        (200, "ratelimited", false, true),
        (503, "invalid_grant", false, true),
    ] {
        let fixture = Fixture::new().await;
        fixture.endpoint.script.lock().push_back((status, json!({"error": code})));
        assert_eq!(asks_for_a_login(&fixture.refuse().await.unwrap_err()), wants_login, "{code}");
        assert_eq!(fixture.saved_token().await.is_some(), is_kept, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_whose_scope_is_refused_is_tried_without() {
    let fixture = Fixture::new().await;
    fixture.endpoint.script.lock().push_back((400, json!({"error": "invalid_scope"})));
    fixture.refuse().await.unwrap();
    assert_eq!(fixture.sent("scope"), ["read", ""]);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_be_saved_is_used_and_saved_when_the_disk_recovers() {
    let fixture = Fixture::new().await;
    let file = fixture.home.state().join("mcp-oauth.json");
    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&file).unwrap();
    fixture.refuse().await.unwrap();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(fixture.header().await, "Bearer access-1");
    std::fs::remove_dir(&file).unwrap();
    fixture.login.services.work.idle().await;
    assert_eq!(fixture.saved_token().await.unwrap(), "access-1");
}
