//! The entry that the flags of `clarvis mcp add` describe. The daemon checks it.

use std::path::{self, Path};

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::Scope;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clarvis mcp add docs https://example.com/mcp -H 'Authorization: Bearer ${DOCS_TOKEN}'
  clarvis mcp add --shared files -- npx -y @modelcontextprotocol/server-filesystem .")]
pub struct Args {
    /// Where to save it
    #[arg(short, long, default_value = "local")]
    pub scope: Scope,
    /// How to reach it; by default, what the URL or the command implies
    #[arg(short, long)]
    transport: Option<Transport>,
    /// Set a variable for the command; NAME alone passes on the caller's value
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Send a header with each request
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Let sessions share one process
    #[arg(long)]
    shared: bool,
    /// A name for the server
    pub name: String,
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
    pub fn entry(&self) -> Result<Value> {
        let mut entry = match (&self.url[..], &self.command[..]) {
            ([], [program, arguments @ ..]) => self.local(program, arguments)?,
            ([url], []) if url.contains("://") || url.starts_with("${") || self.is_remote() => {
                self.remote(url)?
            }
            _ => {
                return Err(Failure::usage("give one URL, or a command after `--`")
                    .hint("write `clarvis mcp add NAME https://HOST/mcp` or `clarvis mcp add NAME -- COMMAND ARG...`"));
            }
        };
        let is_unset = |value: &Value| [json!([]), json!({}), json!(false)].contains(value);
        entry
            .as_object_mut()
            .into_iter()
            .for_each(|entry| entry.retain(|_, value| !is_unset(value)));
        Ok(entry)
    }

    fn is_remote(&self) -> bool {
        self.transport.is_some_and(|transport| transport != Transport::Stdio)
    }

    fn local(&self, program: &str, arguments: &[String]) -> Result<Value> {
        if self.is_remote() || !self.header.is_empty() {
            return Err(Failure::usage(
                "`--header` and a remote `--transport` need a URL, not a command",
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
        let absolute =
            path::absolute(program).ok().filter(|_| is_here && self.scope != Scope::Project);
        let program = absolute.as_deref().and_then(Path::to_str).unwrap_or(program);
        Ok(
            json!({"command": program, "args": arguments, "env": values, "env_vars": forwarded, "shared": self.shared}),
        )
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
        if self.shared || !self.env.is_empty() {
            return Err(Failure::usage("`--env` and `--shared` apply to a command, not to a URL")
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
        Ok(json!({"type": kind, "url": url, "headers": headers}))
    }
}
