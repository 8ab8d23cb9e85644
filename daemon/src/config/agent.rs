//! Agent files: `agents/<name>.md`.

use super::Scope;
use crate::error::Location;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    pub description: String,
    /// `provider/model`.
    pub model: Option<String>,
    pub iteration_limit: Option<u32>,
    /// Identities or globs. `None` leaves every tool available.
    pub tools: Option<Vec<String>>,
    pub prompt: String,
    pub scope: Scope,
    pub source: Location,
}
