//! `clarvis mcp import`, `adopt` and `snippet`.

mod report;

use std::env;
use std::path::{Path, PathBuf};

use clap::{ValueEnum, ValueHint};
use clarvis_proto::endpoint::canonicalize;
use clarvis_proto::v1::hosts_client::HostsClient;
use clarvis_proto::v1::{
    self, AdoptRequest, HostFile, ImportRequest, SnippetRequest, UndoAdoptRequest,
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
        /// claude, claude-desktop, cursor, vscode, codex, or a JSON or TOML file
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
}

#[derive(clap::Args)]
pub struct AdoptArgs {
    /// The host whose personal servers to adopt
    host: Host,
    /// Let one process of this server serve every host; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "undo")]
    shared: Vec<String>,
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Host {
    /// Claude Code
    Claude,
    /// Claude Desktop
    ClaudeDesktop,
    /// Cursor
    Cursor,
    /// Visual Studio Code
    Vscode,
    /// Codex
    Codex,
}

impl Host {
    fn wire(self) -> i32 {
        i32::from(match self {
            Self::Claude => v1::Host::Claude,
            Self::ClaudeDesktop => v1::Host::ClaudeDesktop,
            Self::Cursor => v1::Host::Cursor,
            Self::Vscode => v1::Host::Vscode,
            Self::Codex => v1::Host::Codex,
        })
    }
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
        Command::Adopt(AdoptArgs { host, shared, undo, file, dry_run }) => {
            let path = file.as_deref().map(absolute).transpose()?.unwrap_or_default();
            let file = Some(HostFile { host: host.wire(), path });
            let (kind, report) = if undo {
                let request = UndoAdoptRequest { session, file, dry_run };
                (Move::Undo, client().await?.undo_adopt(request).await?)
            } else {
                let request = AdoptRequest { session, file, dry_run, program: program()?, shared };
                (Move::Adopt, client().await?.adopt(request).await?)
            };
            report::show(context, report.get_ref(), kind, Tense::of(dry_run))
        }
        Command::Snippet { host, search } => {
            let request =
                SnippetRequest { session, host: host.wire(), program: program()?, search };
            let snippet = client().await?.snippet(request).await?.into_inner();
            if context.json {
                return output::json(&json!({"file": snippet.file, "text": snippet.text}));
            }
            output::note(format!("Merge this into {}:", words::path(&snippet.file)));
            output::paragraph(&snippet.text)
        }
    }
}

async fn client() -> Result<HostsClient<Link>> {
    Ok(clients::hosts(&connect().await?))
}

/// A host's name wins over a file of that name, which `./NAME` still reaches.
fn host_or_file(source: &Path) -> Result<HostFile> {
    let word = source.to_string_lossy();
    if let Ok(host) = Host::from_str(&word, true) {
        return Ok(HostFile { host: host.wire(), path: String::new() });
    }
    if !source.exists() {
        return Err(Failure::usage(format!("`{word}` is neither a host nor a file"))
            .hint("the hosts are claude, claude-desktop, cursor, vscode and codex"));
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
fn program() -> Result<String> {
    let own = canonicalize(&env::current_exe()?)?;
    let name = format!("clarvis{}", env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path)
        .map(|directory| directory.join(&name))
        .find(|link| link.is_absolute() && canonicalize(link).is_ok_and(|real| real == own));
    absolute(&on_path.unwrap_or(own))
}
