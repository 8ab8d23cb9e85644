//! `clarvis completions`: shell completion and man pages, both from the command tree.
//!
//! The script for a shell only calls `clarvis` back with the words typed so far.

mod names;

use std::path::PathBuf;
use std::{env, io};

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, ValueHint};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv};

use self::names::Names;
use crate::context::Context;
use crate::failure::Result;
use crate::output;

/// Set by the script when it calls back.
const VARIABLE: &str = "CLARVIS_COMPLETE";

#[derive(clap::Args)]
#[command(after_help = "\
To load completions, add your shell's line to its start-up file:

  bash        source <(clarvis completions bash)
  zsh         source <(clarvis completions zsh)
  fish        clarvis completions fish | source
  elvish      eval (clarvis completions elvish | slurp)
  powershell  clarvis completions powershell | Out-String | Invoke-Expression")]
pub struct Args {
    /// The shell to write a script for
    #[arg(required_unless_present = "man_pages")]
    #[arg(value_parser = PossibleValuesParser::new(Shells::builtins().names()))]
    shell: Option<String>,
    /// Write the man pages into this directory instead
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with = "shell")]
    man_pages: Option<PathBuf>,
}

pub async fn run(_context: &Context, args: Args) -> Result<()> {
    if let Some(directory) = args.man_pages {
        fs_err::create_dir_all(&directory)?;
        return Ok(clap_mangen::generate_to(super::command(), &directory).map_err(|error| {
            io::Error::other(format!("cannot write in {}: {error}", directory.display()))
        })?);
    }
    let (name, shells) = (args.shell.unwrap_or_default(), Shells::builtins());
    let shell = shells.completer(&name).expect("clap admits only these shells");
    let mut script = Vec::new();
    shell.write_registration(VARIABLE, "clarvis", "clarvis", "clarvis", &mut script)?;
    let script = String::from_utf8_lossy(&script).into_owned();
    output::text(&if name == "zsh" { mended_for_zsh(&script) } else { script })
}

/// clap's script puts a space after `key=`. And when zsh loads it from `fpath`, as the body of
/// `_clarvis`, it leaves that first Tab unanswered.
fn mended_for_zsh(script: &str) -> String {
    let suffix = r#"-S "$([[ ${other[1]%%:*} == *= ]] || echo ' ')""#;
    script.replace("'values' other", &format!("'values' other {suffix}"))
        + "if [[ $funcstack[1] == _clarvis ]]; then _clap_dynamic_completer_clarvis; fi\n"
}

/// Runs before the arguments are parsed. Answers a shell that asks for completions, and exits.
pub fn intercept() {
    if env::var_os(VARIABLE).is_some() {
        let tree = || {
            let mut tree = super::command();
            tree.build();
            with_names(tree)
        };
        CompleteEnv::with_factory(tree).var(VARIABLE).complete();
    }
}

fn with_names(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let attach = |arg: Arg| match Names::of(&name, arg.get_id().as_str()) {
        Some(names) => arg.add(ArgValueCandidates::new(move || names.candidates())),
        None => arg,
    };
    command.mut_args(attach).mut_subcommands(with_names)
}
