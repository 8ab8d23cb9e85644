//! Connecting on demand, and the rules for a second try.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use super::{HANDOVER, Lease};
use crate::error::{Cause, Error, Kind, Result, shell_word};
use crate::frontend::{FrontendHandle, Notice};
use crate::json::Members;
use crate::mcp::Request;
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::{self, Reply};
use crate::pool::life::{Ending, InUse};

/// How long a caller waits for a start when `startup_timeout_sec` is not set.
const PATIENCE: Duration = Duration::from_secs(30);
/// A shorter back-off is waited out. During a longer one, requests fail at once.
const TOLERABLE_PAUSE: Duration = Duration::from_secs(2);

/// Whether an operation may be sent again after it was cut off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    MaybeWrite,
}

impl Lease {
    /// Waits for the start that is under way, or begins one.
    pub(super) async fn start(&self, frontend: Option<&FrontendHandle>) -> Result<InUse> {
        if !self.is_live()
            && let Some(failure) = self.slot.pool.failures.last(&self.slot.key)
            && failure.pause() > TOLERABLE_PAUSE
        {
            let (seconds, server) = (failure.pause().as_secs() + 1, shell_word(self.server()));
            let hint = format!(
                "it keeps failing, so the next try is in {seconds} s, or on `clarvis mcp reconnect {server}`"
            );
            return Err(failure.error.hint(hint));
        }
        let life = self.slot.start(&self.spec);
        if let Some(connection) = life.connection() {
            return Ok(life.use_connection(connection));
        }
        if let Some(frontend) = frontend {
            frontend.report(Notice::Starting { server: self.server().to_owned() });
        }
        let patience = self.spec.declared.options.startup_timeout;
        // With a timeout set, the supervisor's own verdict comes first.
        let patience = patience.map_or(PATIENCE, |limit| limit.saturating_add(HANDOVER));
        timeout(patience, life.open()).await.unwrap_or_else(|_| {
            life.overdue.store(true, Relaxed);
            let message =
                format!("it timed out: it is still starting after {} s", patience.as_secs());
            Err(Kind::TimedOut.error(message).hint(
                "the start goes on, so try again soon; `startup_timeout_sec` sets a longer wait",
            ))
        })
    }

    /// `Ok` when `error` was a demand for a login, and the login has been made.
    async fn log_in(&self, error: Error, frontend: &FrontendHandle) -> Result<()> {
        let Some(Cause::Challenge(challenge)) = error.cause() else { return Err(error) };
        self.slot.pool.services.oauth.login(&self.spec.launch, challenge, frontend).await
    }

    async fn connect(&self, frontend: &FrontendHandle) -> Result<InUse> {
        if let Some(life) = self.slot.life()
            && let Some(connection) = life.connection()
        {
            return Ok(life.use_connection(connection));
        }
        let connecting = async {
            match self.start(Some(frontend)).await {
                Err(error) => self.log_in(error, frontend).await?,
                started => return started,
            }
            self.start(Some(frontend)).await
        };
        Box::pin(connecting).await.map_err(|error| self.unavailable(error))
    }

    /// Runs an operation, and once more where the server provably did not run it or it is a read.
    /// A login earns one more try of its own.
    pub(super) async fn attempt<T, F>(
        &self,
        effect: Effect,
        frontend: &FrontendHandle,
        operation: impl Fn(InUse) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut retried, mut logged_in) = (false, false);
        loop {
            let held = self.connect(frontend).await?;
            let (life, connection) = (held.life.clone(), held.connection.clone());
            let error = match operation(held).await {
                Ok(value) => {
                    if life.refused.lock().take().is_some() {
                        self.slot.announce();
                    }
                    return Ok(value);
                }
                Err(error) => error,
            };
            if matches!(error.cause(), Some(Cause::Challenge(_))) {
                *life.refused.lock() = Some(self.unavailable(error.clone()));
                self.slot.announce();
                if std::mem::replace(&mut logged_in, true) {
                    return Err(self.unavailable(error));
                }
                Box::pin(self.log_in(error, frontend))
                    .await
                    .map_err(|error| self.unavailable(error))?;
                continue;
            }
            let expired = error.cause() == Some(&Cause::SessionExpired);
            if expired {
                self.slot.retire(&life, Ending::Gently);
            }
            let mismatch = connection.is_header_mismatch(&error);
            let repeatable = expired
                || mismatch
                || error.kind == Kind::Unreachable
                || (error.kind == Kind::OutcomeUnknown && effect == Effect::Read);
            if !repeatable || std::mem::replace(&mut retried, true) {
                return Err(self.failed(effect, error));
            }
            if mismatch {
                let _ = Box::pin(connection.refresh(ListKind::Tools)).await;
            }
        }
    }

    fn failed(&self, effect: Effect, error: Error) -> Error {
        let server = self.server();
        match error.kind {
            // The server is working, so neither its entry nor its log is the place to look.
            Kind::Failed if wire::error_code(&error).is_some() => {
                error.context(format_args!("server `{server}` answered")).about(server)
            }
            Kind::TimedOut if effect == Effect::MaybeWrite => self.blame(
                "left a call unanswered (outcome unknown)",
                error.hint("check whether it took effect; `tool_timeout_sec` sets a longer wait"),
            ),
            Kind::OutcomeUnknown if effect == Effect::MaybeWrite => self.blame(
                "was cut off during a call (outcome unknown)",
                error.hint("check whether the call took effect before you repeat it"),
            ),
            Kind::Unreachable | Kind::OutcomeUnknown => self.unavailable(error),
            _ => self.blame("failed", error),
        }
    }

    /// Sends a request under the entry's timeout. `meta` is the caller's own `_meta`.
    pub async fn ask(
        &self,
        method: &str,
        params: Members,
        meta: Members,
        frontend: &FrontendHandle,
    ) -> Result<Reply> {
        let timeout = Some(self.spec.declared.options.tool_timeout);
        let request = &Request {
            method: method.to_owned().into(),
            params,
            meta,
            timeout,
            frontend: Some(frontend.clone()),
        };
        let effect = if request.is_repeatable() { Effect::Read } else { Effect::MaybeWrite };
        self.attempt(effect, frontend, |held| async move {
            held.life.claimed.store(true, Relaxed);
            let reply = held.connection.request(request).await?;
            held.life.served.store(true, Relaxed);
            Ok(reply)
        })
        .await
    }

    /// Says which server `error` is about, and where its entry is.
    pub(super) fn blame(&self, what: &str, mut error: Error) -> Error {
        let server = self.server();
        // The login's errors name the server themselves.
        if error.server.is_none() {
            error = error.context(format_args!("server `{server}` {what}")).about(server);
        }
        error.location = error.location.or_else(|| self.spec.declared.source.clone().map(Box::new));
        let name = shell_word(server);
        error.hint.get_or_insert_with(|| format!("`clarvis mcp logs {name}` shows its log"));
        error
    }

    pub(super) fn unavailable(&self, mut error: Error) -> Error {
        if matches!(error.kind, Kind::Failed | Kind::OutcomeUnknown) {
            error.kind = Kind::Unreachable;
        }
        self.blame("is unavailable", Error { cause: None, ..error })
    }
}
