//! `clarvis mcp add`, `add-json`, `remove`, `enable` and `disable`.

mod add;

use std::collections::HashMap;
use std::io::{self, IsTerminal, Read};

use clap::ValueEnum;
use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::settings_client::SettingsClient;
use clarvis_proto::v1::{
    self, AddServerRequest, RemoveServerRequest, SetServerEnabledRequest, SettingsEdit,
};
use serde_json::json;

pub use self::add::EntryArgs;
use crate::connect::connect;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, paint};
use crate::{escape, words};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add a server
    Add(Box<add::Args>),
    /// Add a server from its entry in JSON
    AddJson {
        /// Where to save it
        #[arg(short, long, default_value = "local")]
        scope: Scope,
        /// Replace a different entry of the same name
        #[arg(short, long)]
        force: bool,
        /// A name for the server
        name: String,
        /// The entry, or - to read it from stdin
        #[arg(value_name = "JSON")]
        entry: String,
    },
    /// Remove a server's entry
    Remove {
        #[command(flatten)]
        server: Existing,
        /// Remove it even though another host's adopted entry depends on it
        #[arg(short, long)]
        force: bool,
    },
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
        Command::Add(args) => match args.new_server(context).await? {
            Some(server) => server.save(context).await,
            None => Ok(()),
        },
        Command::AddJson { scope, force, name, entry } => {
            let entry = if entry == "-" { read_stdin()? } else { entry.into() };
            NewServer { scope, force, name, entry, secrets: HashMap::new() }.save(context).await
        }
        Command::Remove { server: Existing { scope, name }, force } => {
            let request = RemoveServerRequest {
                session: context.one_shot()?,
                scope: Scope::wire(scope),
                name: name.clone(),
                force,
            };
            let edit = SettingsClient::new(connect().await?).remove_server(request).await?;
            report(context, &name, "removed", edit.into_inner())
        }
        Command::Enable(server) => switch(context, server, State::Enabled).await,
        Command::Disable(server) => switch(context, server, State::Disabled).await,
    }
}

/// All of stdin, or else more than the daemon accepts, so that the daemon words the refusal.
pub fn read_stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_GRPC_MESSAGE as u64 / 2).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Asks for a secret without echo or, without a terminal, reads it from stdin.
pub fn read_secret(prompt: &str) -> Result<String> {
    if io::stdin().is_terminal() {
        let prompt = dialoguer::Password::new().with_prompt(escape::line(prompt));
        return Ok(prompt.interact().map_err(io::Error::from)?.trim_end().to_owned());
    }
    let text = String::from_utf8(read_stdin()?).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Failure::usage("the secret is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}

pub struct NewServer {
    pub scope: Scope,
    pub force: bool,
    pub name: String,
    pub entry: Vec<u8>,
    /// The values of the secrets that the entry refers to, by name.
    pub secrets: HashMap<String, String>,
}

impl NewServer {
    async fn save(self, context: &Context) -> Result<()> {
        let mut stored: Vec<String> = self.secrets.keys().cloned().collect();
        stored.sort();
        let request = AddServerRequest {
            session: context.one_shot()?,
            scope: Scope::wire(Some(self.scope)),
            name: self.name.clone(),
            entry_json: self.entry.into(),
            force: self.force,
            secrets: self.secrets,
        };
        let mut edit =
            SettingsClient::new(connect().await?).add_server(request).await?.into_inner();
        edit.notes.splice(..0, stored.iter().map(|name| format!("Stored secret {name}.")));
        report(context, &self.name, "added", edit)
    }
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
    edit.notes.iter().for_each(|note| output::note(escape::line(note)));
    edit.warnings.iter().for_each(output::warning);
    Ok(())
}
