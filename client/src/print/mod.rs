//! `clarvis -p`: one run, without the TUI.

use crate::context::{Context, RunFlags};
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Flags {
    /// Run one prompt, print the answer and exit
    #[arg(short = 'p', long = "print", value_name = "PROMPT")]
    prompt: Option<String>,
}

impl Flags {
    pub fn is_requested(&self) -> bool {
        self.prompt.is_some()
    }
}

pub async fn run(_context: &Context, _flags: Flags, _run: RunFlags) -> Result<()> {
    todo!()
}
