//! The TUI.

use crate::context::{Context, RunFlags};
use crate::failure::Result;

pub async fn run(_context: &Context, _flags: RunFlags) -> Result<()> {
    todo!()
}
