//! `clarvis permissions`.

use clap::Subcommand;

use crate::context::Context;
use crate::failure::Result;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<()> {
    match command {}
}
