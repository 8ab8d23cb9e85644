//! Getting a connection for a request: reusing one, or waiting for a start or a login.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Lease;
use crate::error::{Cause, Error, Kind, Result, shell_word};
use crate::frontend::{FrontendHandle, Notice};
use crate::json::Json;
use crate::pool::instance::{Instance, InstanceGuard, Purpose};
use crate::pool::logs::log_hint;
use crate::pool::{connect, restart, supervisor};

/// How long a caller waits for a start when `startup_timeout_sec` is not set.
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// A shorter back-off is waited out. During a longer one, requests fail at once.
const MAX_AWAITED_BACKOFF: Duration = Duration::from_secs(2);
/// How often a lease in use looks whether its process's directory or watched files have changed.
/// A new lease always looks, and a session takes one when its workspace has been replaced.
const ORIGIN_CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Lease {
    fn is_origin_checked(&self, instance: &Instance) -> bool {
        let checked = self.seen.lock().origin_checked;
        checked.is_some_and(|(id, at)| id == instance.id && at.elapsed() < ORIGIN_CHECK_INTERVAL)
    }

    /// Ends the current process if its directory has been replaced or a watched file has changed.
    pub(super) async fn end_if_outdated(&self) {
        let Some(instance) = self.group.current() else { return };
        if self.is_origin_checked(&instance) {
            return;
        }
        if let Some(origin) = instance.origin()
            && let Ok(now) = connect::current_origin(&self.spec).await
            && origin.is_outdated_by(now)
        {
            let log = self.group.context.logs.of(&self.spec.launch);
            log.note(match origin.directory == now.directory {
                true => "restarting, since a watched file changed",
                false => "restarting, since its directory was replaced",
            });
            // In a task of its own, so that the old process ends even if this caller leaves.
            let _ = tokio::spawn(async move { restart::end(&[instance]).await }).await;
        } else if !instance.is_starting() {
            self.seen.lock().origin_checked = Some((instance.id, Instant::now()));
        }
    }

    fn refuse_during_backoff(&self) -> Result<()> {
        let failure = self.group.context.failures.last(self.group.crash_key(&self.spec));
        match failure.filter(|it| !self.is_live() && it.remaining_delay() > MAX_AWAITED_BACKOFF) {
            None => Ok(()),
            Some(failure) => {
                let (seconds, name) =
                    (failure.remaining_delay().as_secs() + 1, shell_word(self.server()));
                Err(failure.error.hint(format!(
                    "it keeps failing, so the next try is in {seconds} s, or on `clarvis mcp reconnect {name}`"
                )))
            }
        }
    }

    /// `None` when the caller waits for as long as the start takes.
    fn start_timeout(&self) -> Option<Duration> {
        // With `startup_timeout_sec` the start itself ends, and an adopted entry has its host's.
        let has_own_limit = self.spec.declared.options.startup_timeout.is_some();
        (!has_own_limit && !self.spec.caller.adopted).then_some(START_TIMEOUT)
    }

    async fn wait_for_start(
        &self,
        instance: &Arc<Instance>,
        frontend: Option<&FrontendHandle>,
    ) -> Result<InstanceGuard> {
        let mut progress = instance.progress.subscribe();
        progress.mark_changed();
        let mut step = 0;
        loop {
            tokio::select! {
                biased;
                started = instance.started() => return Ok(instance.guard(started?)),
                Ok(()) = progress.changed() => {
                    let Some(frontend) = frontend else { continue };
                    let message = progress.borrow_and_update().clone();
                    if step == 0 {
                        frontend.report(Notice::Starting { server: self.server().to_owned() });
                    }
                    step += 1;
                    if !message.is_empty() {
                        let report = serde_json::json!({ "progress": 0, "message": message });
                        frontend.report(Notice::Progress(Json::of(&report)));
                    }
                }
            }
        }
    }

    /// Waits for the start that is under way, or begins one.
    pub(super) async fn start(&self, frontend: Option<&FrontendHandle>) -> Result<InstanceGuard> {
        self.end_if_outdated().await;
        self.refuse_during_backoff()?;
        let instance = supervisor::start(&self.group, &self.spec)?;
        let limit = self.start_timeout().unwrap_or(Duration::MAX);
        let Ok(started) = timeout(limit, self.wait_for_start(&instance, frontend)).await else {
            instance.keep_for(Purpose::Retry);
            let message = format!("it timed out: it is still starting after {} s", limit.as_secs());
            return Err(Kind::TimedOut.error(message).hint(match self.spec.is_trial() {
                true => "check that it is an MCP server; `clarvis mcp add` lets a slow start go on",
                false => {
                    "the start goes on, so try again soon; `startup_timeout_sec` sets a longer wait"
                }
            }));
        };
        started
    }

    /// `Ok` when `error` was a demand for a login, and the login has been made.
    pub(super) async fn log_in(&self, error: Error, frontend: &FrontendHandle) -> Result<()> {
        let Some(Cause::Challenge(challenge)) = error.cause() else { return Err(error) };
        self.group.context.services.oauth.login(&self.spec.launch, challenge, frontend).await
    }

    /// The current connection, if it can be used without waiting for anything.
    pub(super) fn ready(&self) -> Option<InstanceGuard> {
        let instance = self.group.current().filter(|it| self.is_origin_checked(it))?;
        Some(self.kept(instance.guard(instance.connection()?)))
    }

    fn kept(&self, guard: InstanceGuard) -> InstanceGuard {
        if self.is_kept.load(Relaxed) {
            guard.instance.keep_for(Purpose::Expected);
        }
        guard
    }

    pub(super) async fn connect(&self, frontend: &FrontendHandle) -> Result<InstanceGuard> {
        if let Some(guard) = self.ready() {
            return Ok(guard);
        }
        let connecting = async {
            match self.start(Some(frontend)).await {
                Err(error) => self.log_in(error, frontend).await?,
                started => return started,
            }
            self.start(Some(frontend)).await
        };
        let guard = Box::pin(connecting).await.map_err(|error| self.unavailable(error))?;
        Ok(self.kept(guard))
    }

    /// Says which server `error` is about, and where its entry is.
    pub(super) fn with_context(&self, what_happened: &str, mut error: Error) -> Error {
        let server = self.server();
        // The login's errors name the server themselves.
        if error.server.is_none() {
            error = error.of_server(server, what_happened);
        }
        error.location = error.location.or_else(|| self.spec.declared.source.clone().map(Box::new));
        if !self.spec.is_trial() {
            error.hint.get_or_insert_with(|| log_hint(server));
        }
        error
    }

    pub(super) fn unavailable(&self, mut error: Error) -> Error {
        if matches!(error.kind, Kind::Failed | Kind::OutcomeUnknown) {
            error.kind = Kind::Unreachable;
        }
        // What a server answered during its start is no answer to the caller's request.
        if !error.is_replaced_start() {
            error.cause = None;
        }
        self.with_context("is unavailable", error)
    }
}
