//! `clarvis mcp add`, `add-json`, `remove`, `enable` and `disable`.

use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<()> {
    match command {}
}
