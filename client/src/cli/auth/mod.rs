//! `clarvis mcp login` and `logout`, and `clarvis secret`.

mod login;
mod secret;

pub use self::secret::{Args as SecretArgs, run as run_secret};
use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Log in to a remote server with OAuth
    Login {
        /// The server
        #[arg(value_name = "NAME")]
        server: String,
        /// Print the address instead of opening it, and accept the redirect pasted on stdin
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's login, and revoke it where the issuer allows
    Logout {
        /// The server
        #[arg(value_name = "NAME")]
        server: String,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Login { server, no_browser: false } => login::in_browser(context, server).await,
        Command::Login { server, no_browser: true } => login::by_pasting(context, server).await,
        Command::Logout { server } => login::forget(context, server).await,
    }
}
