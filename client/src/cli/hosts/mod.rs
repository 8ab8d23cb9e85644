//! `clarvis mcp import`, `adopt` and `snippet`.

use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<()> {
    match command {}
}
