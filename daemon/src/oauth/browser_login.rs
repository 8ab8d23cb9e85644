//! Logins that wait for a person at a browser. The daemon owns them: callers join and leave, and a
//! login goes on without them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::account::Account;
use super::authorize::Authorization;
use super::challenge::Challenge;
use super::login::{Change, Login};
use super::stored::StoredLogin;
use crate::error::{Error, Kind, Result};
use crate::frontend::{FrontendHandle, Notice, Page};
use crate::secret::random_id;

/// How long a caller waits, and how long a login lasts after the last caller joined it.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(300);

/// No `state` is good for longer, however many callers join.
const MAX_LOGIN_TIME: Duration = Duration::from_secs(900);

/// How many frontends may wait in the background for one login.
const MAX_WATCHERS: usize = 1024;

/// The logins that are under way, by the name of their record.
#[derive(Default)]
pub struct BrowserLogins(Mutex<HashMap<String, Arc<BrowserLogin>>>);

#[derive(Default)]
struct Progress {
    url: Option<String>,
    outcome: Option<Result<()>>,
}

struct BrowserLogin {
    id: String,
    login: Login,
    progress: watch::Sender<Progress>,
    /// Some frontend has been told to open the page.
    opened: AtomicBool,
    last_joined: Mutex<Instant>,
    /// Each frontend that goes on meanwhile, with its name for the server.
    watchers: Mutex<Vec<(FrontendHandle, String)>>,
    cancelled: CancellationToken,
}

/// One caller that has joined a login.
pub struct Participant {
    shared: Arc<BrowserLogin>,
    account: Arc<Account>,
    /// The person asked for this login, so the page opens even if it did before.
    is_explicit: bool,
}

impl BrowserLogins {
    /// Joins the login that is under way for this record, or starts one. Without a challenge it is
    /// the person's own request.
    pub fn join(self: &Arc<Self>, login: &Login, challenge: Option<Challenge>) -> Participant {
        let (name, is_explicit) = (&login.stored.key.name, challenge.is_none());
        let mut under_way = self.0.lock();
        // After a failed try in the browser, people edit the entry and log in again.
        let is_outdated = |old: &&Arc<BrowserLogin>| {
            is_explicit
                && !old.login.account.remote.oauth.asks_the_same(&login.account.remote.oauth)
        };
        if let Some(outdated) = under_way.get(name).filter(is_outdated) {
            outdated.cancelled.cancel();
            under_way.remove(name);
        }
        let shared = under_way.entry(name.clone()).or_insert_with(|| {
            let new = Arc::new(BrowserLogin {
                id: random_id(),
                login: login.clone(),
                progress: watch::Sender::default(),
                opened: AtomicBool::new(false),
                last_joined: Mutex::new(Instant::now()),
                watchers: Mutex::default(),
                cancelled: CancellationToken::new(),
            });
            tokio::spawn(self.clone().run(new.clone(), challenge));
            new
        });
        *shared.last_joined.lock() = Instant::now();
        Participant { shared: shared.clone(), account: login.account.clone(), is_explicit }
    }

    pub fn cancel(&self, stored: &StoredLogin) {
        if let Some(under_way) = self.0.lock().remove(&stored.key.name) {
            under_way.cancelled.cancel();
        }
    }

    async fn run(self: Arc<Self>, shared: Arc<BrowserLogin>, challenge: Option<Challenge>) {
        let services = &shared.login.services;
        let _hold = services.work.hold();
        // In a task of its own, so that even a panic is reported and leaves no login behind.
        let outcome = tokio::spawn(shared.clone().authorize(challenge)).await;
        let outcome = outcome.unwrap_or_else(|panic| Err(std::io::Error::from(panic).into()));
        self.0.lock().retain(|_, other| !Arc::ptr_eq(other, &shared));
        if outcome.is_ok() {
            services.announce(Change::LoggedIn);
        }
        for (frontend, server) in shared.watchers.lock().drain(..) {
            let problem = outcome.clone().err().map(|error| error.about(&server));
            frontend.report(Notice::LoginFinished { server, problem });
        }
        shared.progress.send_modify(|progress| progress.outcome = Some(outcome));
    }
}

fn log_in_again(account: &Account, problem: &str) -> Error {
    Kind::NeedsLogin.error(problem).hint(format!("run `{}`", account.command("login")))
}

fn timed_out(account: &Account) -> Error {
    log_in_again(account, "the login was not finished within five minutes")
}

impl BrowserLogin {
    async fn authorize(self: Arc<Self>, challenge: Option<Challenge>) -> Result<()> {
        let (services, account, began) =
            (&self.login.services, &self.login.account, Instant::now());
        let waiting = async {
            let authorization = Authorization::begin(self.login.clone(), challenge).await?;
            let redirect = services.callbacks.expect(authorization.state.clone(), self.id.clone());
            self.progress.send_modify(|progress| progress.url = Some(authorization.url.clone()));
            tokio::select! {
                Ok(redirect) = redirect => Ok((authorization, redirect)),
                () = self.expiry(began) => {
                    // An issuer that has forgotten a client tells only the browser.
                    authorization.forget_registration().await;
                    Err(timed_out(account))
                }
            }
        };
        let ended_by = |why| Err(log_in_again(account, &format!("the login was ended by {why}")));
        let (authorization, redirect) = tokio::select! {
            waited = waiting => waited,
            () = self.cancelled.cancelled() => ended_by("a logout or a newer login"),
            () = services.work.draining() => ended_by("the daemon's stop"),
        }?;
        // A code works once, so from here on nothing cuts the login short.
        let _busy = services.work.track();
        authorization.complete(&redirect).await?;
        let _ = redirect.succeeded.send(());
        Ok(())
    }

    async fn expiry(&self, began: Instant) {
        let deadline = || (*self.last_joined.lock() + LOGIN_TIMEOUT).min(began + MAX_LOGIN_TIME);
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    async fn wait_for<T>(&self, found: impl Fn(&Progress) -> Option<T>) -> T {
        let mut progress = self.progress.subscribe();
        let progress = progress.wait_for(|progress| found(progress).is_some()).await;
        progress.ok().and_then(|progress| found(&progress)).expect("`self` holds the sender")
    }
}

impl Participant {
    /// Sends the frontend to the page, unless the login ends before that.
    async fn prompt(&self, frontend: &FrontendHandle) {
        let url = self.shared.wait_for(|progress| match progress.outcome {
            Some(_) => Some(None),
            None => progress.url.clone().map(Some),
        });
        let Some(url) = url.await else { return };
        let was_open = self.shared.opened.swap(true, Ordering::Relaxed);
        let page = if was_open && !self.is_explicit { Page::AlreadyOpen } else { Page::Open };
        let (server, id) = (self.account.server.clone(), self.shared.id.clone());
        frontend.report(Notice::Login { server, url, id, page });
    }

    /// Waits for the outcome. Dropping the future leaves the login running.
    pub async fn wait(self, frontend: &FrontendHandle) -> Result<()> {
        let outcome = async {
            self.prompt(frontend).await;
            self.shared.wait_for(|progress| progress.outcome.clone()).await
        };
        timeout(LOGIN_TIMEOUT, outcome).await.unwrap_or_else(|_| Err(timed_out(&self.account)))
    }

    /// Has the outcome reported to `frontend` later, and says why the request cannot go on now.
    pub async fn report_later(self, frontend: &FrontendHandle) -> Error {
        {
            let mut watchers = self.shared.watchers.lock();
            let known = watchers.iter().any(|(other, _)| Arc::ptr_eq(other, frontend));
            if !known && watchers.len() < MAX_WATCHERS {
                watchers.push((frontend.clone(), self.account.server.clone()));
            }
        }
        self.prompt(frontend).await;
        match &self.shared.progress.borrow().outcome {
            Some(Err(error)) => error.clone(),
            _ => {
                Kind::NeedsLogin.error("it is waiting for a login").hint("finish it in the browser")
            }
        }
    }
}
