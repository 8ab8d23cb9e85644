//! Whether the daemon answers, and is the one that belongs with this client.

use std::env::consts::{ARCH, OS};
use std::path::Path;

use clarvis_proto::endpoint::Places;
use clarvis_proto::v1::daemon_client::DaemonClient;
use clarvis_proto::v1::{DaemonState, DaemonStatus, DaemonStatusRequest};

use super::report::Report;
use crate::connect::{Link, daemon_program};
use crate::failure::{Failure, Result};
use crate::words;

const TOPIC: &str = "daemon";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the link if the daemon answers on it.
pub async fn check(link: Result<Link>, places: &Places, report: &mut Report) -> Option<Link> {
    report.fine(TOPIC, format!("clarvis {VERSION} on {OS} {ARCH}"));
    let answered = async {
        let link = link?;
        let status = DaemonClient::new(link.clone()).status(DaemonStatusRequest {}).await?;
        Result::<_>::Ok((link, status.into_inner()))
    };
    match answered.await {
        Ok((link, status)) => {
            describe(&status, places, report);
            Some(link)
        }
        Err(failure) => {
            report.error(TOPIC, failure);
            None
        }
    }
}

fn describe(status: &DaemonStatus, places: &Places, report: &mut Report) {
    let DaemonStatus { version, pid, executable, socket, home, .. } = status;
    let uptime = words::duration(status.uptime_seconds);
    let manager = match status.manager.as_str() {
        "" => String::new(),
        manager => format!(", under {manager}"),
    };
    report.fine(TOPIC, format!("{executable} {version} (pid {pid}, up {uptime}{manager})"));
    report.fine(TOPIC, format!("it answers at {socket}"));

    if version != VERSION {
        let fix = match status.state() {
            DaemonState::Retiring => {
                "it is replaced when it is next idle, or now by `clarvis daemon restart`"
            }
            _ => "install one version of both programs, then run `clarvis daemon restart`",
        };
        let message = format!("the daemon is version {version}, and this client is {VERSION}");
        report.warning(TOPIC, Failure::usage(message).hint(fix));
    }
    if Path::new(home) != places.root() {
        let message = format!("it reads the settings in {home}, not {}", places.root().display());
        let fix = "unset CLARVIS_SOCKET, unless you mean to use that daemon";
        report.warning(TOPIC, Failure::usage(message).hint(fix));
    }
    if let Err(failure) = daemon_program()
        && status.manager.is_empty()
    {
        report.warning(TOPIC, failure);
    }
}
