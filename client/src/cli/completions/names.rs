//! The names that only the daemon knows. It answers from the settings and its cache of catalogs,
//! so pressing Tab starts no server.

use std::env;
use std::time::Duration;

use clap::{ArgMatches, FromArgMatches};
use clap_complete::CompletionCandidate;
use clarvis_proto::v1::{ListRequest, ListServersRequest};
use tonic::{Response, Streaming};

use crate::clients::Event;
use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::json::JsonRef;
use crate::{cli, clients, escape, form, words};

/// The shell is frozen meanwhile.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub enum Names {
    Servers,
    Tools,
    ToolArguments,
    Prompts,
    PromptArguments,
    Resources,
}

impl Names {
    /// What an argument of a command takes.
    pub fn of(command: &str, argument: &str) -> Option<Self> {
        Some(match (command, argument) {
            (_, "server") => Self::Servers,
            ("call", "tool") => Self::Tools,
            ("call", "arguments") => Self::ToolArguments,
            ("prompt", "prompt") => Self::Prompts,
            ("prompt", "arguments") => Self::PromptArguments,
            ("read", "uri") => Self::Resources,
            _ => return None,
        })
    }

    /// Any failure gives none: a message would land in the middle of the command line.
    pub fn candidates(self) -> Vec<CompletionCandidate> {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
            return Vec::new();
        };
        let found =
            runtime.block_on(async { tokio::time::timeout(LOOKUP_TIMEOUT, self.fetch()).await });
        let found = found.into_iter().flatten().flatten().filter(|(name, _)| is_plain_word(name));
        let candidate = |(name, about): (String, String)| {
            let about = escape::line(words::summary(&about)).into_owned();
            CompletionCandidate::new(name).help((!about.is_empty()).then(|| about.into()))
        };
        found.map(candidate).collect()
    }

    /// Each name with its description.
    async fn fetch(self) -> Result<Vec<(String, String)>> {
        let typed = typed_so_far();
        let value = |id| typed.try_get_one::<String>(id).ok().flatten().map(String::as_str);
        // Naming a session would create it.
        let context = Context::from_arg_matches(&typed).unwrap_or_default();
        let session = Context { session: None, ..context }.one_shot()?;
        let cached =
            ListRequest { session: session.clone(), cached_only: true, ..Default::default() };
        let mut mcp = clients::mcp(&connect().await?);
        Ok(match self {
            Self::Servers => {
                let request = ListServersRequest { session, check: false };
                let servers = result(mcp.list_servers(request).await?).await?.servers.into_iter();
                servers.map(|one| (one.name.clone(), words::scope(one.scope()).into())).collect()
            }
            Self::Tools => {
                let tools = result(mcp.list_tools(cached).await?).await?.tools.into_iter();
                tools.map(|tool| (tool.id, tool.description)).collect()
            }
            Self::ToolArguments => {
                let tools = result(mcp.list_tools(cached).await?).await?.tools;
                let tool = tools.iter().find(|tool| Some(&*tool.id) == value("tool"));
                let properties = tool.and_then(|tool| {
                    JsonRef::parse(&tool.json).ok()?.get("inputSchema")?.get("properties")
                });
                let properties = properties.into_iter().flat_map(JsonRef::members);
                properties
                    .map(|(name, schema)| {
                        (format!("{name}="), schema.text_of("description").into())
                    })
                    .collect()
            }
            Self::Prompts => {
                let prompts = result(mcp.list_prompts(cached).await?).await?.prompts.into_iter();
                prompts.map(|prompt| (prompt.id, prompt.description)).collect()
            }
            Self::PromptArguments => {
                let prompts = result(mcp.list_prompts(cached).await?).await?.prompts;
                let prompt = prompts.iter().find(|prompt| Some(&*prompt.id) == value("prompt"));
                let fields =
                    prompt.into_iter().flat_map(|prompt| form::prompt_fields(&prompt.json));
                fields.map(|field| (format!("{}=", field.name), field.description)).collect()
            }
            Self::Resources => {
                let mut resources = result(mcp.list_resources(cached).await?).await?.resources;
                resources.retain(|one| !one.template && Some(&*one.server) == value("server"));
                resources.into_iter().map(|one| (one.uri, one.description)).collect()
            }
        })
    }
}

/// The arguments of the innermost command. The shell's words follow `--`.
fn typed_so_far() -> ArgMatches {
    let words = env::args_os().skip_while(|word| word != "--").skip(1);
    let tree = cli::command().ignore_errors(true);
    let mut typed = tree.try_get_matches_from(words).unwrap_or_default();
    while let Some((_, inner)) = typed.remove_subcommand() {
        typed = inner;
    }
    typed
}

async fn result<E: Event>(events: Response<Streaming<E>>) -> Result<E::Result> {
    clients::result(events, async |_| {}).await
}

/// Servers and project files choose these names, and bash puts one on the line without quoting it.
fn is_plain_word(name: &str) -> bool {
    !name.starts_with(['-', '='])
        && name.chars().all(|c| c.is_alphanumeric() || "_-./:@+=%".contains(c))
}
