//! Keeps replies within the host's message size.

use super::Bridge;
use crate::error::Result;
use crate::json::Json;
use crate::mcp::wire::{self, Reply};
use crate::session::toolbox::host_results::HostResults;
pub use crate::session::toolbox::host_results::SCHEME;

/// For the JSON-RPC envelope, and for the next message in the same read of the host's.
const MARGIN: usize = 128 << 10;

impl Bridge {
    /// The longest result that the host takes.
    pub(super) fn room(&self) -> usize {
        self.max_message - MARGIN.min(self.max_message / 4)
    }

    pub(super) fn results(&self) -> HostResults<'_> {
        HostResults::new(&self.session, self.room(), self.max_message)
    }

    pub(super) fn fits(&self, reply: &Reply) -> bool {
        reply.json.as_bytes().len() <= self.room()
    }

    pub(super) fn clear_old_results(&self) {
        HostResults::remove_old(self.session.core());
    }

    /// An `error` object, or its code and the start of its message if it is too long.
    pub(super) fn fitting_error(&self, error: Json) -> Json {
        if error.as_bytes().len() <= self.room() {
            return error;
        }
        let members = error.members().unwrap_or_default();
        let code = members.get("code").and_then(|code| code.parse().ok());
        let message = members.text("message").unwrap_or_default();
        wire::error(
            code.unwrap_or(wire::INTERNAL_ERROR),
            &message[..message.floor_char_boundary(self.room() / 6)],
        )
    }

    pub(super) async fn spill(&self, method: &str, reply: Reply) -> Result<Reply> {
        self.results().fit(method, reply).await
    }

    pub(super) async fn read_spilled(&self, uri: &str) -> Result<Reply> {
        self.results().read_resource(uri).await
    }
}
