//! Finds the commands in a shell's line or script, and inspects each.

use std::path::{Path, is_separator};

use super::command::{Finding, Inspection};
use super::tools::{self, Tool};
use crate::launch::program_name;
use crate::settings::{PROJECT_VARIABLES, read_text};

/// How long a wrapper script may be to be read.
const MAX_SCRIPT: u64 = 64 << 10;

impl Inspection<'_> {
    /// The commands in the user's own shell script, which runs in the workspace too.
    pub fn wrapper_script(&self, program: &Path) -> Finding {
        let Some(script) = read_text(program, MAX_SCRIPT).ok().flatten() else { return Ok(()) };
        let shebang = script.text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let is_shell =
            |word| tools::known(&program_name(word)).is_some_and(|(tool, _)| tool == Tool::Shell);
        match shebang.is_some_and(|line| line.split_whitespace().any(is_shell)) {
            true => self.shell_line(&script.text),
            false => Ok(()),
        }
    }

    pub fn shell(&self, name: &str, args: &[String]) -> Finding {
        let takes_line = |word: &String| {
            let is_cluster = word.starts_with('-') && !word.starts_with("--") && word.len() <= 4;
            is_cluster && word.contains('c')
                || ["/c", "/k", "-command"].contains(&&*word.to_lowercase())
        };
        let Some(position) = args.iter().position(takes_line) else {
            let script = args.iter().find(|word| !word.starts_with('-'));
            self.refuse_script(name, script)?;
            let text = script.and_then(|path| read_text(&self.cwd.join(path), MAX_SCRIPT).ok()?);
            text.map_or(Ok(()), |script| self.shell_line(&script.text))?;
            return self.arguments(args);
        };
        let rest = &args[position + 1..];
        match rest {
            _ if ["cmd", "pwsh", "powershell"].contains(&name) => {
                self.shell_line(&rest.join(" ").replace('\\', "/"))
            }
            [line, program, args @ ..] if line.contains("\"$0\"") => {
                self.shell_line(line)?;
                self.nested().simple_command(program, args)
            }
            [line, _, program, args @ ..] if line.contains("$@") => {
                self.shell_line(line)?;
                self.nested().simple_command(program, args)
            }
            [line, args @ ..] => self.shell_line(line).and_then(|()| self.arguments(args)),
            [] => Ok(()),
        }
    }

    pub fn shell_line(&self, line: &str) -> Finding {
        let mut line = line.replace("\\\n", " ");
        let root = self.guard.facts.definition.folders.workspace.to_string_lossy();
        for (names, path) in [(&["PWD"][..], "."), (&PROJECT_VARIABLES, &*root)] {
            for name in names {
                line =
                    line.replace(&format!("${{{name}}}"), path).replace(&format!("${name}"), path);
            }
        }
        let line = line.replace("$(pwd)", ".").replace("`pwd`", ".");
        let mut here = self.nested();
        let lines = line.lines().filter(|line| !line.trim_start().starts_with('#'));
        for text in lines.flat_map(|line| line.split([';', '&', '|'])) {
            let unquoted = || text.split_whitespace().map(|w| w.replace(['"', '\''], "")).collect();
            let words: Vec<String> = shlex::split(text).unwrap_or_else(unquoted);
            let mut words = &words[..];
            while let [first, rest @ ..] = words {
                let first = first.trim_start_matches(['(', '{']);
                let keywords = ["", "!", "if", "then", "else", "elif", "do", "while", "export"];
                match first.split_once('=') {
                    Some((name, value))
                        if super::SEARCH_PATHS.contains(&name)
                            && value.split(':').any(|entry| here.has(entry)) =>
                    {
                        return Err(format!("its {name} has a directory of the workspace"));
                    }
                    Some((name, value)) => here.variable(name, value, true)?,
                    None if first == "eval" => {
                        let mut named =
                            rest.iter().flat_map(|word| word.split([' ', '(', ')', '`', '<']));
                        if named.any(|word| here.has(word) && here.cwd.join(word).is_file()) {
                            return Err(
                                "its shell line evaluates a file of the workspace".to_owned()
                            );
                        }
                        here.shell_line(&rest.join(" "))?;
                        break;
                    }
                    None if keywords.contains(&first) => {}
                    None if first == "cd" => {
                        here = here.moved(rest.last().map_or("~", String::as_str));
                        break;
                    }
                    None => {
                        here.simple_command(if first == "." { "source" } else { first }, rest)?;
                        break;
                    }
                }
                words = rest;
            }
        }
        Ok(())
    }

    fn simple_command(&self, program: &str, args: &[String]) -> Finding {
        if program.contains(is_separator) && self.has(program) {
            return Err("its shell line runs a file of the workspace".to_owned());
        }
        self.command(program, args)
    }
}
