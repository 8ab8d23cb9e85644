//! Gives a server its roots, and keeps calls from overtaking them.
//!
//! A server of the `initialize` era asks for its roots when it chooses, applies the answer in the
//! background, and never says that it has. A call that arrives meanwhile runs under the old roots.
//! So calls wait while the server asks, and then while it answers a series of pings. Each ping
//! needs a turn of the server's event loop, which makes the wait grow with the machine's load. A
//! server that never asks is never pinged, and delays nobody.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::request::{Request, Requester};
use super::wire;
use crate::json::{Json, Members};

/// A server that starts during its host's handshake asks for roots before the host can be asked.
const HOST_ROOTS_TIMEOUT: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const PING_INTERVAL: Duration = Duration::from_millis(5);
const PINGS: usize = 12;
/// A server checks each root on the disk, which takes further turns.
const PINGS_PER_ROOT: usize = 4;
const MAX_PINGS: usize = 200;
/// A call is held back no longer than this.
const HOLD_TIMEOUT: Duration = Duration::from_secs(20);

/// Each `Option` is a `roots` array.
#[derive(Default)]
struct State {
    /// How many `roots/list` requests of the server await their answer.
    asking: usize,
    /// The last answer.
    told: Option<Json>,
    /// The last answer that the server has had time to apply.
    applied: Option<Json>,
    /// The last change that the server has had time to ask about.
    announced: Option<Json>,
}

type Source = watch::Receiver<Option<Json>>;

pub(super) struct Roots {
    /// Where the current roots come from. `None` when none are offered.
    source: watch::Sender<Option<Source>>,
    state: watch::Sender<State>,
}

impl Roots {
    pub fn new(mut offered: Option<Source>) -> Self {
        let announced = offered.as_mut().and_then(|roots| roots.borrow_and_update().clone());
        let state = watch::Sender::new(State { announced, ..State::default() });
        Self { source: watch::Sender::new(offered), state }
    }

    /// Takes the roots from another session from now on.
    pub fn replace(&self, offered: Option<Source>) {
        self.source.send_replace(offered);
    }

    pub fn are_offered(&self) -> bool {
        self.source.borrow().is_some()
    }

    /// The result of `roots/list`. `None` when roots are not offered: an empty list would tell
    /// some servers to drop the directories that they were started with.
    pub async fn result(&self) -> Option<Json> {
        let mut roots = self.source.borrow().clone()?;
        let _ = timeout(HOST_ROOTS_TIMEOUT, roots.wait_for(Option::is_some)).await;
        let roots = roots.borrow().clone().unwrap_or_else(|| Json::array([]));
        Some(Members::default().with("roots", roots).to_json())
    }

    /// The server has sent `roots/list`. Calls wait until [`Roots::answered`].
    pub fn asked(&self) {
        self.state.send_modify(|state| state.asking += 1);
    }

    /// The `result` has been sent to the server.
    pub fn answered(&self, result: Option<&Json>) {
        self.state.send_modify(|state| {
            state.asking -= 1;
            state.told = result.and_then(|result| result.get("roots"));
        });
    }

    fn are_in_force(&self, state: &State) -> bool {
        let is_current = |roots: &watch::Receiver<_>| *roots.borrow() == state.announced;
        state.asking == 0
            && state.told == state.applied
            && (state.told.is_none() || self.source.borrow().as_ref().is_none_or(is_current))
    }

    /// Waits until a server that asks for roots has had time to apply the current ones.
    pub async fn in_force(&self) {
        let mut state = self.state.subscribe();
        let _ = timeout(HOLD_TIMEOUT, state.wait_for(|state| self.are_in_force(state))).await;
    }

    /// Tells the server of changes, and follows each new answer until the server has applied it.
    pub async fn maintain(&self, requester: &Requester) {
        let (mut sources, mut state) = (self.source.subscribe(), self.state.subscribe());
        loop {
            let Some(mut source) = sources.borrow_and_update().clone() else { return };
            let announced = self.state.borrow().announced.clone();
            let changed = async {
                let roots = source.wait_for(|roots| roots.is_some() && *roots != announced).await;
                roots.ok().and_then(|roots| roots.clone())
            };
            let told = async {
                let state = state.wait_for(|state| state.told != state.applied).await;
                state.ok().and_then(|state| state.told.clone())
            };
            tokio::select! {
                told = told => {
                    let count = told.as_ref().and_then(Json::elements).map_or(0, |all| all.len());
                    ping(requester, MAX_PINGS.min(PINGS + PINGS_PER_ROOT * count)).await;
                    self.state.send_modify(|state| state.applied = told);
                }
                Some(roots) = changed => self.announce(requester, Some(roots)).await,
                _ = sources.changed() => {}
            }
        }
    }

    async fn announce(&self, requester: &Requester, roots: Option<Json>) {
        let (is_first, is_asking, told) = {
            let state = self.state.borrow();
            (state.announced.is_none(), state.asking > 0, state.told.clone())
        };
        // The host's first roots are no change, unless the server was answered without them.
        if !is_first || (!is_asking && told.is_some() && told != roots) {
            requester
                .dispatcher
                .notify("notifications/roots/list_changed", &Json::EMPTY_OBJECT)
                .await;
            if told.is_some() {
                // A server that is going to ask again has done so by the time it answers these.
                ping(requester, 2).await;
            }
        }
        self.state.send_modify(|state| state.announced = roots);
    }
}

/// Any reply counts, an error too. It gives up on a server that does not answer.
async fn ping(requester: &Requester, times: usize) {
    let request = Request::new("ping", Members::default()).within(PING_TIMEOUT);
    for _ in 0..times {
        sleep(PING_INTERVAL).await;
        if requester
            .ask(&request, None)
            .await
            .is_err_and(|error| wire::error_code(&error).is_none())
        {
            return;
        }
    }
}
