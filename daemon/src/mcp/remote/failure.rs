//! The errors that the remote transports share.

use crate::error::{Cause, Error, Kind};

/// The request may have reached the server.
pub fn cut_off(why: impl std::fmt::Display) -> Error {
    Kind::OutcomeUnknown.error(format!("the connection broke: {why}"))
}

/// The request did not run, and can be sent again after a new handshake.
pub fn session_expired() -> Error {
    Kind::Unreachable.error("it has forgotten the session").caused_by(Cause::SessionExpired)
}
