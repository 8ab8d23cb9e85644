//! `clarvis plugin`.

use std::path::Path;

use clarvis_proto::v1::install_plugin_request::Source;
use clarvis_proto::v1::plugins_client::PluginsClient;
use clarvis_proto::v1::{
    InstallPluginRequest, ListPluginsRequest, Plugin, ProblemKind, RemovePluginRequest,
    SetPluginEnabledRequest,
};
use serde_json::{Value, json};

use super::settings::Scope;
use crate::connect::connect;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, paint};
use crate::table::Table;
use crate::{escape, words};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// List installed plugins and what they contribute (the default)
    List,
    /// Copy a plugin into the Clarvis home, without enabling it
    Install {
        /// A folder, or the URL of a git repository
        #[arg(value_hint = clap::ValueHint::DirPath)]
        source: String,
        /// Install it under this name instead of its own
        #[arg(long)]
        name: Option<String>,
    },
    /// Start using a plugin's servers and agents
    Enable(Switch),
    /// Stop using a plugin's servers and agents
    Disable(Switch),
    /// Disable a plugin and delete it from the Clarvis home
    Remove {
        /// The plugin's name
        name: String,
    },
}

#[derive(clap::Args)]
struct Switch {
    /// The plugin's name
    name: String,
    /// Whose `enabledPlugins` to change
    #[arg(long, short, value_enum)]
    scope: Option<Scope>,
}

impl Switch {
    fn request(self, context: &Context) -> Result<SetPluginEnabledRequest> {
        let scope = Scope::wire(self.scope);
        let (session, name) = (context.one_shot()?, self.name);
        Ok(SetPluginEnabledRequest { session, name, scope, enabled: false })
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut client = PluginsClient::new(connect().await?);
    let session = context.one_shot()?;
    match args.command.unwrap_or(Command::List) {
        Command::List => list(
            context,
            &client.list_plugins(ListPluginsRequest { session }).await?.get_ref().plugins,
        ),
        Command::Install { source, name } => {
            let (source, name) = (Some(read_source(source)?), name.unwrap_or_default());
            let plugin =
                client.install_plugin(InstallPluginRequest { session, source, name }).await?;
            let plugin = plugin.get_ref();
            report(context, "Installed", plugin)?;
            if !context.json {
                let name = escape::line(&plugin.name);
                details(plugin).print()?;
                output::note(match plugin.enabled {
                    true => "It is enabled, since `enabledPlugins` already names it.".to_owned(),
                    false => format!("To use it, run `clarvis plugin enable {name}`."),
                });
            }
            Ok(())
        }
        Command::Enable(switch) => {
            let request = SetPluginEnabledRequest { enabled: true, ..switch.request(context)? };
            let plugin = client.set_plugin_enabled(request).await?.into_inner();
            if !plugin.enabled {
                let message =
                    format!("plugin `{}` waits for this workspace's approval", plugin.name);
                return Err(Failure::new(ProblemKind::NeedsTrust, message)
                    .hint("run `clarvis trust approve`"));
            }
            report(context, "Enabled", &plugin)
        }
        Command::Disable(switch) => {
            let plugin = client.set_plugin_enabled(switch.request(context)?).await?.into_inner();
            if plugin.enabled {
                let message = format!("plugin `{}` is still enabled in another scope", plugin.name);
                return Err(Failure::new(ProblemKind::Failed, message)
                    .hint("disable it there too, for example with --scope project"));
            }
            report(context, "Disabled", &plugin)
        }
        Command::Remove { name } => {
            let plugin = client.remove_plugin(RemovePluginRequest { session, name }).await?;
            report(context, "Removed", plugin.get_ref())
        }
    }
}

/// `host:path` is git's short form of an SSH URL, and a drive letter is not a host.
fn read_source(source: String) -> Result<Source> {
    let path = Path::new(&source);
    let is_bare_repository = path.join("HEAD").is_file() && path.join("objects").is_dir();
    if path.is_dir() {
        let absolute = fs_err::canonicalize(path)?.to_string_lossy().into_owned();
        Ok(if is_bare_repository { Source::GitUrl(absolute) } else { Source::Folder(absolute) })
    } else if source.find(':').is_some_and(|colon| colon > 1) {
        Ok(Source::GitUrl(source))
    } else {
        Err(Failure::usage(format!("`{source}` is neither a folder nor a git URL")))
    }
}

fn describe(plugin: &Plugin) -> Value {
    json!({
        "name": plugin.name,
        "description": plugin.description,
        "scope": words::scope(plugin.scope()),
        "path": plugin.path,
        "enabled": plugin.enabled,
        "servers": plugin.servers,
        "agents": plugin.agents,
        "unsupported": plugin.unsupported,
        "problem": plugin.problem.as_ref().map(|problem| &problem.message),
    })
}

fn report(context: &Context, done: &str, plugin: &Plugin) -> Result<()> {
    if context.json {
        return output::json(&describe(plugin));
    }
    output::note(format!("{done} {}.", paint(BOLD, &plugin.name)));
    Ok(())
}

fn details(plugin: &Plugin) -> Table {
    let mut table = Table::default();
    table.field("  about", words::summary(&plugin.description));
    table.field("  servers", plugin.servers.join(", "));
    table.field("  agents", plugin.agents.join(", "));
    table.field("  not run", plugin.unsupported.join(", "));
    table.field("  path", plugin.path.as_str());
    table
}

fn list(context: &Context, plugins: &[Plugin]) -> Result<()> {
    if context.json {
        return output::json(&Vec::from_iter(plugins.iter().map(describe)));
    }
    if plugins.is_empty() {
        output::note(
            "No plugins are installed. `clarvis plugin install` takes a folder or a git URL.",
        );
    }
    for plugin in plugins {
        let state = match (&plugin.problem, plugin.enabled) {
            (Some(_), _) => "invalid",
            (None, true) => "enabled",
            (None, false) => "disabled",
        };
        let scope = words::scope(plugin.scope());
        output::line(format!("{} ({scope}, {state})", paint(BOLD, &plugin.name)))?;
        details(plugin).print()?;
        plugin.problem.iter().for_each(output::warning);
    }
    Ok(())
}
