//! `clarvis setup`.

use clap::Subcommand;
use clarvis_proto::v1::{MoveReport, SetupRequest, UndoSetupRequest};

use super::hosts::report::{self, Move, Tense};
use super::hosts::{Host, client, login, program};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::{ask, escape, output};

/// The exit code when the person says no.
const DECLINED: u8 = 4;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Put Clarvis behind the hosts on this machine, and keep their servers in step
    Setup(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Only this host, even if it was not found; may be repeated
    #[arg(long = "host", value_name = "HOST", value_delimiter = ',')]
    hosts: Vec<Host>,
    /// Carry out the plan without asking
    #[arg(short, long)]
    yes: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Give the hosts their own entries back, and stop updating them
    #[arg(long)]
    undo: bool,
    /// Also route this project's servers through Clarvis, without editing its files
    #[arg(long, conflicts_with = "undo")]
    project: bool,
    /// Let one process of each matching server serve every host; may be repeated
    #[arg(long, value_name = "GLOB", conflicts_with = "undo")]
    shared: Vec<String>,
    /// Switch the hosts without first starting each server to see that it answers
    #[arg(long, conflicts_with = "undo")]
    no_verify: bool,
}

pub async fn run(context: &Context, Command::Setup(args): Command) -> Result<()> {
    let Args { hosts, yes, dry_run, undo, project, shared, no_verify } = args;
    let (session, hosts) = (context.one_shot()?, hosts.iter().map(|host| host.number).collect());
    if undo {
        let request = UndoSetupRequest { session, hosts, dry_run };
        let reports = client().await?.undo_setup(request).await?.into_inner().hosts;
        report::show_all(context, &reports, Move::Undo, Tense::of(dry_run))?;
        return report::fail_on_problem(&reports);
    }
    if context.profile.is_some() {
        return Err(Failure::usage("`setup` takes no profile")
            .hint("afterwards, run `clarvis mcp sync --host HOST --profile NAME`"));
    }
    let mut request =
        SetupRequest { session, hosts, dry_run, program: program()?, shared, no_verify, project };
    let is_asked = !yes && !dry_run;
    if is_asked {
        confirm(context, &mut request).await?;
    }
    if !(no_verify || dry_run || context.json) {
        output::note("Starting each server to see that it answers.");
    }
    let reports = login::with_logins(context, async || setup(request.clone()).await).await?;
    report::show_all(context, &reports, Move::Setup, Tense::of(dry_run))?;
    if !context.json {
        if let Some(offer) = project_offer(&reports).filter(|_| !is_asked) {
            output::note(format!("{offer} `clarvis setup --project` routes them through Clarvis."));
        }
        if !dry_run && reports.iter().any(|report| report.problem.is_none()) {
            output::note(
                "From now on, `clarvis mcp add --scope user` reaches these hosts too. To go back, \
                 run `clarvis setup --undo`.",
            );
        }
    }
    report::fail_on_problem(&reports)
}

async fn setup(request: SetupRequest) -> Result<Vec<MoveReport>> {
    Ok(client().await?.setup(request).await?.into_inner().hosts)
}

/// Shows the plan, and narrows `request` to the hosts that the person has seen.
async fn confirm(context: &Context, request: &mut SetupRequest) -> Result<()> {
    let plan = setup(SetupRequest { dry_run: true, ..request.clone() }).await?;
    if plan.is_empty() {
        return Ok(());
    }
    if !context.json {
        report::show_plan(&plan, Tense::Would)?;
    }
    if context.json || !ask::possible() {
        return Err(Failure::usage("nothing was changed: there is nobody to confirm the plan")
            .hint("pass `--yes` to carry it out, or `--dry-run` to only see it"));
    }
    if !ask::confirm("Set up these hosts?").await {
        output::note("Nothing was changed.");
        return Err(Failure::silent(DECLINED));
    }
    if let Some(offer) = project_offer(&plan) {
        output::note(offer);
        request.project = ask::confirm("Route them through Clarvis too, for you alone?").await;
    }
    request.hosts = plan.iter().map(|report| report.host).collect();
    Ok(())
}

fn project_offer(reports: &[MoveReport]) -> Option<String> {
    let report = reports.iter().find(|report| !report.project_servers.is_empty())?;
    let names = escape::line(&report.project_servers.join(", ")).into_owned();
    Some(format!("{} starts this project's servers itself: {names}.", report.title))
}
