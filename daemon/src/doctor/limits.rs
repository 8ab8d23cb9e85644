//! Whether the daemon can give servers the caller's priority and resource limits.

use super::Verdict;
use crate::error::Kind;
use crate::session::Session;

pub fn check(session: &Session) -> Vec<Verdict> {
    let warning = |difference: String| {
        let message = format!(
            "servers inherit a restriction of the command that started the daemon: {difference}"
        );
        let hint = "run `clarvis daemon restart` in this shell";
        Verdict::Warning(Kind::LimitExceeded.error(message).hint(hint))
    };
    session.caller().limits.out_of_reach().into_iter().map(warning).collect()
}
