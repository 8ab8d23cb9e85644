//! One login in a browser. The daemon owns it: callers join and leave, and it outlives them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::Change;
use super::account::Account;
use super::authorize::Authorization;
use super::bearer::Bearer;
use super::challenge::Challenge;
use super::slot::Slot;
use crate::error::{Error, Kind, Result};
use crate::frontend::{FrontendHandle, Notice, Page};
use crate::secret::random_id;

/// How long a caller waits, and how long a login lasts after the last caller joined it.
const PATIENCE: Duration = Duration::from_secs(300);

/// No `state` is good for longer, however many callers join.
const LONGEST: Duration = Duration::from_secs(900);

/// How many frontends may wait in the background for one login.
const MAX_WATCHERS: usize = 1024;

#[derive(Default)]
struct Progress {
    url: Option<String>,
    outcome: Option<Result<()>>,
}

pub struct Flow {
    id: String,
    account: Arc<Account>,
    progress: watch::Sender<Progress>,
    /// Some frontend has been told to open the page.
    opened: AtomicBool,
    last_joined: Mutex<Instant>,
    /// Each frontend that goes on meanwhile, with its name for the server.
    watchers: Mutex<Vec<(FrontendHandle, String)>>,
    cancelled: CancellationToken,
}

/// One caller's part in a flow.
pub struct Guest {
    flow: Arc<Flow>,
    account: Arc<Account>,
    /// The person asked for this login, so the page opens even if it did before.
    deliberate: bool,
}

/// Joins the login that is under way for this record, or starts one. Without a challenge it is the
/// person's own wish.
pub fn join(bearer: &Bearer, challenge: Option<Challenge>) -> Guest {
    let deliberate = challenge.is_none();
    let mut current = bearer.slot.flow.lock();
    // After a failed try in the browser, people edit the entry and log in again.
    let edited = |flow: &mut Arc<Flow>| deliberate && !same_request(&flow.account, &bearer.account);
    if let Some(outdated) = current.take_if(edited) {
        outdated.cancelled.cancel();
    }
    let flow = current.get_or_insert_with(|| {
        let flow = Arc::new(Flow {
            id: random_id(),
            account: bearer.account.clone(),
            progress: watch::Sender::default(),
            opened: AtomicBool::new(false),
            last_joined: Mutex::new(Instant::now()),
            watchers: Mutex::default(),
            cancelled: CancellationToken::new(),
        });
        tokio::spawn(flow.clone().run(bearer.clone(), challenge));
        flow
    });
    *flow.last_joined.lock() = Instant::now();
    Guest { flow: flow.clone(), account: bearer.account.clone(), deliberate }
}

fn same_request(a: &Account, b: &Account) -> bool {
    let [a, b] = [a, b].map(|account| {
        let oauth = &account.remote.oauth;
        (&oauth.scopes, &oauth.client_metadata_url, &oauth.callback_url, oauth.callback_port)
    });
    a == b
}

pub fn cancel(slot: &Slot) {
    if let Some(flow) = slot.flow.lock().take() {
        flow.cancelled.cancel();
    }
}

fn timed_out(account: &Account) -> Error {
    Kind::NeedsLogin
        .error("the login was not finished within five minutes")
        .hint(format!("run `{}`", account.command("login")))
}

impl Flow {
    async fn run(self: Arc<Self>, bearer: Bearer, challenge: Option<Challenge>) {
        let _hold = bearer.oauth.work.hold();
        let outcome = self.conduct(&bearer, challenge).await;
        bearer.slot.flow.lock().take_if(|flow| Arc::ptr_eq(flow, &self));
        if outcome.is_ok() {
            bearer.oauth.announce(Change::LoggedIn);
        }
        for (frontend, server) in self.watchers.lock().drain(..) {
            let problem = outcome.clone().err().map(|error| error.about(&server));
            frontend.report(Notice::LoginFinished { server, problem });
        }
        self.progress.send_modify(|progress| progress.outcome = Some(outcome));
    }

    async fn conduct(&self, bearer: &Bearer, challenge: Option<Challenge>) -> Result<()> {
        let (oauth, began) = (&bearer.oauth, Instant::now());
        let waiting = async {
            let authorization = Authorization::begin(bearer.clone(), challenge).await?;
            let redirect = oauth.callbacks.expect(authorization.state.clone(), self.id.clone());
            self.progress.send_modify(|progress| progress.url = Some(authorization.url.clone()));
            tokio::select! {
                Ok(redirect) = redirect => Ok((authorization, redirect)),
                () = self.expiry(began) => {
                    // An issuer that has forgotten a client tells only the browser.
                    authorization.forget_registration().await;
                    Err(timed_out(&self.account))
                }
            }
        };
        let stopped = |why: &str| {
            let hint = format!("run `{}`", self.account.command("login"));
            Err(Kind::NeedsLogin.error(format!("the login was ended by {why}")).hint(hint))
        };
        let (authorization, redirect) = tokio::select! {
            waited = waiting => waited,
            () = self.cancelled.cancelled() => stopped("a logout or a newer login"),
            () = oauth.work.draining() => stopped("the daemon's stop"),
        }?;
        // A code works once, so from here on nothing cuts the login short.
        let _busy = oauth.work.track();
        authorization.complete(&redirect).await?;
        let _ = redirect.succeeded.send(());
        Ok(())
    }

    async fn expiry(&self, began: Instant) {
        let deadline = || (*self.last_joined.lock() + PATIENCE).min(began + LONGEST);
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    async fn until<T>(&self, found: impl Fn(&Progress) -> Option<T>) -> T {
        let mut progress = self.progress.subscribe();
        let progress = progress.wait_for(|progress| found(progress).is_some()).await;
        progress.ok().and_then(|progress| found(&progress)).expect("the flow holds the sender")
    }
}

impl Guest {
    /// Sends the frontend to the page, unless the login ends before that.
    async fn prompt(&self, frontend: &FrontendHandle) {
        let url = self.flow.until(|progress| match progress.outcome {
            Some(_) => Some(None),
            None => progress.url.clone().map(Some),
        });
        let Some(url) = url.await else { return };
        let was_open = self.flow.opened.swap(true, Ordering::Relaxed);
        let page = if was_open && !self.deliberate { Page::AlreadyOpen } else { Page::Open };
        let (server, id) = (self.account.server.clone(), self.flow.id.clone());
        frontend.report(Notice::Login { server, url, id, page });
    }

    /// Waits for the outcome. Dropping the future leaves the login running.
    pub async fn attend(self, frontend: &FrontendHandle) -> Result<()> {
        let attend = async {
            self.prompt(frontend).await;
            self.flow.until(|progress| progress.outcome.clone()).await
        };
        timeout(PATIENCE, attend).await.unwrap_or_else(|_| Err(timed_out(&self.account)))
    }

    /// Has the outcome reported to `frontend` later, and says why the request cannot go on now.
    pub async fn watch(self, frontend: &FrontendHandle) -> Error {
        {
            let mut watchers = self.flow.watchers.lock();
            let known = watchers.iter().any(|(other, _)| Arc::ptr_eq(other, frontend));
            if !known && watchers.len() < MAX_WATCHERS {
                watchers.push((frontend.clone(), self.account.server.clone()));
            }
        }
        self.prompt(frontend).await;
        match &self.flow.progress.borrow().outcome {
            Some(Err(error)) => error.clone(),
            _ => {
                Kind::NeedsLogin.error("it is waiting for a login").hint("finish it in the browser")
            }
        }
    }
}
