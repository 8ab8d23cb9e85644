//! `clarvis doctor`. The daemon checks what needs the settings. What can keep the daemon itself
//! from starting is checked here.

mod daemon;
#[cfg(unix)]
mod permissions;
mod report;

use clarvis_proto::endpoint::Places;
use clarvis_proto::v1::{DiagnoseRequest, Finding, ProblemKind};

use self::report::Report;
use crate::clients;
use crate::connect::{Link, connect};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::follow::ActivityDisplay;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &Context, _args: Args) -> Result<()> {
    let places = Places::from_env()?;
    let mut report = Report::new(places.user_home());
    let link = daemon::check(connect().await, &places, &mut report).await;
    #[cfg(unix)]
    permissions::check(&places, &mut report);
    match link {
        Some(link) => match diagnose(context, &link).await {
            Ok(findings) => report.extend(findings),
            Err(failure) => report.error("settings", failure),
        },
        None => report.warning(
            "settings",
            Failure::new(ProblemKind::Unreachable, "nothing else was checked without the daemon")
                .hint("mend the errors above, and run `clarvis doctor` again"),
        ),
    }
    if context.json { report.print_json() } else { report.print() }?;
    if report.has_errors() { Err(Failure::silent(1)) } else { Ok(()) }
}

async fn diagnose(context: &Context, link: &Link) -> Result<Vec<Finding>> {
    let mut client = clients::doctor(link);
    let request = client.diagnose(DiagnoseRequest { session: context.one_shot()? });
    Ok(ActivityDisplay::new(link, "Checking").during(request).await?.into_inner().findings)
}
