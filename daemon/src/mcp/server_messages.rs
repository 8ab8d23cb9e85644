//! What a server sends of its own accord: notifications and requests.

use tokio_util::sync::CancellationToken;

use super::catalog::ListKind;
use super::dispatcher::{Dispatcher, Setup, our_id};
use super::offer::Elicitation;
use super::transport::Receiver;
use super::{log, questions, wire};
use crate::error::Kind;
use crate::frontend::{FrontendHandle, Notice};
use crate::json::{Json, Members};

pub(super) fn notified(dispatcher: &Dispatcher, method: &str, params: Members) {
    let subscription = params.get("_meta").and_then(|meta| meta.get(wire::META_SUBSCRIPTION));
    let subscription = subscription.as_ref().and_then(our_id);
    // A host has a `subscriptions/listen` of its own for the notifications of extensions.
    if let Some(listener) = subscription.and_then(|id| dispatcher.pending.frontend_of(id))
        && let Some(host) = listener.host()
    {
        return host.notify(method, params);
    }
    let relays = dispatcher.setup.offer.relay().is_some();
    match method {
        "notifications/progress" => progressed(dispatcher, params),
        "notifications/resources/updated" => (dispatcher.setup.updates)(params),
        "notifications/subscriptions/acknowledged" => {
            let id = subscription.unwrap_or_else(|| dispatcher.pending.last_id());
            dispatcher.acknowledged.send_modify(|newest| *newest = id.max(*newest));
        }
        "notifications/cancelled" => cancelled(dispatcher, &params),
        "notifications/elicitation/complete" => {
            // A request of ours that waits for the visit is the one to know. Otherwise the host is.
            if dispatcher.visit_completions.send(()).is_err() {
                relay(dispatcher, method, params);
            }
        }
        _ => {
            ListKind::changed_by(method).for_each(|kind| dispatcher.freshness.outdate(kind));
            if method == "notifications/message" {
                let level = params.text("level").unwrap_or_default();
                let text = params.get("data").map(|data| data.borrowed().display());
                dispatcher.log(&format!("{level}: {}", text.unwrap_or_default()));
            }
            if relays {
                relay(dispatcher, method, params);
            }
        }
    }
}

/// A message does not say which call it belongs to, so the newest call stands in.
fn relay(dispatcher: &Dispatcher, method: &str, params: Members) {
    let Some(link) = dispatcher.host() else { return };
    let caller = dispatcher.pending.newest_frontend();
    caller.as_ref().and_then(|caller| caller.host()).unwrap_or(&*link).notify(method, params);
}

fn progressed(dispatcher: &Dispatcher, mut params: Members) {
    let Some(id) = params.get("progressToken").and_then(our_id) else { return };
    dispatcher.pending.note_progress(id);
    let frontend = dispatcher.pending.frontend_of(id).or_else(|| dispatcher.tasks.frontend_of(id));
    let Some(frontend) = frontend else { return };
    if let Some(message) = params.text("message") {
        let message = Json::of(&log::printable(message.as_bytes(), &dispatcher.setup.redactor));
        params.set("message", message);
    }
    frontend.report(Notice::Progress(params.to_json()));
}

fn cancelled(dispatcher: &Dispatcher, params: &Members) {
    let Some(id) = params.get("requestId") else { return };
    dispatcher.pending.close_question(id);
    // In the stateless era this ends a `subscriptions/listen` of ours.
    if let Some(id) = our_id(id).filter(|_| dispatcher.is_stateless()) {
        dispatcher.pending.finish(id, Err(Kind::Failed.error("the server cancelled the request")));
    }
}

fn not_offered() -> Json {
    wire::error(wire::METHOD_NOT_FOUND, "Clarvis does not offer this method")
}

/// Answers a request of the server.
pub(super) async fn answer(dispatcher: &Dispatcher, id: Json, method: &str, params: Members) {
    let outcome = match method {
        "ping" => Ok(Json::EMPTY_OBJECT),
        "roots/list" => dispatcher.roots.result().await.ok_or_else(not_offered),
        questions::ELICIT if dispatcher.setup.offer.elicitation == Elicitation::Shared => {
            Err(refuse_question(dispatcher))
        }
        _ if method == questions::ELICIT || dispatcher.setup.offer.relay().is_some() => {
            let withdrawn = dispatcher.pending.open_question(&id);
            let answer =
                withdrawn.run_until_cancelled(ask(dispatcher, method, params.to_json())).await;
            dispatcher.pending.close_question(&id);
            match answer.flatten() {
                Some(outcome) => outcome,
                None if method == questions::ELICIT => Ok(questions::dismissed()),
                None => Err(not_offered()),
            }
        }
        _ => Err(not_offered()),
    };
    dispatcher.tell(None, wire::response(&id, outcome.as_ref())).await;
    if method == "roots/list" {
        dispatcher.roots.answered(outcome.as_ref().ok());
    }
}

fn refuse_question(dispatcher: &Dispatcher) -> Json {
    let refusal = questions::refusal(&dispatcher.setup.server, &dispatcher.setup.offer);
    for caller in dispatcher.pending.frontends() {
        caller.report(Notice::Warning(refusal.clone()));
    }
    wire::error(wire::METHOD_NOT_FOUND, &refusal.to_string())
}

/// The result or the `error` object. `None` when there is nobody to ask.
async fn ask(dispatcher: &Dispatcher, method: &str, params: Json) -> Option<Result<Json, Json>> {
    if dispatcher.setup.offer.handshake_version().is_some() {
        let (link, caller) = (dispatcher.host()?, dispatcher.pending.newest_frontend());
        let host = caller.as_ref().and_then(|caller| caller.host()).unwrap_or(&*link);
        return host.request(method, params).await;
    }
    // Any other frontend can be asked only during a call. A private connection has one session,
    // so its newest call stands in, and the next when that one ends.
    loop {
        let call_ended = CancellationToken::new();
        let caller = dispatcher.pending.newest_frontend_until(call_ended.clone().drop_guard())?;
        let asking = ask_caller(&dispatcher.setup, &caller, method, params.clone());
        if let Some(answer) = call_ended.run_until_cancelled(asking).await {
            return answer;
        }
    }
}

async fn ask_caller(
    setup: &Setup,
    caller: &FrontendHandle,
    method: &str,
    params: Json,
) -> Option<Result<Json, Json>> {
    if method != questions::ELICIT {
        return caller.host()?.request(method, params).await;
    }
    let answer = questions::elicit(&setup.server, &setup.offer, caller, params).await;
    answer.map_err(|refusal| caller.report(Notice::Warning(refusal))).ok().map(Ok)
}
