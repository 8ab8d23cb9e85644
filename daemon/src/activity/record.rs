//! One record, and how an event becomes one.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::events::{Event, RequestOutcome, RequestSummary, ServerChange};

/// The method of a record that stands for lost ones. Its `request_bytes` is their number.
const GAP: &str = "gap";

/// What many records have in common, and all that a filter looks at besides the time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels<'a> {
    pub method: Cow<'a, str>,
    /// Empty for what no frontend asked for.
    pub client: Cow<'a, str>,
    pub workspace: Cow<'a, str>,
    pub server: Cow<'a, str>,
    /// The tool or the prompt, without its server.
    pub name: Cow<'a, str>,
    pub profile: Cow<'a, str>,
    pub token: Cow<'a, str>,
    pub outcome: Cow<'a, str>,
}

impl<'a> Labels<'a> {
    pub(super) fn of(request: &'a RequestSummary, outcome: &'static str) -> Self {
        Self {
            method: (&request.method).into(),
            client: (&request.actor.client).into(),
            workspace: request.workspace.to_string_lossy(),
            server: (&request.server).into(),
            name: (&request.name).into(),
            profile: request.actor.profile.as_deref().unwrap_or_default().into(),
            token: request.actor.token.as_deref().unwrap_or_default().into(),
            outcome: outcome.into(),
        }
    }

    /// `<server>.<name>`, or nothing for a request that names no tool or prompt.
    pub fn identity(&self) -> String {
        if self.name.is_empty() { String::new() } else { format!("{}.{}", self.server, self.name) }
    }

    /// A host can name any method, so the name alone does not make a gap.
    pub fn is_gap(&self) -> bool {
        self.method == GAP && self.server.is_empty()
    }

    pub fn is_failure(&self) -> bool {
        self.outcome != "ok"
    }
}

#[derive(Clone, Debug, Default)]
pub struct Record<'a> {
    /// 0 until it is written.
    pub id: i64,
    pub time_micros: i64,
    pub labels: Labels<'a>,
    pub duration_micros: i64,
    pub request_bytes: i64,
    pub result_bytes: i64,
    pub reason: Cow<'a, str>,
    pub arguments: Option<Cow<'a, str>>,
    pub result: Option<Cow<'a, str>>,
}

pub fn micros(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

fn outcome_name(outcome: RequestOutcome) -> &'static str {
    match outcome {
        RequestOutcome::Ok => "ok",
        RequestOutcome::Error => "error",
        RequestOutcome::Denied => "denied",
        RequestOutcome::Cancelled => "cancelled",
        RequestOutcome::Timeout => "timeout",
        RequestOutcome::Unknown => "unknown",
    }
}

impl<'a> Record<'a> {
    /// `None` for the start of a request, which is recorded when it ends. A server's event has
    /// no time of its own, and gets the one at which it was `received`.
    pub(super) fn of(event: &'a Event, received: SystemTime) -> Option<Self> {
        match event {
            Event::RequestStarted(_) => None,
            Event::RequestFinished(request, end) => Some(Self {
                id: 0,
                time_micros: micros(request.time),
                labels: Labels::of(request, outcome_name(end.outcome)),
                duration_micros: end.duration.as_micros() as i64,
                request_bytes: request.request_bytes as i64,
                result_bytes: end.result_bytes as i64,
                reason: (&end.reason).into(),
                arguments: end.arguments.as_deref().map(Cow::from),
                result: end.result.as_deref().map(Cow::from),
            }),
            Event::Server(event) => {
                let method = match event.change {
                    ServerChange::Started => "server/start",
                    ServerChange::Exited => "server/exit",
                    ServerChange::ToolsChanged => "server/tools_changed",
                };
                let workspace = event.workspace.as_ref().map(|root| root.to_string_lossy());
                let labels = Labels {
                    method: method.into(),
                    workspace: workspace.unwrap_or_default(),
                    server: (&event.server).into(),
                    outcome: if event.failed { "error" } else { "ok" }.into(),
                    ..Labels::default()
                };
                let reason = (&event.detail).into();
                Some(Self { time_micros: micros(received), labels, reason, ..Self::default() })
            }
        }
    }

    pub(super) fn gap(time: SystemTime, count: u64, reason: String) -> Self {
        Self {
            time_micros: micros(time),
            labels: Labels { method: GAP.into(), outcome: "unknown".into(), ..Labels::default() },
            request_bytes: count as i64,
            reason: reason.into(),
            ..Self::default()
        }
    }
}

/// Roughly how much memory an event holds while it waits to be written.
pub fn queued_size(event: &Event) -> usize {
    const FIXED: usize = 512;
    let Event::RequestFinished(_, end) = event else { return FIXED };
    FIXED + [&end.arguments, &end.result].into_iter().flatten().map(String::len).sum::<usize>()
}
