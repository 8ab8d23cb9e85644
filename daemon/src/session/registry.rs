//! The open sessions, and the named ones that outlive their commands.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Core, Current, FrontendCapabilities, Session};
use crate::error::{Kind, Result};
use crate::events::Actor;
use crate::pool::LeaseHolder;
use crate::secret::random_id;
use crate::settings::Caller;

const MAX_SESSIONS: usize = 1024;
const NAMED_IDLE: Duration = Duration::from_secs(3600);

/// What a frontend says about itself.
pub struct NewSession {
    pub caller: Caller,
    pub capabilities: FrontendCapabilities,
    /// Empty for a session that ends with its last holder.
    pub name: String,
    pub actor: Actor,
}

/// The workspace, the owner and the name.
type Name = (PathBuf, String, String);

struct Named {
    session: Arc<Session>,
    _expiry: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Sessions {
    by_id: Mutex<HashMap<String, Weak<Session>>>,
    named: Mutex<HashMap<Name, Named>>,
}

fn name_of(caller: &Caller, name: &str) -> Name {
    (caller.workspace.root.clone(), caller.owner.clone(), name.to_owned())
}

async fn expire(session: Weak<Session>, name: Name) {
    let mut wait = NAMED_IDLE;
    loop {
        tokio::time::sleep(wait).await;
        let Some(session) = session.upgrade() else { return };
        // The registry and this task hold two. Any more belong to requests in flight.
        let idle = if Arc::strong_count(&session) > 2 {
            Duration::ZERO
        } else {
            session.last_used().elapsed()
        };
        wait = NAMED_IDLE.saturating_sub(idle);
        if wait.is_zero() {
            session.core.sessions.named.lock().remove(&name);
            return;
        }
    }
}

impl Core {
    /// A new session, or the named one that exists already.
    pub async fn open_session(self: &Arc<Self>, new: NewSession) -> Result<Arc<Session>> {
        let NewSession { caller, capabilities, name, actor } = new;
        let settings = self.reload_settings(&caller.workspace).await?;
        if let Some(profile) = &actor.profile {
            // The profile may be in a file that does not parse, which is then the error to show.
            settings.profile(profile).map_err(|error| settings.broken.clone().unwrap_or(error))?;
        }
        let full_name = (!name.is_empty()).then(|| name_of(&caller, &name));
        let named = &self.sessions.named;
        if let Some(session) =
            full_name.as_ref().and_then(|name| Some(named.lock().get(name)?.session.clone()))
        {
            session.set_capabilities(capabilities);
            session.current.lock().actor = Arc::new(actor);
            session.set_caller(Arc::new(caller)).await?;
            return Ok(session);
        }
        if self.sessions.by_id.lock().len() >= MAX_SESSIONS {
            return Err(Kind::LimitExceeded
                .error("the daemon is at its limit of 1,024 sessions")
                .hint("close some: `clarvis daemon status` lists them"));
        }
        let label = if name.is_empty() { actor.frontend.clone() } else { name.clone() };
        let current = Current {
            settings,
            actor: Arc::new(actor),
            caller: Arc::new(caller),
            capabilities,
            secrets: self.secrets.changes(),
            epoch: 0,
            leases: HashMap::new(),
            listing: None,
            last_used: Instant::now(),
            is_trial: false,
        };
        let session = Arc::new(Session {
            core: self.clone(),
            id: random_id(),
            name,
            began: Instant::now(),
            holder: Arc::new(LeaseHolder::new(label)),
            current: Mutex::new(current),
            host_roots: watch::Sender::default(),
            background_frontend: OnceLock::new(),
            allowed_tools: Arc::default(),
            ended: Default::default(),
        });
        self.sessions.by_id.lock().insert(session.id.clone(), Arc::downgrade(&session));
        if let Some(name) = full_name {
            let expiry = tokio::spawn(expire(Arc::downgrade(&session), name.clone()));
            named.lock().insert(
                name,
                Named { session: session.clone(), _expiry: AbortOnDropHandle::new(expiry) },
            );
        }
        Ok(session)
    }
}

impl Sessions {
    pub fn get(&self, id: &str) -> Result<Arc<Session>> {
        let session = self.by_id.lock().get(id).and_then(Weak::upgrade);
        session.ok_or_else(|| {
            Kind::NotFound
                .error("there is no session with that id")
                .hint("a session ends with its `Sessions.Open` stream: open another")
        })
    }

    pub(super) fn forget(&self, id: &str) {
        self.by_id.lock().remove(id);
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Session>> {
        let mut all: Vec<_> = self.by_id.lock().values().filter_map(Weak::upgrade).collect();
        all.sort_by_key(|session| session.began);
        all
    }

    /// Ends a named session, and waits until its private servers have stopped.
    pub async fn close(&self, caller: &Caller, name: &str) -> Result<()> {
        let wanted = name_of(caller, name);
        let removed = self.named.lock().remove(&wanted);
        if let Some(named) = removed {
            named.session.end().await;
            return Ok(());
        }
        let named = self.named.lock();
        let here = named.keys().filter(|known| (&known.0, &known.1) == (&wanted.0, &wanted.1));
        let error = Kind::NotFound.error(format!("this workspace has no session `{name}`"));
        let error = error.hint("`clarvis session list` shows the sessions");
        Err(error.suggest(name, here.map(|known| known.2.as_str())))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.core.sessions.forget(&self.id);
    }
}
