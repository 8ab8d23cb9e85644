//! Answers to what a server asks of its client, in either era.

use serde_json::json;

use super::offer::{Elicitation, Offer};
use crate::error::{Error, Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::Json;

pub const ELICIT: &str = "elicitation/create";

/// The answer that says that the person made no choice.
pub fn dismissed() -> Json {
    Json::of(&json!({ "action": "cancel" }))
}

/// Why a question on this connection finds nobody to answer it.
pub fn refusal(server: &str, offer: &Offer) -> Error {
    let (why, hint) = match offer.elicitation {
        Elicitation::Shared => (
            "a shared server cannot ask, since it has no one caller",
            "remove `shared` from its entry",
        ),
        Elicitation::Private(_) => {
            ("there is nobody to ask", "run this in a terminal, or in a frontend that can ask")
        }
    };
    let message = format!("server `{server}` has a question for you, but {why}");
    Kind::Denied.error(message).hint(hint).about(server)
}

/// Puts an `elicitation/create` to the person.
pub async fn elicit(
    server: &str,
    offer: &Offer,
    frontend: &FrontendHandle,
    params: Json,
) -> Result<Json> {
    let answer = match offer.elicitation {
        Elicitation::Shared => None,
        Elicitation::Private(_) => frontend.elicit(server, params).await,
    };
    answer.ok_or_else(|| refusal(server, offer))
}
