//! `clarvis completions`.

use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_context: &Context, _args: Args) -> Result<()> {
    todo!()
}

/// Runs before the arguments are parsed. Answers a shell that asks for completions, and exits.
pub fn intercept() {}
