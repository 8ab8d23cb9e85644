//! `clarvis mcp lock`, `outdated` and `update`.

use clap::Subcommand;
use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::packages_client::PackagesClient;
use clarvis_proto::v1::{
    Activity, ApplyUpdateRequest, PackageList, PackageStatus, PackagesEvent, PackagesRequest,
};
use serde_json::{Value, json};

use super::changes::print_changes;
use crate::clients::Event;
use crate::connect::{Link, connect};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::follow::follow;
use crate::table::Table;
use crate::{ask, escape, output, words};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Freeze the packages of `npx` and `uvx` servers, with hashes, in a lockfile
    Lock {
        /// Only these servers
        #[arg(id = "server", value_name = "NAME")]
        names: Vec<String>,
        /// Take the servers out of the lockfile instead
        #[arg(long)]
        remove: bool,
    },
    /// List the packages that have a newer version
    Outdated {
        /// Only these servers
        #[arg(id = "server", value_name = "NAME")]
        names: Vec<String>,
    },
    /// Show how a package's newest version differs, and switch to it
    Update {
        /// Only these servers
        #[arg(id = "server", value_name = "NAME")]
        names: Vec<String>,
        /// Switch without asking
        #[arg(long, short)]
        yes: bool,
    },
}

impl Event for PackagesEvent {
    type Result = PackageList;

    fn split(self) -> (Option<Activity>, Option<PackageList>) {
        (self.activity, self.result)
    }
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let link = connect().await?;
    let mut client = PackagesClient::new(link.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE);
    let session = context.one_shot()?;
    let request = |servers| PackagesRequest { session, servers };
    let packages = match command {
        Command::Lock { names, remove: false } => {
            let packages = follow(&link, "locking", client.lock(request(names))).await?.packages;
            report_locks(context, &packages, "Locked", "in")?;
            packages
        }
        Command::Lock { names, remove: true } => {
            let packages =
                follow(&link, "unlocking", client.unlock(request(names))).await?.packages;
            report_locks(context, &packages, "Removed", "from")?;
            packages
        }
        Command::Outdated { names } => {
            let listing = client.list_versions(request(names));
            let mut packages = follow(&link, "asking the registries", listing).await?.packages;
            packages.retain(|package| package.problem.is_some() || is_outdated(package));
            report_outdated(context, &packages)?;
            packages
        }
        Command::Update { names, yes } => {
            let planning = client.plan_update(request(names));
            let mut packages = follow(&link, "fetching updates", planning).await?.packages;
            update(context, &link, &mut client, &mut packages, yes).await?;
            packages
        }
    };
    let mut exit_code = None;
    for problem in packages.into_iter().filter_map(|package| package.problem) {
        output::error(&problem);
        exit_code.get_or_insert(problem.kind().exit_code());
    }
    exit_code.map_or(Ok(()), |code| Err(Failure::silent(code)))
}

fn succeeded(packages: &[PackageStatus]) -> impl Iterator<Item = &PackageStatus> {
    packages.iter().filter(|package| package.problem.is_none())
}

/// A package that is not installed yet will get the version that is wanted.
fn is_outdated(package: &PackageStatus) -> bool {
    let current = words::filled(&package.version).unwrap_or(&package.wanted);
    current != package.wanted || current != package.latest
}

fn to_json(package: &PackageStatus) -> Value {
    let changes = package.tool_changes.iter();
    let changes: Vec<_> = changes
        .map(|change| json!({"tool": change.tool, "before": change.before, "after": change.after}))
        .collect();
    json!({
        "server": package.server,
        "package": words::filled(&package.package),
        "version": words::filled(&package.version),
        "wanted": words::filled(&package.wanted),
        "latest": words::filled(&package.latest),
        "lockfile": words::filled(&package.lockfile),
        "tool_changes": changes,
        "error": package.problem.as_ref().map(|problem| &problem.message),
    })
}

fn report_json(packages: &[PackageStatus]) -> Result<()> {
    output::json(&packages.iter().map(to_json).collect::<Vec<_>>())
}

fn report_locks(
    context: &Context,
    packages: &[PackageStatus],
    verb: &str,
    place: &str,
) -> Result<()> {
    if context.json {
        return report_json(packages);
    }
    if packages.is_empty() {
        output::note("There was nothing to do.");
    }
    for PackageStatus { server, package, version, lockfile, .. } in succeeded(packages) {
        let file = words::path(lockfile);
        output::line(escape::line(&format!(
            "{verb} {server} ({package}@{version}) {place} {file}"
        )))?;
    }
    Ok(())
}

fn report_outdated(context: &Context, packages: &[PackageStatus]) -> Result<()> {
    if context.json {
        return report_json(packages);
    }
    if packages.is_empty() {
        output::note("Every package is up to date.");
    }
    if succeeded(packages).next().is_none() {
        return Ok(());
    }
    let mut table = Table::new(&["SERVER", "PACKAGE", "CURRENT", "WANTED", "LATEST", "LOCKED"]);
    for package in succeeded(packages) {
        let current = words::filled(&package.version).unwrap_or("-");
        let locked = if package.lockfile.is_empty() { "no" } else { "yes" };
        table.row([
            &*package.server,
            &package.package,
            current,
            &package.wanted,
            &package.latest,
            locked,
        ]);
    }
    table.print()
}

/// Shows each planned update, and applies those that the person agrees to.
async fn update(
    context: &Context,
    link: &Link,
    client: &mut PackagesClient<Link>,
    packages: &mut [PackageStatus],
    yes: bool,
) -> Result<()> {
    if !context.json && packages.iter().all(|p| p.update_id.is_empty() && p.problem.is_none()) {
        output::note("Every package has the newest version that its entry allows.");
    }
    let mut is_unconfirmed = false;
    for package in packages.iter_mut().filter(|package| !package.update_id.is_empty()) {
        let server = escape::line(&package.server).into_owned();
        if !context.json {
            show_update(package)?;
        }
        let can_ask = ask::possible() && !context.json;
        is_unconfirmed |= !yes && !can_ask;
        if !(yes || can_ask && ask::confirm(&format!("Update {server}?")).await) {
            continue;
        }
        let request = ApplyUpdateRequest {
            session: context.one_shot()?,
            server: package.server.clone(),
            update_id: package.update_id.clone(),
        };
        if let Err(failure) = follow(link, "switching", client.apply_update(request)).await {
            package.problem = Some(failure.problem().clone());
            continue;
        }
        package.version.clone_from(&package.wanted);
        if !context.json {
            let when = if package.lockfile.is_empty() { ", from its next start" } else { "" };
            output::line(format!("Updated {server} to {}{when}.", escape::line(&package.wanted)))?;
        }
    }
    if context.json {
        report_json(packages)?;
    } else {
        packages.iter().filter(|package| package.update_id.is_empty()).for_each(note_held_back);
    }
    match is_unconfirmed {
        true => Err(Failure::usage("nothing was updated, since there is no terminal to ask on")
            .hint("add --yes to switch")),
        false => Ok(()),
    }
}

fn note_held_back(status: &PackageStatus) {
    let PackageStatus { server, package, wanted, latest, .. } = status;
    if !latest.is_empty() && latest != wanted {
        output::note(escape::line(&format!(
            "{server}: the latest {package} is {latest}, and its entry holds it at {wanted}. To \
             move it, change the version in the entry, and update again."
        )));
    }
}

fn show_update(update: &PackageStatus) -> Result<()> {
    let PackageStatus { server, package, version, wanted, .. } = update;
    output::line(escape::line(&match version.as_str() {
        "" => format!("{server}: {package} {wanted}"),
        _ if version == wanted => format!("{server}: {package} {version}, with newer dependencies"),
        _ => format!("{server}: {package} {version} -> {wanted}"),
    }))?;
    if !update.data_left_behind.is_empty() {
        output::line(escape::line(&format!(
            "It starts without the data in {}, which belongs to the entry's earlier version. To \
             keep that, copy it to a place of its own and point the entry at it.",
            update.data_left_behind
        )))?;
    }
    match update.tool_changes.is_empty() {
        true => output::line("Its tools are the same."),
        false => print_changes(&update.tool_changes),
    }
}
