//! The checks of `clarvis doctor` that need the settings.
//!
//! Each asks the code that a call or a run would use, so the two cannot disagree. None starts a
//! server or sends a request. People paste the findings into bug reports.

mod credentials;
mod hosts;
mod limits;
mod model;
mod servers;
mod settings;

use crate::error::Error;
use crate::session::Session;
use crate::settings::credentials::mask;

pub struct Finding {
    pub topic: &'static str,
    pub verdict: Verdict,
}

pub enum Verdict {
    Fine(String),
    Warning(Error),
    Error(Error),
}

pub async fn diagnose(session: &Session) -> Vec<Finding> {
    let topics = [
        ("settings", settings::check(session)),
        ("settings", settings::profiles(session).await),
        ("trust", vec![settings::trust(session)]),
        ("servers", servers::check(session).await),
        ("credentials", credentials::check(session).await),
        ("hosts", hosts::check(session).await),
        ("limits", limits::check(session)),
        ("model", model::check(session).await),
    ];
    let findings = topics.into_iter().flat_map(|(topic, verdicts)| {
        verdicts.into_iter().map(move |verdict| Finding { topic, verdict: verdict.with_fix() })
    });
    findings.collect()
}

impl Verdict {
    /// An error whose message says what to write has no hint of its own.
    fn with_fix(mut self) -> Self {
        if let Self::Warning(error) | Self::Error(error) = &mut self {
            let fix = match error.location {
                Some(_) => "correct the file at that place; a change takes effect when it is saved",
                None => "see `clarvis daemon logs`",
            };
            error.hint.get_or_insert_with(|| fix.to_owned());
        }
        self
    }
}

/// For an error that may quote a settings file or a server.
fn masked(mut error: Error) -> Error {
    error.message = mask("", &error.message);
    error.hint = error.hint.map(|hint| mask("", &hint));
    error
}
