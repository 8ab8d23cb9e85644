//! `clarvis token`: the bearer tokens of `clarvis mcp serve --http`.

use clap::Subcommand;
use clarvis_proto::v1::tokens_client::TokensClient;
use clarvis_proto::v1::{CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, TokenInfo};
use serde_json::{Value, json};

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, BOLD, paint};
use crate::table::Table;
use crate::words;

#[derive(Subcommand)]
pub enum Command {
    /// Create, list and revoke the tokens of `mcp serve --http`
    #[command(subcommand)]
    Token(Action),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Make a token and show it once; --profile limits its tools
    Create {
        /// Who will use it, such as n8n
        name: String,
    },
    /// List the tokens, without their values
    List,
    /// Delete a token, and end its sessions at once
    Revoke {
        /// The token's name
        name: String,
    },
}

fn to_json(token: &TokenInfo) -> Value {
    json!({"name": token.name, "profile": words::filled(&token.profile), "created": token.created})
}

fn print_list(context: &Context, tokens: &[TokenInfo]) -> Result<()> {
    if context.json {
        return output::json(&tokens.iter().map(to_json).collect::<Value>());
    }
    if tokens.is_empty() {
        output::note("No tokens. `clarvis token create NAME` makes one.");
        return Ok(());
    }
    let mut table = Table::new(&["NAME", "PROFILE", "CREATED"]);
    for token in tokens {
        let profile = words::filled(&token.profile).unwrap_or("-");
        table.row([token.name.clone(), profile.to_owned(), token.created.clone()]);
    }
    table.print()
}

pub async fn run(context: &Context, Command::Token(action): Command) -> Result<()> {
    let mut client = TokensClient::new(connect().await?);
    match action {
        Action::Create { name } => {
            let request = CreateTokenRequest { options: Some(context.options("cli")?), name };
            let created = client.create(request).await?.into_inner();
            if context.json {
                let mut report = to_json(&created.info.unwrap_or_default());
                report["token"] = created.token.into();
                return output::json(&report);
            }
            output::line(&created.token)?;
            output::note("Copy it now: it is not shown again.");
            Ok(())
        }
        Action::List => {
            print_list(context, &client.list(ListTokensRequest {}).await?.into_inner().tokens)
        }
        Action::Revoke { name } => {
            let revoked = client.revoke(RevokeTokenRequest { name }).await?.into_inner();
            if context.json {
                return output::json(&json!({"revoked": revoked.name}));
            }
            output::line(format!("Revoked the token {}.", paint(BOLD, &revoked.name)))
        }
    }
}
