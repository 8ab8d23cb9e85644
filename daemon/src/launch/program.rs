//! Finds the executable that an entry's `command` names.

use std::path::{Path, PathBuf, is_separator};

use super::environment::Environment;
use super::expand::Expander;
use super::guard::Guard;
use crate::error::{Error, Kind, Result};
use crate::platform;
use crate::settings::{Template, credentials};

/// The name by which a program is known: `npx` for `/usr/bin/npx` and for `C:\node\NPX.cmd`.
pub fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_ascii_lowercase();
    let stem = [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending));
    stem.map(str::to_owned).unwrap_or(name)
}

impl Expander<'_> {
    /// The executable, and any arguments that were written into `command` along with it. A real
    /// path with spaces is tried first. A relative path starts at `base`.
    pub(super) fn program(
        &mut self,
        command: &str,
        env: &Environment,
        base: &Path,
        guard: Option<&Guard>,
    ) -> Result<(PathBuf, Vec<String>)> {
        // An entry sets `PATH` so that its command is found there.
        let lists = [env.get("PATH").map(|own| own.value.as_str()), self.caller.env.get("PATH")];
        let directories: Vec<PathBuf> = (lists.into_iter().flatten())
            .flat_map(std::env::split_paths)
            .filter(|entry| !entry.as_os_str().is_empty())
            .filter(|entry| entry.is_absolute() || guard.is_none_or(|g| !g.contains(base)))
            .map(|entry| base.join(entry))
            .collect();
        let find = |name: &str| -> Result<Option<PathBuf>> {
            let found = platform::find_program_in(name, directories.iter().cloned(), base);
            if let Some(guard) = guard.filter(|_| found.is_some()) {
                guard.check_program(name, base)?;
            }
            Ok(found)
        };
        let whole = self.path_text("command", command)?;
        if let Some(program) = find(&whole)? {
            return Ok((program, Vec::new()));
        }
        // Backslashes are Windows's separators, not escapes.
        let line = if cfg!(windows) { command.replace('\\', r"\\") } else { command.to_owned() };
        let written = shlex::split(&line).unwrap_or_default();
        if written.len() > 1 && written.iter().any(|word| is_shell_syntax(word)) {
            let corrected = serde_json::json!(["-c", credentials::mask("", command)]);
            let hint = format!(r#"write "command": "sh", "args": {corrected}"#);
            return Err(self
                .error("command", "`command` is a shell script, and no shell runs it")
                .hint(hint));
        }
        // The review of a project shows the references of `command` as it is written.
        let references =
            |text| Template::parse(text).map(|text| text.references()).unwrap_or_default();
        let shown = references(command);
        if written.iter().flat_map(|word| references(word)).any(|found| !shown.contains(&found)) {
            return Err(self
                .error("command", "`command` has quotes inside a `${...}` reference")
                .hint("put the program in `command`, and its arguments in `args`"));
        }
        let words = written.iter().map(|word| self.path_text("command", word));
        let mut words = words.collect::<Result<Vec<_>>>()?.into_iter();
        let first = words.next().unwrap_or(whole);
        match find(&first)? {
            Some(program) => Ok((program, words.collect())),
            None => Err(self.not_found(command, &first, base)),
        }
    }

    fn not_found(&self, written: &str, name: &str, base: &Path) -> Error {
        let shown = credentials::mask("", written);
        let (problem, hint) = if !name.contains(is_separator) {
            let path = self.caller.env.get("PATH").unwrap_or_default();
            let places = if path.is_empty() {
                "PATH is not set".to_owned()
            } else {
                format!("looked in {path}")
            };
            (
                format!("was not found on PATH ({places})"),
                "install it, or write its full path in `command`".to_owned(),
            )
        } else if base.join(name).is_file() {
            (
                "is not executable".to_owned(),
                "make it executable, or start it through its interpreter".to_owned(),
            )
        } else {
            (
                "was not found".to_owned(),
                format!("correct `command`; a relative path starts at {}", base.display()),
            )
        };
        Error {
            kind: Kind::Unreachable,
            ..self.error("command", format!("command `{shown}` {problem}")).hint(hint)
        }
    }
}

fn is_shell_syntax(word: &str) -> bool {
    ["&&", "||", "|", "&", "<"].contains(&word)
        || word.ends_with(';')
        || word.trim_start_matches(['1', '2']).starts_with('>')
}
