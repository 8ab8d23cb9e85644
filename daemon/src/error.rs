//! The one error type: what failed, where the setting is, and how to fix it.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::json::Json;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides the gRPC status and a command's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Failed,
    InvalidArgument,
    NotFound,
    InvalidSettings,
    /// The request never reached the server.
    Unreachable,
    TimedOut,
    /// The request was cut off after it was sent.
    OutcomeUnknown,
    LimitExceeded,
    NeedsTrust,
    NeedsLogin,
    Denied,
}

impl Kind {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            kind: self,
            message: message.into(),
            location: None,
            hint: None,
            server: None,
            cause: None,
            prefix_length: 0,
        }
    }
}

/// A place in a file. Line and column count from 1, and are 0 when unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub file: PathBuf,
    pub line: u32,
    pub column: u32,
}

impl Location {
    /// A file as a whole.
    pub fn whole(file: &Path) -> Self {
        Self { file: file.to_owned(), line: 0, column: 0 }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        match self.line {
            0 => Ok(()),
            line => write!(f, ":{line}:{}", self.column),
        }
    }
}

/// What lies behind an error, for the layers that act on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A JSON-RPC `error` object.
    Rpc(Json),
    /// An HTTP status from 400 to 499 whose body held no JSON-RPC error.
    Rejected(u16),
    /// A 401, or a 403 that asks for more scope, with its `WWW-Authenticate` value.
    Challenge(String),
    /// The server has forgotten the protocol session, and did not run the request.
    SessionExpired,
    /// An edit or a restart ended the start that the request waited for, so it was not sent.
    StartReplaced,
    /// Clarvis refused, in words that quote a hook or a person. This says why without the quote.
    Refusal(String),
}

/// An error or a warning. Its text never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub location: Option<Box<Location>>,
    pub hint: Option<String>,
    pub server: Option<String>,
    pub cause: Option<Box<Cause>>,
    /// How much of the message only says which server it is about. See [`Error::of_server`].
    pub prefix_length: u16,
}

impl Error {
    pub fn at(mut self, location: Location) -> Self {
        self.location = Some(Box::new(location));
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn about(mut self, server: impl Into<String>) -> Self {
        self.server = Some(server.into());
        self
    }

    pub fn caused_by(mut self, cause: Cause) -> Self {
        self.cause = Some(Box::new(cause));
        self
    }

    /// Hints at the name in `known` that `unknown` may be a slip for. Without one, the hint stays.
    pub fn suggest<'a>(self, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(unknown, known) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// Puts `context: ` in front of the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        let before = self.message.len();
        self.message = format!("{context}: {}", self.message);
        if self.prefix_length > 0 {
            self.prefix_length =
                self.prefix_length.saturating_add((self.message.len() - before) as u16);
        }
        self
    }

    /// Puts words such as "server `git` is unavailable: " in front of the message.
    pub fn of_server(self, server: &str, what: &str) -> Self {
        let reason_length = self.without_server().len();
        let mut error = self.context(format_args!("server `{server}` {what}")).about(server);
        error.prefix_length = (error.message.len() - reason_length).try_into().unwrap_or_default();
        error
    }

    /// The message without what [`Error::of_server`] added, for a row that names the server anyway.
    pub fn without_server(&self) -> &str {
        self.message.get(self.prefix_length.into()..).unwrap_or(&self.message)
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_deref()
    }

    pub fn is_replaced_start(&self) -> bool {
        self.cause() == Some(&Cause::StartReplaced)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(location) = &self.location {
            write!(f, "\n  --> {location}")?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Errors from `fs_err` name their path, so they need no more context.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Kind::Failed.error(error.to_string())
    }
}

/// A name as one word of a command in a hint.
pub fn shell_word(name: &str) -> Cow<'_, str> {
    shlex::try_quote(name).unwrap_or("NAME".into())
}

/// The name in `known` that `unknown` is most likely a slip for.
pub fn closest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let unknown = unknown.to_lowercase();
    let allowed = (unknown.len() / 3).max(1);
    known
        .into_iter()
        .filter(|name| name.len().abs_diff(unknown.len()) <= allowed)
        .map(|name| (strsim::osa_distance(&unknown, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, name)| name)
}
