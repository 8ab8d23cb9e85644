//! Reading a host's entry that runs the bridge.

use std::path::PathBuf;

use super::document::Found;
use super::{Host, translate};
use crate::env::Env;

/// The options of `mcp serve` whose value is the next word.
const OPTIONS_WITH_VALUE: [&str; 6] =
    ["--http", "--max-message", "--owner", "--profile", "--scope", "--session"];

#[derive(Default)]
pub struct BridgeEntry {
    pub program: PathBuf,
    /// `None` for the entry that serves all servers.
    pub server: Option<String>,
    pub workspace: Option<PathBuf>,
    /// The `CLARVIS_HOME` that the entry sets.
    pub home: Option<String>,
    /// It has any option but `--workspace`.
    has_options: bool,
}

impl BridgeEntry {
    /// `None` for an entry that runs anything else, or runs the bridge through another program.
    pub fn of(host: &Host, found: &Found) -> Option<Self> {
        let entry = translate::entry(host, found, &Env::default(), &mut Vec::new()).ok()?;
        let stdio = entry.stdio().filter(|_| entry.is_bridge())?;
        let mut words = stdio.args.iter().map(String::as_str);
        (words.next() == Some("mcp") && words.next() == Some("serve")).then_some(())?;
        let (program, home) =
            (stdio.command.clone().into(), stdio.env.get("CLARVIS_HOME").cloned());
        let mut bridge = Self { program, home, ..Self::default() };
        while let Some(word) = words.next() {
            match word {
                "--" => bridge.server = words.next().map(str::to_owned),
                "--workspace" => bridge.workspace = words.next().map(PathBuf::from),
                _ if word.starts_with('-') => {
                    bridge.has_options = true;
                    if OPTIONS_WITH_VALUE.contains(&word) {
                        words.next();
                    }
                }
                _ => bridge.server = Some(word.to_owned()),
            }
        }
        Some(bridge)
    }

    /// Blocks.
    pub fn lacks_program(&self) -> bool {
        self.program.is_absolute() && !self.program.is_file()
    }

    /// Whether it is an adopted entry as version 0.1 wrote them, which a project's server of the
    /// same name replaces and which does not keep the host's environment and directory.
    pub fn needs_upgrade(&self, found: &Found) -> bool {
        !self.has_options && self.server.as_ref() == Some(&found.id.name)
    }
}
