//! Holds a command to `--timeout` where the daemon does not, as when the daemon itself is paused.

use std::time::Duration;

use clarvis_proto::v1::ProblemKind;
use tokio::time::{Instant, timeout_at};

use crate::failure::{Failure, Result};

/// How long after `--timeout` the daemon may take to report it, which it does with more detail.
const GRACE: Duration = Duration::from_secs(1);

/// What a command is waiting for.
pub enum Step {
    Connecting,
    Listing,
    Calling,
}

pub struct Deadline {
    began: Instant,
    seconds: Option<f64>,
}

impl Deadline {
    pub fn after(seconds: Option<f64>) -> Self {
        Self { began: Instant::now(), seconds }
    }

    pub async fn bound<T>(&self, step: Step, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(seconds) = self.seconds else { return work.await };
        let end = self.began + Duration::from_secs_f64(seconds) + GRACE;
        timeout_at(end, work).await.unwrap_or_else(|_| {
            let hint = match step {
                Step::Connecting => {
                    "the daemon did not answer, so nothing was sent; run `clarvis doctor`"
                }
                Step::Listing => "check that it is an MCP server, or give it a longer `--timeout`",
                Step::Calling => {
                    "the call may have taken effect; `clarvis doctor` looks for what is stuck"
                }
            };
            let message = format!("timed out after {seconds} s");
            Err(Failure::new(ProblemKind::TimedOut, message).hint(hint))
        })
    }
}
