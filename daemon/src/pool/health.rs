//! Tells a hung process from one that is only busy.
//!
//! A check begins when a request has gone unanswered, and ends at the first answer to anything. A
//! server with one thread answers nothing while it works, so silence alone is no verdict.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::context::PoolContext;
use super::instance::Instance;
use crate::error::{Error, Kind, shell_word};
use crate::json::Members;
use crate::mcp::Request;
use crate::mcp::catalog::{Era, ListKind};
use crate::mcp::connection::Connection;
use crate::process;
use crate::work::blocking;

/// A process that has been silent this long is shown as not responding.
const UNRESPONSIVE_AFTER: Duration = Duration::from_secs(3);
/// It is replaced once it has been silent for its `tool_timeout_sec`, within these bounds.
const MIN_SILENCE: Duration = Duration::from_secs(10);
const MAX_SILENCE: Duration = Duration::from_secs(300);
/// A process that keeps using the CPU gets this long, after which it is taken to be in a loop.
const MAX_BUSY_SILENCE: Duration = Duration::from_secs(1800);
/// A process is working when it uses more than one part in this many of a core.
const WORKING_CPU_DIVISOR: u32 = 20;
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Ends when the server answers a request that costs it nothing. An error is an answer too.
async fn ping(connection: &Connection) {
    let method = match connection.catalog().hello.era() {
        Era::Stateless => "server/discover",
        _ => "ping",
    };
    let request = Request::new(method, Members::default());
    // Some servers ignore a method that they do not know, but every one lists what it offers.
    let listing = async {
        sleep(CHECK_INTERVAL).await;
        let hello = connection.catalog().hello.clone();
        let kind = ListKind::ALL.into_iter().find(|kind| hello.announces(kind.capability()));
        match connection.refresh(kind.unwrap_or(ListKind::Tools)).await {
            Err(error) if error.kind == Kind::TimedOut => std::future::pending().await,
            _ => {}
        }
    };
    tokio::select! {
        _ = connection.request(&request) => {}
        () = listing => {}
    }
}

fn mark_unresponsive(context: &PoolContext, instance: &Arc<Instance>) {
    if instance.problem().is_some() {
        return;
    }
    let name = shell_word(&instance.spec.declared.name);
    let hint = format!(
        "it is replaced if it stays silent; `clarvis mcp reconnect {name}` replaces it now"
    );
    instance.set_problem(Some(Kind::TimedOut.error("it is not responding").hint(hint)));
    let mut unresponsive = context.unresponsive.lock();
    unresponsive.retain(|other| other.upgrade().is_some_and(|other| other.id != instance.id));
    unresponsive.push(Arc::downgrade(instance));
}

async fn cpu_time(instance: &Instance) -> Duration {
    let Some(pid) = instance.pid() else { return Duration::ZERO };
    blocking(move || Ok(process::tree_cpu_time(pid))).await.unwrap_or_default()
}

/// Counts the silence. Gives its length once that means a hang, or `None` when a request is
/// answered first.
async fn silence(
    context: &PoolContext,
    instance: &Arc<Instance>,
    connection: &Connection,
) -> Option<Duration> {
    let spec = &instance.spec;
    let limit = spec.caller.tool_timeout(&spec.declared.options).unwrap_or(MAX_SILENCE);
    let limit = limit.clamp(MIN_SILENCE, MAX_SILENCE);
    let (began, answered) = (Instant::now(), instance.usage().answered);
    let mut sample: Option<(Instant, Duration)> = None;
    instance.mark_in_flight();
    loop {
        sleep(CHECK_INTERVAL).await;
        let usage = instance.usage();
        // A paused connection is not being read, so its silence is not the server's.
        if usage.answered != answered || connection.is_paused() {
            return None;
        }
        if began.elapsed() < UNRESPONSIVE_AFTER {
            continue;
        }
        mark_unresponsive(context, instance);
        let Some((sampled, used_before)) = sample else {
            sample = Some((Instant::now(), cpu_time(instance).await));
            continue;
        };
        // It may be working on a request that came before the ping, and that is still awaited.
        if sampled.elapsed() < limit - UNRESPONSIVE_AFTER || usage.marked_in_flight > 0 {
            continue;
        }
        let used = cpu_time(instance).await;
        let is_working = used.abs_diff(used_before) > sampled.elapsed() / WORKING_CPU_DIVISOR;
        if !is_working || began.elapsed() > MAX_BUSY_SILENCE {
            return Some(began.elapsed());
        }
        sample = Some((Instant::now(), used));
    }
}

/// Ends when the process has hung, with the reason.
pub async fn hung(
    context: &PoolContext,
    instance: &Arc<Instance>,
    connection: &Connection,
) -> Error {
    if instance.spec.is_remote() {
        return std::future::pending().await;
    }
    loop {
        instance.health_check_wanted.notified().await;
        let answered = instance.usage().answered;
        let verdict = tokio::select! {
            () = async {
                // Under steady use some other answer comes first, and no ping is needed.
                sleep(CHECK_INTERVAL).await;
                if instance.usage().answered == answered {
                    ping(connection).await;
                }
            } => None,
            verdict = silence(context, instance, connection) => verdict,
        };
        instance.set_problem(None);
        if let Some(silence) = verdict {
            let seconds = silence.as_secs();
            return Kind::Unreachable
                .error(format!("it hung: it answered nothing for {seconds} s, and was stopped"));
        }
    }
}

/// Asks now. When no answer comes in time, that is the instance's problem and a check begins.
pub async fn check_now(context: &PoolContext, instance: &Arc<Instance>, connection: &Connection) {
    if timeout(UNRESPONSIVE_AFTER, ping(connection)).await.is_err() && !connection.is_paused() {
        mark_unresponsive(context, instance);
        instance.health_check_wanted.notify_one();
    }
}
