//! Keeps an unapproved workspace from choosing the code of a user, plugin or managed server.
//!
//! Such a server runs in whatever directory its caller is in, with the user's tokens. Where it can
//! be started so that it loads nothing from there, it is. Otherwise it waits for approval. A path
//! that the entry spells out in full is the user's own choice, and is never refused.

mod command;
mod runtimes;
mod shells;
mod tools;

use std::path::{Component, Path, PathBuf, is_separator};

use self::command::Inspection;
pub use self::tools::is_code_or_config;
use super::Stdio;
use super::environment::{Environment, Origin};
use crate::env::Env;
use crate::error::{Error, Kind, Result};
use crate::platform::canonicalize;
use crate::settings::{Caller, EntryFacts, Reference, Scope, credentials, unavailable};

/// Lists of directories in which programs look for code.
const SEARCH_PATHS: [&str; 11] = [
    "PATH",
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONUSERBASE",
    "NODE_PATH",
    "RUBYLIB",
    "PERL5LIB",
    "CLASSPATH",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "DYLD_FALLBACK_LIBRARY_PATH",
];

/// Runs a module or a string as `python -m` and `python -c` do, without the working directory on
/// `sys.path`. `PYTHONSAFEPATH` alone would do this only from Python 3.11.
const PYTHON_WITHOUT_CWD: &str = "import sys; sys.path[:] = filter(None, sys.path); ";
const RUN_MODULE: &str =
    "import runpy; runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)";
const RUN_STRING: &str = "exec(sys.argv.pop(1))";

pub(super) struct Guard<'a> {
    facts: &'a EntryFacts,
    /// The workspace's root, or that of the repository of which it is a subfolder.
    root: &'a Path,
    /// The entry's keys and strings, with only those references filled in that no workspace or shell sets.
    fixed_texts: Vec<(String, String)>,
}

impl<'a> Guard<'a> {
    /// `None` when the workspace's files may be used. Blocks.
    pub fn of(facts: &'a EntryFacts, caller: &Caller) -> Option<Self> {
        let (entry, folders) = (&facts.definition.entry, &facts.definition.folders);
        let is_personal = matches!(facts.scope, Scope::User | Scope::Plugin | Scope::Managed);
        // Nobody clones their home directory, or one above it.
        let is_own = folders.user_home.starts_with(&folders.workspace);
        if !is_personal || is_own || facts.workspace_is_approved || caller.adopted {
            return None;
        }
        let fixed = |(key, text): (String, String)| {
            let expanded = entry.template(&text).expand(&mut |reference| match reference {
                Reference::Workspace | Reference::WorkspaceName => Some("\0".to_owned()),
                Reference::Variable("HOME") => folders.value_of(Reference::UserHome),
                _ => Some(folders.value_of(reference).unwrap_or_else(|| "\0".to_owned())),
            });
            (key, folders.with_home(expanded.unwrap_or_default()))
        };
        let fixed_texts = entry.texts().into_iter().map(fixed).collect();
        let below_home =
            folders.workspace.ancestors().take_while(|dir| !folders.user_home.starts_with(dir));
        let repository = below_home.filter(|directory| directory.join(".git").exists()).last();
        Some(Self { facts, root: repository.unwrap_or(&folders.workspace), fixed_texts })
    }

    /// Whether `path` is in the workspace, by its spelling or through a symlink. Blocks.
    pub fn contains(&self, path: &Path) -> bool {
        let mut plain = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(plain.pop()),
                _ => plain.push(part),
            }
        }
        plain.starts_with(self.root)
            || path
                .ancestors()
                .find_map(|part| canonicalize(part).ok())
                .is_some_and(|real| real.starts_with(self.root))
    }

    /// Whether the workspace decides what is at `path`, for a process that runs in `cwd`.
    fn controls(&self, path: &str, cwd: &Path) -> bool {
        let is_absolute = Path::new(path).is_absolute();
        let is_spelled_out = self.fixed_texts.iter().any(|(key, fixed)| match is_absolute {
            true => fixed.contains(path),
            false => key == "cwd" && Path::new(fixed) == cwd,
        });
        let is_plugin = |path: &Path| {
            self.facts.definition.folders.plugin.as_ref().is_some_and(|root| path.starts_with(root))
        };
        let anchor = if is_absolute { Path::new(path) } else { cwd };
        self.contains(&cwd.join(path)) && !is_spelled_out && !is_plugin(anchor)
    }

    fn refusal(&self, key: &str, reason: &str) -> Error {
        let reason = credentials::mask("", reason);
        let message = format!("it needs trust: {reason}, and this workspace is not approved");
        let error = self.facts.definition.spots.get(key).error(message).hint(
            "if you trust this directory, run `clarvis trust approve`; otherwise give the entry \
             absolute paths and a `cwd` of its own",
        );
        Error { kind: Kind::NeedsTrust, ..error }
    }

    pub fn check_program(&self, name: &str, base: &Path) -> Result<()> {
        match name.contains(is_separator) && self.controls(name, base) {
            true => Err(self.refusal("command", "its command is a file of the workspace")),
            false => Ok(()),
        }
    }

    pub fn check_env_file(&self, path: &str, base: &Path) -> Result<()> {
        match self.controls(path, base) {
            true => Err(self.refusal("envFile", "its `envFile` is a file of the workspace")),
            false => Ok(()),
        }
    }

    /// Drops the caller's relative directories from the search paths, and refuses an entry that
    /// adds one of the workspace. An absolute one of the caller's, such as a virtual environment
    /// that they activated, is their own choice.
    pub fn clean_search_paths(
        &self,
        env: &mut Environment,
        caller: &Env,
        cwd: &Path,
    ) -> Result<()> {
        for variable in env.iter_mut() {
            let name = variable.name.to_ascii_uppercase();
            if !SEARCH_PATHS.contains(&name.as_str()) {
                continue;
            }
            let callers: Vec<_> =
                caller.get(&name).into_iter().flat_map(std::env::split_paths).collect();
            let mut kept = Vec::new();
            for directory in std::env::split_paths(&variable.value) {
                let is_callers =
                    variable.origin != Origin::Declared || callers.contains(&directory);
                if is_callers && directory.is_absolute()
                    || !self.controls(&directory.to_string_lossy(), cwd)
                {
                    kept.push(directory);
                } else if !is_callers && !directory.as_os_str().is_empty() {
                    let reason = format!("its {name} has a directory of the workspace");
                    return Err(self.refusal(&format!("env.{name}"), &reason));
                }
            }
            variable.value =
                std::env::join_paths(kept).unwrap_or_default().to_string_lossy().into();
        }
        // An empty list means the working directory to a shell.
        env.retain(|found| !found.value.is_empty() || !SEARCH_PATHS.contains(&&*found.name));
        Ok(())
    }

    /// Makes the command safe where that is possible, and refuses it otherwise.
    pub fn check_command(&self, stdio: &mut Stdio) -> Result<()> {
        let command = &mut stdio.command;
        let inspection = Inspection::new(self, command.cwd.clone());
        let program = command.program.to_string_lossy().into_owned();
        let refuse = |reason: String| self.refusal("command", &reason);
        for (name, value) in &command.env {
            let is_declared =
                self.facts.definition.entry.stdio().is_some_and(|e| e.env.contains_key(name));
            inspection.variable(name, value, is_declared).map_err(refuse)?;
        }
        inspection.version_manager(&command.program).map_err(refuse)?;
        if let Some(package) = &stdio.package {
            let bin = package.bin.as_ref().unwrap_or(&package.name);
            inspection.command(bin, &package.args).map_err(refuse)?;
            let as_written = inspection.command(&program, &command.args).map_err(refuse);
            stdio.refusal = as_written.err().map(|error| unavailable(&self.facts.name, error));
        } else if let Some(python) = inspection.python_from_cwd(&program, &command.args) {
            inspection.arguments(&command.args[python.rest..]).map_err(refuse)?;
            let run = if python.is_module { RUN_MODULE } else { RUN_STRING };
            let mut words = python.options;
            words.extend(["-c".to_owned(), format!("{PYTHON_WITHOUT_CWD}{run}"), python.target]);
            command.args.splice(..python.rest, words);
            // From 3.13, `-c` imports a module before it runs anything.
            command.set_variable("PYTHONSAFEPATH", "1");
        } else {
            inspection.command(&program, &command.args).map_err(refuse)?;
        }
        if cfg!(windows) {
            // `cmd` otherwise looks for programs in the working directory first.
            command.set_variable("NoDefaultCurrentDirectoryInExePath", "1");
        }
        Ok(())
    }
}
