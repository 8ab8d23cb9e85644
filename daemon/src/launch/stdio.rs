//! Puts together the command of a stdio server, and decides who may share it.

use std::path::{Path, PathBuf};

use super::environment::{Environment, Origin, is_session_socket, is_terminal_noise};
use super::expand::{Expanded, Expander, ProcessIdentity, Reach};
use super::guard::Guard;
use super::{Command, PackageRequest, Stdio, Target, lockfile};
use crate::digest::Hasher;
use crate::error::Result;
use crate::settings::{
    PLUGIN_ROOT_VARIABLES, PROJECT_VARIABLES, Reference, Scope, StdioEntry, runs_bridge,
};
use crate::{net, platform};

/// The limits that can make a server fail. The others differ between an editor and a terminal, and
/// would only prevent sharing.
const BINDING_LIMITS: [&str; 4] = ["as", "cpu", "data", "fsize"];

impl Expander<'_> {
    /// Blocks.
    pub(super) fn stdio(&mut self, entry: &StdioEntry) -> Expanded {
        let (caller, facts) = (self.caller, self.facts);
        let folders = &facts.definition.folders;
        let guard = Guard::of(facts, caller);
        let mut env = self.environment(entry, guard.as_ref())?;
        let (cwd, reach) = self.directory(entry)?;
        if let Some(guard) = &guard {
            guard.clean_search_paths(&mut env, &caller.env, &cwd)?;
        }
        let mut listed = Vec::new();
        for (index, argument) in entry.args.iter().enumerate() {
            listed.push(self.path_text(&format!("args[{index}]"), argument)?);
        }
        // A host changes to the server's directory first, and then looks for the program.
        let base = if caller.adopted && folders.plugin.is_none() { &cwd } else { folders.base() };
        let (program, mut args) = self.program(&entry.command, &env, base, guard.as_ref())?;
        args.extend(listed);
        let program_text = program.to_string_lossy().into_owned();
        if runs_bridge(&program_text, &args) {
            return Err(
                self.error("command", "it runs `clarvis mcp serve`, which would call itself")
            );
        }

        let words = args.iter().chain([&program_text]).map(String::as_str);
        let is_runner = env.add_runner_settings(words, &caller.env, &folders.user_home);
        self.hide_inherited_credentials(&env);
        if entry.is_shared() {
            env.retain(|found| {
                found.origin != Origin::Inherited || !is_terminal_noise(&found.name)
            });
        }
        self.set_folder_variables(&mut env, reach);

        let command = Command { program, args, cwd, env: env.pairs() };
        let package = PackageRequest::parse(&command, &env).filter(|_| entry.direct != Some(false));
        let lock = match &facts.lockfile {
            Some(file) if is_runner => lockfile::locked_package(file, &facts.name)?,
            _ => None,
        };
        let mut stdio = Stdio {
            command,
            package,
            lock,
            may_use_workspace: guard.is_none(),
            refusal: None,
            keep_detached: entry.keep_detached,
        };
        self.identify(&stdio, &env, entry.is_shared());
        if let Some(guard) = &guard {
            guard.check_command(&mut stdio)?;
        }
        Ok((Target::Stdio(stdio), reach))
    }

    fn set_folder_variables(&self, env: &mut Environment, reach: Reach) {
        let folders = &self.facts.definition.folders;
        if reach == Reach::AllWorkspaces {
            env.retain(|found| {
                found.origin == Origin::Declared || !PROJECT_VARIABLES.contains(&&*found.name)
            });
        }
        // An adopted server has these only if its host sets them.
        let is_told = reach == Reach::Workspace && !self.caller.adopted;
        let project = is_told.then_some(&folders.workspace);
        for (names, folder) in
            [(PROJECT_VARIABLES, project), (PLUGIN_ROOT_VARIABLES, folders.plugin.as_ref())]
        {
            for (name, folder) in names.iter().filter_map(|name| Some((name, folder?))) {
                if env.get(name).is_none_or(|found| found.origin != Origin::Declared) {
                    env.set(name, &folder.to_string_lossy(), Origin::Baseline);
                }
            }
        }
    }

    fn identify(&mut self, stdio: &Stdio, env: &Environment, is_shared: bool) {
        let (caller, folders) = (self.caller, &self.facts.definition.folders);
        let Command { program, args, cwd, .. } = &stdio.command;
        // Some version managers give each terminal a directory of its own, which is a symlink.
        let directory = program.parent().and_then(|parent| platform::canonicalize(parent).ok());
        self.identity.add("stdio").path(directory.as_deref().unwrap_or(program));
        self.identity.path(program.file_name().unwrap_or_default().as_ref()).count(args.len());
        for argument in args {
            self.identity.add(argument);
        }
        self.identity.path(folders.plugin.as_deref().unwrap_or(Path::new("")));
        self.identity.add([u8::from(stdio.package.is_some()), u8::from(stdio.keep_detached)]);
        self.identity.add(stdio.lock.as_ref().map_or("", |lock| &lock.resolution.tree));

        let mut sharing = Hasher::default();
        for variable in env.iter() {
            let name = variable.name.as_str();
            let hasher = match variable.origin {
                Origin::Baseline if name != "HOME" && !net::VARIABLES.contains(&name) => continue,
                Origin::Inherited if is_terminal_noise(name) => continue,
                Origin::Inherited
                    if is_session_socket(name) || PROJECT_VARIABLES.contains(&name) =>
                {
                    &mut sharing
                }
                _ => &mut self.identity,
            };
            hasher.add(name).add(&variable.value);
        }
        let limits = &caller.limits;
        // A named session keeps its private process when its next command has another priority.
        if is_shared {
            let binding = BINDING_LIMITS.map(|name| limits.resources.get(name)?.soft);
            sharing.add(format!(
                "{:?}",
                (limits.effective_umask(), limits.nice.filter(|n| *n > 0), binding)
            ));
        }

        let is_path = |word: &String| cwd.join(word).exists();
        let is_same_everywhere = stdio.package.as_ref().is_some_and(|package| {
            !package.args.iter().any(|word| Path::new(word).is_relative() && is_path(word))
        });
        self.process = Some(ProcessIdentity {
            sharing: sharing.path(cwd).finish(),
            catalog_directory: (!is_same_everywhere).then(|| cwd.clone()),
        });
    }

    fn directory(&mut self, entry: &StdioEntry) -> Result<(PathBuf, Reach)> {
        let (caller, definition) = (self.caller, &*self.facts.definition);
        let folders = &definition.folders;
        let is_personal = matches!(self.facts.scope, Scope::User | Scope::Builtin);
        if entry.all_workspaces && !is_personal {
            return Err(self
                .error("all_workspaces", "`all_workspaces` counts only in user scope")
                .hint("remove it, or move the entry to your user settings"));
        }
        let Some(written) = &entry.cwd else {
            return Ok(match (entry.all_workspaces, caller.adopted) {
                (true, _) => (folders.user_home.clone(), Reach::AllWorkspaces),
                (false, true) => (caller.cwd.clone(), Reach::Workspace),
                (false, false) => (folders.workspace.clone(), Reach::Workspace),
            });
        };
        let text = self.path_text("cwd", written)?;
        let references = definition.entry.template(written).references();
        let is_fixed = Path::new(&text).is_absolute()
            && !references
                .iter()
                .any(|found| matches!(found, Reference::Workspace | Reference::WorkspaceName));
        if entry.all_workspaces && !is_fixed {
            return Err(self
                .error("cwd", "with `all_workspaces`, `cwd` cannot depend on the workspace")
                .hint("write an absolute path, or remove `cwd` to use your home directory"));
        }
        let is_from_host = caller.adopted && folders.plugin.is_none();
        let base = if is_from_host { &caller.cwd } else { folders.base() };
        let cwd: PathBuf = base.join(text).components().collect();
        if !cwd.is_dir() {
            let hint = format!(
                "create it, or correct `cwd`; a relative path starts at {}",
                base.display()
            );
            return Err(self
                .error("cwd", format!("`cwd` is not a directory: {written}"))
                .hint(hint));
        }
        let serves_all = entry.is_shared() && is_fixed && is_personal;
        Ok((cwd, if serves_all { Reach::AllWorkspaces } else { Reach::Workspace }))
    }
}
