//! The `hooks` list.

use std::time::Duration;

use regex::Regex;

use super::Scope;
use crate::error::{Error, Location};

#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    pub command: String,
    /// Globs over the tool's identity, of which one must match. `["*"]` when the entry gives none.
    pub tools: Vec<String>,
    /// Arguments and the expressions that they must all match.
    pub args: Vec<(String, Regex)>,
    pub timeout: Duration,
    pub on_failure: OnFailure,
    pub scope: Scope,
    pub source: Location,
    pub standing: HookStanding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    PreToolUse,
    PostToolUse,
}

/// What becomes of a call whose hook fails, times out or prints something that is no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Deny,
    Pass,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookStanding {
    Active,
    /// Its approval has lapsed. It has no command, and calls that it matches are refused.
    Withdrawn,
    /// Its event is not one of ours. It never runs, and the view has a warning that says so.
    Unsupported,
    /// Every call is refused with this error.
    Invalid(Error),
}
