//! `clarvis daemon`.

use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_context: &Context, _args: Args) -> Result<()> {
    todo!()
}
