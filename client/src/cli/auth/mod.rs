//! `clarvis mcp login` and `logout`, and `clarvis secret`.

use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<()> {
    match command {}
}

#[derive(clap::Args)]
pub struct SecretArgs {}

pub async fn run_secret(_context: &Context, _args: SecretArgs) -> Result<()> {
    todo!()
}
