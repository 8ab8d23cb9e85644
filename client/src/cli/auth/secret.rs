//! `clarvis secret`.

use std::io::{self, IsTerminal, Read};

use clarvis_proto::v1;
use clarvis_proto::v1::auth_client::AuthClient;
use serde_json::json;

use crate::connect::connect;
use crate::context::Context;
use crate::escape;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, paint};

/// Well over the daemon's limit, which words the refusal.
const MAX_INPUT: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Store a secret, typed without echo or piped to stdin
    Set {
        /// What settings call it, as in ${secret:NAME}
        name: String,
        // Caught here, so that the usage error does not repeat it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List the names of the stored secrets
    List,
    /// Delete a secret
    Remove {
        /// The secret
        name: String,
    },
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let done = |verb: &str, name: &str| {
        if context.json {
            return output::json(&json!({ "name": name }));
        }
        output::line(format!("{verb} secret {}.", paint(BOLD, name)))
    };
    match args.command {
        Command::Set { name, value } if !value.is_empty() || name.contains('=') => {
            Err(Failure::usage("a value on the command line would stay in the shell's history")
                .hint("run `clarvis secret set NAME` and type the value, or pipe it to stdin"))
        }
        Command::Set { name, .. } => {
            let (session, value) = (context.one_shot()?, read_value(&name)?);
            let request = v1::SetSecretRequest { session, name: name.clone(), value };
            AuthClient::new(connect().await?).set_secret(request).await?;
            done("Stored", &name)
        }
        Command::List => {
            let mut client = AuthClient::new(connect().await?);
            let names = client.list_secrets(v1::ListSecretsRequest {}).await?.into_inner().names;
            if context.json {
                return output::json(&Vec::from_iter(
                    names.iter().map(|name| json!({ "name": name })),
                ));
            }
            if names.is_empty() {
                output::note("No secrets are stored. Add one with `clarvis secret set NAME`.");
            }
            names.iter().try_for_each(|name| output::line(escape::line(name)))
        }
        Command::Remove { name } => {
            let request = v1::RemoveSecretRequest { name: name.clone() };
            AuthClient::new(connect().await?).remove_secret(request).await?;
            done("Removed", &name)
        }
    }
}

/// The value without the byte-order mark and the final white space that a file or a paste adds.
fn read_value(name: &str) -> Result<String> {
    if io::stdin().is_terminal() {
        let prompt =
            dialoguer::Password::new().with_prompt(format!("Value for {}", escape::line(name)));
        return Ok(prompt.interact().map_err(io::Error::from)?.trim_end().to_owned());
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT).read_to_end(&mut bytes)?;
    let text =
        String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            Failure::usage("the value is not UTF-8 text")
                .hint("save it as UTF-8, or encode it as Base64")
        })?;
    Ok(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}
