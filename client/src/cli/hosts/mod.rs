//! `clarvis mcp import`, `adopt`, `snippet` and `sync`.

pub(super) mod login;
pub(super) mod report;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use clap::{ValueEnum, ValueHint};
use clarvis_proto::endpoint::canonicalize;
use clarvis_proto::v1::hosts_client::HostsClient;
use clarvis_proto::v1::{
    self, AdoptRequest, HostFile, ImportRequest, SnippetRequest, SyncHostsRequest, UndoAdoptRequest,
};
use serde_json::json;

use self::report::{Move, Tense};
use crate::connect::{Link, connect};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::{clients, output, words};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Copy another host's servers into Clarvis
    Import {
        /// A host that `clarvis mcp adopt --help` lists, or any host's JSON, TOML or YAML file
        #[arg(value_name = "HOST|FILE", value_hint = ValueHint::FilePath)]
        source: PathBuf,
        /// Where to save them [default: user, or local for one of this workspace's own files]
        #[arg(short, long)]
        scope: Option<Scope>,
        /// Show what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Import a host's servers, and make the host reach them through Clarvis
    Adopt(AdoptArgs),
    /// Print the entry that gives a host all of your servers
    Snippet {
        /// The host whose format to use
        host: Host,
        /// Offer a search tool and a call tool instead of every tool
        #[arg(long)]
        search: bool,
    },
    /// Update the hosts that `clarvis setup` enrolled; with --profile, give them that profile
    Sync {
        /// Only this host; may be repeated
        #[arg(long = "host", value_name = "HOST", value_delimiter = ',')]
        hosts: Vec<Host>,
        /// Stop using a profile in these hosts
        #[arg(long)]
        no_profile: bool,
        /// Show what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub struct AdoptArgs {
    /// The host whose personal servers to adopt
    host: Host,
    /// Let one process of each matching server serve every host; may be repeated
    #[arg(long, value_name = "GLOB", conflicts_with = "undo")]
    shared: Vec<String>,
    /// Switch the host without first starting each server to see that it answers
    #[arg(long, conflicts_with = "undo")]
    no_verify: bool,
    /// Give the host its own entries back
    #[arg(long)]
    undo: bool,
    /// The host's file, when it is not in the usual place
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// A value of the API's `Host`. `HOST_CLAUDE_DESKTOP` is `claude-desktop` on the command line.
#[derive(Clone)]
pub struct Host {
    pub number: i32,
    name: &'static str,
}

impl ValueEnum for Host {
    fn value_variants<'a>() -> &'a [Self] {
        static HOSTS: LazyLock<Vec<Host>> = LazyLock::new(|| {
            let known = (1..).map_while(|number| v1::Host::try_from(number).ok());
            known.map(|host| Host { number: host.into(), name: host_name(host).leak() }).collect()
        });
        &HOSTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

fn host_name(host: v1::Host) -> String {
    host.as_str_name().trim_start_matches("HOST_").to_ascii_lowercase().replace('_', "-")
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Scope {
    /// For you, in this workspace
    Local,
    /// For you, in every workspace
    User,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let session = context.one_shot()?;
    match command {
        Command::Import { source, scope, dry_run } => {
            let scope = match scope {
                None => v1::Scope::Unspecified,
                Some(Scope::Local) => v1::Scope::Local,
                Some(Scope::User) => v1::Scope::User,
            };
            let file = Some(host_or_file(&source)?);
            let request = ImportRequest { session, file, dry_run, scope: scope.into() };
            let report = client().await?.import(request).await?.into_inner();
            report::show(context, &report, Move::Import, Tense::of(dry_run))
        }
        Command::Adopt(AdoptArgs { host, shared, no_verify, undo, file, dry_run }) => {
            let path = file.as_deref().map(absolute).transpose()?.unwrap_or_default();
            let file = Some(HostFile { host: host.number, path });
            if undo {
                let request = UndoAdoptRequest { session, file, dry_run };
                let report = client().await?.undo_adopt(request).await?.into_inner();
                return report::show(context, &report, Move::Undo, Tense::of(dry_run));
            }
            let program = program()?;
            let request = AdoptRequest { session, file, dry_run, program, shared, no_verify };
            let adopt =
                async || Ok(vec![client().await?.adopt(request.clone()).await?.into_inner()]);
            let reports = login::with_logins(context, adopt).await?;
            report::show(context, &reports[0], Move::Adopt, Tense::of(dry_run))
        }
        Command::Sync { hosts, no_profile, dry_run } => {
            let request = SyncHostsRequest {
                session,
                hosts: hosts.iter().map(|host| host.number).collect(),
                dry_run,
                program: program()?,
                profile: if no_profile { Some(String::new()) } else { context.profile.clone() },
            };
            let synced = client().await?.sync_hosts(request).await?.into_inner();
            report::show_all(context, &synced.hosts, Move::Sync, Tense::of(dry_run))?;
            synced.warnings.iter().for_each(output::warning);
            report::fail_on_problem(&synced.hosts)
        }
        Command::Snippet { host, search } => {
            let request =
                SnippetRequest { session, host: host.number, program: program()?, search };
            let snippet = client().await?.snippet(request).await?.into_inner();
            if context.json {
                return output::json(&json!({"file": snippet.file, "text": snippet.text}));
            }
            output::note(format!("Merge this into {}:", words::path(&snippet.file)));
            output::paragraph(&snippet.text)
        }
    }
}

pub(super) async fn client() -> Result<HostsClient<Link>> {
    Ok(clients::hosts(&connect().await?))
}

/// A host's name wins over a file of that name, which `./NAME` still reaches.
fn host_or_file(source: &Path) -> Result<HostFile> {
    let word = source.to_string_lossy();
    if let Ok(host) = Host::from_str(&word, true) {
        return Ok(HostFile { host: host.number, path: String::new() });
    }
    if !source.exists() {
        let names: Vec<&str> = Host::value_variants().iter().map(|host| host.name).collect();
        return Err(Failure::usage(format!("`{word}` is neither a host nor a file"))
            .hint(format!("the hosts are {}", names.join(", "))));
    }
    Ok(HostFile { path: absolute(source)?, ..HostFile::default() })
}

fn absolute(path: &Path) -> Result<String> {
    std::path::absolute(path)?
        .into_os_string()
        .into_string()
        .map_err(|_| Failure::usage(format!("the path {} is not valid UTF-8", path.display())))
}

/// This program, by its link on `PATH` if it has one: a package manager's upgrade removes the real
/// path, and keeps the link.
pub(super) fn program() -> Result<String> {
    let own = canonicalize(&env::current_exe()?)?;
    let name = format!("clarvis{}", env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path)
        .map(|directory| directory.join(&name))
        .find(|link| link.is_absolute() && canonicalize(link).is_ok_and(|real| real == own));
    absolute(&on_path.unwrap_or(own))
}
