//! What a server sends of its own accord: notifications and requests.

use tokio_util::sync::CancellationToken;

use super::catalog::ListKind;
use super::offer::Elicitation;
use super::peer::{Peer, Setup, our_id};
use super::transport::Receiver;
use super::{log, questions, wire};
use crate::error::Kind;
use crate::frontend::{FrontendHandle, Notice};
use crate::json::{Json, Members};

pub(super) fn notified(peer: &Peer, method: &str, params: Members) {
    let subscription = params.get("_meta").and_then(|meta| meta.get(wire::META_SUBSCRIPTION));
    let subscription = subscription.as_ref().and_then(our_id);
    // A host has a `subscriptions/listen` of its own for the notifications of extensions.
    if let Some(listener) = subscription.and_then(|id| peer.pending.frontend_of(id))
        && let Some(host) = listener.host()
    {
        return host.notify(method, params);
    }
    let relays = peer.setup.offer.relay().is_some();
    match method {
        "notifications/progress" => progressed(peer, params),
        "notifications/resources/updated" => (peer.setup.updates)(params),
        "notifications/subscriptions/acknowledged" => {
            let id = subscription.unwrap_or_else(|| peer.pending.last_id());
            peer.acknowledged.send_modify(|newest| *newest = id.max(*newest));
        }
        "notifications/cancelled" => cancelled(peer, &params),
        "notifications/elicitation/complete" => {
            // A request of ours that waits for the visit is the one to know. Otherwise the host is.
            if peer.visit_completions.send(()).is_err() {
                relay(peer, method, params);
            }
        }
        _ => {
            ListKind::changed_by(method).for_each(|kind| peer.freshness.outdate(kind));
            if method == "notifications/message" {
                let level = params.text("level").unwrap_or_default();
                let text = params.get("data").map(|data| data.borrowed().display());
                peer.log(&format!("{level}: {}", text.unwrap_or_default()));
            }
            if relays {
                relay(peer, method, params);
            }
        }
    }
}

/// A message does not say which call it belongs to, so the newest call stands in.
fn relay(peer: &Peer, method: &str, params: Members) {
    let Some(link) = peer.host() else { return };
    let caller = peer.pending.newest_frontend();
    caller.as_ref().and_then(|caller| caller.host()).unwrap_or(&*link).notify(method, params);
}

fn progressed(peer: &Peer, mut params: Members) {
    let Some(id) = params.get("progressToken").and_then(our_id) else { return };
    peer.pending.note_progress(id);
    let frontend = peer.pending.frontend_of(id).or_else(|| peer.tasks.frontend_of(id));
    let Some(frontend) = frontend else { return };
    if let Some(message) = params.text("message") {
        let message = Json::of(&log::printable(message.as_bytes(), &peer.setup.redactor));
        params.set("message", message);
    }
    frontend.report(Notice::Progress(params.to_json()));
}

fn cancelled(peer: &Peer, params: &Members) {
    let Some(id) = params.get("requestId") else { return };
    peer.pending.close_question(id);
    // In the stateless era this ends a `subscriptions/listen` of ours.
    if let Some(id) = our_id(id).filter(|_| peer.is_stateless()) {
        peer.pending.finish(id, Err(Kind::Failed.error("the server cancelled the request")));
    }
}

fn not_offered() -> Json {
    wire::error(wire::METHOD_NOT_FOUND, "Clarvis does not offer this method")
}

/// Answers a request of the server.
pub(super) async fn answer(peer: &Peer, id: Json, method: &str, params: Members) {
    let outcome = match method {
        "ping" => Ok(Json::EMPTY_OBJECT),
        "roots/list" => peer.roots.result().await.ok_or_else(not_offered),
        questions::ELICIT if peer.setup.offer.elicitation == Elicitation::Shared => {
            Err(refuse_question(peer))
        }
        _ if method == questions::ELICIT || peer.setup.offer.relay().is_some() => {
            let withdrawn = peer.pending.open_question(&id);
            let answer = withdrawn.run_until_cancelled(ask(peer, method, params.to_json())).await;
            peer.pending.close_question(&id);
            match answer.flatten() {
                Some(outcome) => outcome,
                None if method == questions::ELICIT => Ok(questions::dismissed()),
                None => Err(not_offered()),
            }
        }
        _ => Err(not_offered()),
    };
    peer.tell(None, wire::response(&id, outcome.as_ref())).await;
    if method == "roots/list" {
        peer.roots.answered(outcome.as_ref().ok());
    }
}

fn refuse_question(peer: &Peer) -> Json {
    let refusal = questions::refusal(&peer.setup.server, &peer.setup.offer);
    for caller in peer.pending.frontends() {
        caller.report(Notice::Warning(refusal.clone()));
    }
    wire::error(wire::METHOD_NOT_FOUND, &refusal.to_string())
}

/// The result or the `error` object. `None` when there is nobody to ask.
async fn ask(peer: &Peer, method: &str, params: Json) -> Option<Result<Json, Json>> {
    if peer.setup.offer.handshake_version().is_some() {
        let (link, caller) = (peer.host()?, peer.pending.newest_frontend());
        let host = caller.as_ref().and_then(|caller| caller.host()).unwrap_or(&*link);
        return host.request(method, params).await;
    }
    // Any other frontend can be asked only during a call. A private connection has one session,
    // so its newest call stands in, and the next when that one ends.
    loop {
        let call_ended = CancellationToken::new();
        let caller = peer.pending.newest_frontend_until(call_ended.clone().drop_guard())?;
        let asking = ask_caller(&peer.setup, &caller, method, params.clone());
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
