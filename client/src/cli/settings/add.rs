//! The entry that the flags of `clarvis mcp add` describe. The daemon checks it.

use std::collections::HashMap;
use std::path::{self, Path};

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::{NewServer, Scope, read_secret};
use crate::cli::registry;
use crate::cli::registry::add::Confirmed;
use crate::context::Context;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clarvis mcp add docs https://example.com/mcp -H 'Authorization: Bearer ${DOCS_TOKEN}'
  clarvis mcp add --shared files -- npx -y @modelcontextprotocol/server-filesystem .
  clarvis mcp add --scope user --from io.github.OWNER/SERVER")]
pub struct Args {
    /// Where to save it
    #[arg(short, long, default_value = "local")]
    scope: Scope,
    /// Let sessions share one process
    #[arg(long)]
    shared: bool,
    /// Replace a different entry of the same name
    #[arg(short, long)]
    force: bool,
    /// Ask for the OAuth client's secret, or read it from stdin, and store it as a secret
    #[arg(long, requires = "client_id")]
    client_secret: bool,
    /// A name for the server
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    #[command(flatten)]
    entry: EntryArgs,
    #[command(flatten)]
    published: registry::add::Args,
}

// The flags that describe an entry.
#[derive(clap::Args)]
pub struct EntryArgs {
    /// How to reach it; by default, what the URL or the command implies
    #[arg(short, long)]
    transport: Option<Transport>,
    /// Set a variable for the command; NAME alone passes on the caller's value
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Send a header with each request
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The OAuth client that is registered for you at the server
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The local port of that client's redirect
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    /// The address of a remote server
    #[arg(value_name = "URL")]
    url: Vec<String>,
    /// The command of a local server, with its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Transport {
    Stdio,
    #[value(alias = "streamable-http")]
    Http,
    Sse,
    Ws,
}

impl Args {
    /// `None` after a dry run.
    pub async fn new_server(self, context: &Context) -> Result<Option<NewServer>> {
        let Self { scope, force, shared, .. } = self;
        let described = match &self.published.from {
            Some(from) => self.published.confirm(context, from, self.name, &self.entry.env).await?,
            None => {
                let (name, entry) = (self.name.unwrap_or_default(), self.entry.entry(scope)?);
                Some(Confirmed { name, entry, secrets: HashMap::new() })
            }
        };
        let Some(Confirmed { name, mut entry, mut secrets }) = described else { return Ok(None) };
        share_login(&mut entry, scope);
        share_process(&mut entry, shared)?;
        if self.client_secret {
            let secret = secret_name(&name, "client_secret");
            entry["oauth"]["client_secret"] = format!("${{secret:{secret}}}").into();
            secrets.insert(secret, read_secret("Client secret")?);
        }
        Ok(Some(NewServer { scope, force, name, entry: entry.to_string().into(), secrets }))
    }
}

impl EntryArgs {
    /// The entry, for a server that is not saved.
    pub fn entry_json(&self) -> Result<String> {
        Ok(self.entry(Scope::Local)?.to_string())
    }

    fn entry(&self, scope: Scope) -> Result<Value> {
        let mut entry = match (&self.url[..], &self.command[..]) {
            ([], [program, arguments @ ..]) => self.local(program, arguments, scope)?,
            ([url], []) if url.contains("://") || url.starts_with("${") || self.is_remote() => {
                self.remote(url)?
            }
            _ => {
                return Err(Failure::usage("give one URL, or a command after `--`")
                    .hint("write `clarvis mcp add NAME https://HOST/mcp` or `clarvis mcp add NAME -- COMMAND ARG...`"));
            }
        };
        let is_unset = |value: &Value| [json!([]), json!({})].contains(value);
        entry
            .as_object_mut()
            .into_iter()
            .for_each(|entry| entry.retain(|_, value| !is_unset(value)));
        Ok(entry)
    }

    fn is_remote(&self) -> bool {
        self.transport.is_some_and(|transport| transport != Transport::Stdio)
    }

    fn local(&self, program: &str, arguments: &[String], scope: Scope) -> Result<Value> {
        if self.is_remote() || !self.header.is_empty() {
            return Err(Failure::usage(
                "`--header` and a remote `--transport` need a URL, not a command",
            ));
        }
        if self.client_id.is_some() || self.callback_port.is_some() {
            return Err(Failure::usage(
                "`--client-id` and `--callback-port` need a URL, not a command",
            ));
        }
        let (mut values, mut forwarded) = (Map::new(), Vec::new());
        for variable in &self.env {
            match variable.split_once('=') {
                Some((name, value)) => drop(values.insert(name.to_owned(), value.into())),
                None => forwarded.push(variable),
            }
        }
        // In an entry, a relative path starts at the root of whichever workspace uses it.
        let is_here = program.contains(path::is_separator) && Path::new(program).is_file();
        let absolute = path::absolute(program).ok().filter(|_| is_here && scope != Scope::Project);
        let program = absolute.as_deref().and_then(Path::to_str).unwrap_or(program);
        Ok(json!({"command": program, "args": arguments, "env": values, "env_vars": forwarded}))
    }

    fn remote(&self, url: &str) -> Result<Value> {
        let kind = match self.transport {
            Some(Transport::Stdio) => {
                return Err(Failure::usage(
                    "a `stdio` server needs a command after `--`, not a URL",
                ));
            }
            Some(Transport::Sse) => "sse",
            Some(Transport::Ws) => "ws",
            None if url.starts_with("ws") => "ws",
            Some(Transport::Http) | None => "http",
        };
        if !self.env.is_empty() {
            return Err(Failure::usage("`--env` applies to a command, not to a URL")
                .hint("send a credential with -H 'Authorization: Bearer ${NAME}'"));
        }
        let mut headers = Map::new();
        for header in &self.header {
            // The error does not repeat the header, which may be a token.
            let malformed =
                || Failure::usage("a header has no colon").hint("write -H 'Name: value'");
            let (name, value) = header.split_once(':').ok_or_else(malformed)?;
            if headers.insert(name.trim().to_owned(), value.trim().into()).is_some() {
                return Err(Failure::usage(format!("header `{name}` is given twice")));
            }
        }
        let mut oauth = Map::new();
        oauth.extend(self.client_id.clone().map(|id| ("client_id".to_owned(), id.into())));
        oauth.extend(self.callback_port.map(|port| ("callback_port".to_owned(), port.into())));
        Ok(json!({"type": kind, "url": url, "headers": headers, "oauth": oauth}))
    }
}

/// A server that is added for every workspace needs only one login for all of them.
fn share_login(entry: &mut Value, scope: Scope) {
    if scope == Scope::User && matches!(entry["type"].as_str(), Some("http" | "sse")) {
        entry["oauth"]["all_workspaces"] = true.into();
    }
}

fn share_process(entry: &mut Value, is_shared: bool) -> Result<()> {
    if is_shared {
        if entry.get("command").is_none() {
            return Err(Failure::usage("`--shared` applies to a command, not to a URL"));
        }
        entry["shared"] = true.into();
    }
    Ok(())
}

fn secret_name(server: &str, key: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "_-.".contains(c) { c } else { '_' };
    format!("{}.{key}", server.chars().map(plain).take(64).collect::<String>())
}
