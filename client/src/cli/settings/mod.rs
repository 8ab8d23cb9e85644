//! `clarvis mcp add`, `add-json`, `remove`, `enable` and `disable`.

mod add;

use std::io::{self, Read};

use clap::ValueEnum;
use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::settings_client::SettingsClient;
use clarvis_proto::v1::{
    self, AddServerRequest, RemoveServerRequest, SetServerEnabledRequest, SettingsEdit,
};
use serde_json::json;

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, BOLD, paint};
use crate::words;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add a server
    Add(add::Args),
    /// Add a server from its entry in JSON
    AddJson {
        /// Where to save it
        #[arg(short, long, default_value = "local")]
        scope: Scope,
        /// A name for the server
        name: String,
        /// The entry, or - to read it from stdin
        #[arg(value_name = "JSON")]
        entry: String,
    },
    /// Remove a server's entry
    Remove(Existing),
    /// Turn a disabled server on again
    Enable(Existing),
    /// Turn a server off, and keep its entry
    Disable(Existing),
}

#[derive(clap::Args)]
pub struct Existing {
    /// Which entry, when several scopes have the name
    #[arg(short, long)]
    scope: Option<Scope>,
    /// The server's name
    #[arg(id = "server", value_name = "NAME")]
    name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scope {
    /// For you, in this workspace
    Local,
    /// For everyone who uses this workspace: .clarvis/settings.json
    Project,
    /// For you, in every workspace
    User,
}

impl Scope {
    pub fn wire(scope: Option<Self>) -> i32 {
        scope.map_or(v1::Scope::Unspecified, |scope| match scope {
            Self::Local => v1::Scope::Local,
            Self::Project => v1::Scope::Project,
            Self::User => v1::Scope::User,
        }) as i32
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Enabled,
    Disabled,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Add(args) => {
            add(context, args.scope, &args.name, args.entry()?.to_string().into()).await
        }
        Command::AddJson { scope, name, entry } if entry == "-" => {
            let mut entry = Vec::new();
            io::stdin().take(MAX_GRPC_MESSAGE as u64 / 2).read_to_end(&mut entry)?;
            add(context, scope, &name, entry).await
        }
        Command::AddJson { scope, name, entry } => add(context, scope, &name, entry.into()).await,
        Command::Remove(Existing { scope, name }) => {
            let request = RemoveServerRequest {
                session: context.one_shot()?,
                scope: Scope::wire(scope),
                name: name.clone(),
            };
            let edit = SettingsClient::new(connect().await?).remove_server(request).await?;
            report(context, &name, "removed", edit.into_inner())
        }
        Command::Enable(server) => switch(context, server, State::Enabled).await,
        Command::Disable(server) => switch(context, server, State::Disabled).await,
    }
}

async fn add(context: &Context, scope: Scope, name: &str, entry: Vec<u8>) -> Result<()> {
    let request = AddServerRequest {
        session: context.one_shot()?,
        scope: Scope::wire(Some(scope)),
        name: name.to_owned(),
        entry_json: entry.into(),
    };
    let edit = SettingsClient::new(connect().await?).add_server(request).await?;
    report(context, name, "added", edit.into_inner())
}

async fn switch(context: &Context, Existing { scope, name }: Existing, state: State) -> Result<()> {
    let request = SetServerEnabledRequest {
        session: context.one_shot()?,
        scope: Scope::wire(scope),
        name: name.clone(),
        enabled: state == State::Enabled,
    };
    let edit = SettingsClient::new(connect().await?).set_server_enabled(request).await?;
    let outcome = if state == State::Enabled { "enabled" } else { "disabled" };
    report(context, &name, outcome, edit.into_inner())
}

fn report(context: &Context, name: &str, outcome: &str, edit: SettingsEdit) -> Result<()> {
    let scope = words::scope(edit.scope());
    let name_shown = paint(BOLD, name);
    if context.json {
        output::json(
            &json!({"name": name, "scope": scope, "file": edit.file, "changed": edit.changed}),
        )?;
    } else if edit.changed {
        output::line(format!(
            "Server {name_shown} {outcome} ({scope} scope, {}).",
            words::path(&edit.file)
        ))?;
    } else {
        output::line(format!("Server {name_shown} was {outcome} already."))?;
    }
    edit.warnings.iter().for_each(output::warning);
    Ok(())
}
