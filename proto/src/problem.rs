//! How a [`Problem`] travels in a gRPC status.

use prost::Message;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::v1::{Problem, ProblemKind};

/// The trailer that holds the encoded [`Problem`].
pub const TRAILER: &str = "clarvis-problem-bin";

// Stock gRPC clients reject trailers above 8 KiB. The status message is percent-encoded, which can
// triple it, and the trailer is base64.
const MAX_STATUS_MESSAGE: usize = 512;
const MAX_MESSAGE: usize = 2560;
const MAX_HINT: usize = 1024;

impl ProblemKind {
    fn status_code(self) -> Code {
        match self {
            Self::Unspecified | Self::Failed => Code::Unknown,
            Self::InvalidArgument => Code::InvalidArgument,
            Self::NotFound => Code::NotFound,
            Self::InvalidSettings | Self::NeedsTrust => Code::FailedPrecondition,
            Self::Unreachable => Code::Unavailable,
            Self::TimedOut => Code::DeadlineExceeded,
            Self::OutcomeUnknown => Code::Aborted,
            Self::LimitExceeded => Code::ResourceExhausted,
            Self::NeedsLogin => Code::Unauthenticated,
            Self::Denied => Code::PermissionDenied,
        }
    }

    /// The exit code of a command that ends with this kind of problem.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Unspecified | Self::Failed => 1,
            Self::InvalidArgument | Self::NotFound | Self::InvalidSettings => 2,
            Self::Unreachable | Self::TimedOut | Self::OutcomeUnknown | Self::LimitExceeded => 3,
            Self::NeedsTrust | Self::NeedsLogin | Self::Denied => 4,
        }
    }
}

fn shorten(text: &mut String, limit: usize) {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push('…');
    }
}

impl From<Problem> for Status {
    fn from(mut problem: Problem) -> Self {
        shorten(&mut problem.message, MAX_MESSAGE);
        shorten(&mut problem.hint, MAX_HINT);
        let mut summary = problem.message.clone();
        shorten(&mut summary, MAX_STATUS_MESSAGE);
        let mut status = Status::new(problem.kind().status_code(), summary);
        let encoded = MetadataValue::from_bytes(&problem.encode_to_vec());
        status.metadata_mut().insert_bin(TRAILER, encoded);
        status
    }
}

/// The problem that the daemon attached to `status`. Without one, the status came from the
/// transport and not from the daemon's handler.
pub fn attached(status: &Status) -> Option<Problem> {
    let encoded = status.metadata().get_bin(TRAILER)?.to_bytes().ok()?;
    Problem::decode(encoded).ok()
}
