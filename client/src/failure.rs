//! Why a command ends without success, and with which exit code.

use std::fmt;

use clarvis_proto::problem;
use clarvis_proto::v1::{Problem, ProblemKind};
use tonic::{Code, Status};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A [`Problem`] to show. Its text is escaped when it is shown, so it may quote anything.
#[derive(Clone, Debug)]
pub struct Failure {
    problem: Box<Problem>,
    /// Set when there is nothing more to say.
    silent_code: Option<u8>,
}

impl Failure {
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Problem { kind: kind.into(), message: message.into(), ..Problem::default() }.into()
    }

    /// Wrong usage: exit code 2.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::InvalidArgument, message)
    }

    /// Ends the command with `code` and prints nothing.
    pub fn silent(code: u8) -> Self {
        Self { problem: Box::default(), silent_code: Some(code) }
    }

    /// The daemon ended a stream before its result.
    pub fn cut_off() -> Self {
        Self::new(
            ProblemKind::OutcomeUnknown,
            "the connection to the daemon was lost, so the outcome is unknown",
        )
        .hint("see `clarvis daemon logs`; the next command starts the daemon again")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.problem.hint = hint.into();
        self
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    pub fn kind(&self) -> ProblemKind {
        self.problem.kind()
    }

    pub fn is_silent(&self) -> bool {
        self.silent_code.is_some()
    }

    pub fn exit_code(&self) -> u8 {
        self.silent_code.unwrap_or_else(|| self.kind().exit_code())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem.message)
    }
}

impl std::error::Error for Failure {}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem: Box::new(problem), silent_code: None }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        if let Some(problem) = problem::attached(&status) {
            return problem.into();
        }
        match status.code() {
            Code::Unimplemented => Self::new(
                ProblemKind::Unreachable,
                "the running daemon is too old for this request",
            )
            .hint("run `clarvis daemon restart`"),
            Code::OutOfRange | Code::ResourceExhausted => {
                Self::new(ProblemKind::LimitExceeded, status.message())
            }
            _ => Self::cut_off(),
        }
    }
}

/// Errors from `fs_err` name their path, so they need no more context.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(ProblemKind::Failed, error.to_string())
    }
}
