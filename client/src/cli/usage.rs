//! What to say when the command line does not parse.

use clap::error::{ContextKind, ErrorKind};

use crate::failure::Failure;

/// Commands of other hosts, and what does their job here.
const FOREIGN_COMMANDS: &[(&[&str], &str)] = &[
    (&["mcp add-from-claude-desktop"], "run `clarvis mcp import claude-desktop`"),
    (&["mcp reset-project-choices"], "run `clarvis trust revoke`"),
    (&["mcp auth", "mcp authenticate", "login", "auth"], "run `clarvis mcp login NAME`"),
    (&["logout"], "run `clarvis mcp logout NAME`"),
    (&["mcp ls", "mcp status"], "run `clarvis mcp list`"),
    (&["mcp rm", "mcp delete", "mcp uninstall"], "run `clarvis mcp remove NAME`"),
    (&["mcp show", "mcp info"], "run `clarvis mcp get NAME`"),
    (&["mcp install"], "run `clarvis mcp add`, or find a server with `clarvis mcp search WORDS`"),
    (&["mcp restart", "mcp refresh", "mcp reload"], "run `clarvis mcp reconnect NAME`"),
    (&["mcp debug"], "`clarvis mcp trace NAME` shows its messages, and `clarvis doctor` checks it"),
    (&["mcp inspect", "mcp test", "mcp dev"], "`clarvis mcp try` lists and calls any server"),
    (&["mcp list-tools"], "run `clarvis mcp tools`"),
    (&["mcp-server", "serve"], "run `clarvis mcp serve`"),
    (&["exec", "run"], "run `clarvis -p PROMPT`"),
    (&["resume"], "run `clarvis --continue`, or `clarvis --resume ID`"),
    (&["init"], "run `clarvis setup`"),
    (&["stats"], "run `clarvis activity stats`"),
];

fn foreign_command(error: &clap::Error, words: &[String]) -> Option<Failure> {
    let unknown = error.get(ContextKind::InvalidSubcommand)?.to_string();
    let is_under_mcp = words.iter().take_while(|word| **word != unknown).any(|word| word == "mcp");
    let typed = if is_under_mcp { format!("mcp {unknown}") } else { unknown };
    let (_, ours) = FOREIGN_COMMANDS.iter().find(|(theirs, _)| theirs.contains(&typed.as_str()))?;
    Some(Failure::usage(format!("Clarvis has no command `{typed}`")).hint(*ours))
}

/// The failure to report, and whether `--json` was given. Help, the version and usage errors that
/// need nothing from us are printed by clap, which then exits.
pub fn explain(error: &clap::Error) -> (Failure, bool) {
    let words: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let as_json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    let failure = match foreign_command(error, &words) {
        Some(failure) => failure,
        None if as_json
            && error.use_stderr()
            && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            let text = error.render().to_string();
            let (message, usage) = text.split_once("\n\n").unwrap_or((&text, ""));
            Failure::usage(message.trim_start_matches("error: ")).hint(usage.trim())
        }
        None => error.exit(),
    };
    (failure, as_json)
}
