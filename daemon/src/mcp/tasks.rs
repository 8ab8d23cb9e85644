//! Tasks: calls that a server answers with a handle at once, and finishes later.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use tokio::time::Instant;

use super::request::{LONGEST_REQUEST, Request, Requester, as_outcome_unknown};
use super::wire::{self, Reply};
use crate::error::Result;
use crate::frontend::FrontendHandle;
use crate::json::{Json, Members};

/// More tasks than this still run, and are not followed.
const MAX_TASKS: usize = 1024;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);

/// The `Task` in a result that created one. Revision 2025-11-25 nests it; the extension of the
/// stateless revision does not.
pub fn created_by(result: &Members) -> Option<Members> {
    let task = match result.get("task") {
        Some(task) => task.members()?,
        None if result.text("resultType")? == "task" => result.clone(),
        None => return None,
    };
    task.get("taskId").is_some().then_some(task)
}

struct Task {
    /// When the server may forget it.
    expires: Option<Instant>,
    /// The request that created it, whose progress token stays in use.
    request: u64,
    frontend: Option<FrontendHandle>,
}

/// The tasks whose outcome a caller has yet to fetch, by their ids.
#[derive(Default)]
pub(super) struct Tasks(Mutex<HashMap<String, Task>>);

impl Task {
    fn is_kept(&self) -> bool {
        self.expires.is_none_or(|expires| expires > Instant::now())
    }
}

impl Tasks {
    pub fn any_running(&self) -> bool {
        self.0.lock().values().any(Task::is_kept)
    }

    /// Who gets the progress of the task that this request created.
    pub fn frontend_of(&self, request: u64) -> Option<FrontendHandle> {
        self.0.lock().values().find(|task| task.request == request)?.frontend.clone()
    }

    /// Learns from a reply that a task has begun or is over.
    pub fn observe(&self, id: u64, request: &Request, outcome: &Result<Reply>) {
        if !request.method.starts_with("tasks/") {
            if let Some(task) = outcome.as_ref().ok().and_then(|reply| created_by(&reply.members)) {
                self.add(&task, id, request.frontend.clone());
            }
            return;
        }
        let is_over = match (&*request.method, outcome) {
            ("tasks/result" | "tasks/cancel", Ok(_)) => true,
            ("tasks/get", Ok(Reply { members, .. })) => {
                members.get("result").is_some()
                    || matches!(members.text("status").as_deref(), Some("failed" | "cancelled"))
            }
            ("tasks/result", Err(error)) => wire::error_code(error).is_some(),
            _ => false,
        };
        if let Some(task) = request.params.text("taskId").filter(|_| is_over) {
            self.0.lock().remove(&*task);
        }
    }

    fn add(&self, task: &Members, request: u64, frontend: Option<FrontendHandle>) {
        let ttl = task.get("ttl").or(task.get("ttlMs")).and_then(|ttl| ttl.parse().ok());
        let expires = ttl.and_then(|ttl| Instant::now().checked_add(Duration::from_millis(ttl)));
        let mut tasks = self.0.lock();
        tasks.retain(|_, task| task.is_kept());
        if let Some(id) = task.text("taskId").filter(|_| tasks.len() < MAX_TASKS) {
            tasks.insert(id.into_owned(), Task { expires, request, frontend });
        }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Whether a tool with this `execution` runs only as a task.
pub fn requires_task(execution: Option<&Json>) -> bool {
    let support = execution.and_then(|execution| execution.get("taskSupport"));
    support.is_some_and(|support| support.as_str() == r#""required""#)
}

/// Calls a tool that runs only as a task, for a caller that expects a plain result. Dropping the
/// future cancels the task.
pub(super) async fn call(
    requester: &Arc<Requester>,
    request: &Request,
    tool: &Json,
) -> Result<Reply> {
    let mut request = request.clone();
    request.params.set("task", Json::EMPTY_OBJECT);
    let reply = requester.ask(&request, Some(tool)).await?;
    let Some(id) = created_by(&reply.members).and_then(|mut task| task.take("taskId")) else {
        return Ok(reply);
    };
    let params = Members::default().with("taskId", id);
    let cancel = Request::new("tasks/cancel", params.clone()).within(CANCEL_TIMEOUT);
    let cancel = scopeguard::guard(requester.clone(), |requester| {
        requester
            .cancellations
            .clone()
            .spawn(async move { requester.ask(&cancel, None).await.is_ok() });
    });
    // The server holds this request until the task is over, which may take long by design.
    let timeout = request.timeout.map(|timeout| timeout.max(LONGEST_REQUEST));
    let result =
        Request { timeout, frontend: request.frontend, ..Request::new("tasks/result", params) };
    let outcome = requester.ask(&result, None).await;
    if outcome.as_ref().err().is_none_or(|error| wire::error_code(error).is_some()) {
        ScopeGuard::into_inner(cancel);
    }
    outcome.map_err(as_outcome_unknown)
}
