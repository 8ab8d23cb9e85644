//! The program, directory and environment of a stdio server.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf, is_separator};

use super::expand::{Expanded, Expander, Reach};
use crate::env::Env;
use crate::error::{Error, Kind, Result};
use crate::launch::Stdio;
use crate::launch::Target;
use crate::settings::{
    PLUGIN_ROOT_VARIABLES, PROJECT_VARIABLES, Reference, Scope, StdioEntry, Template, Variables,
    credentials, points_back, read_env_file,
};
use crate::{net, platform};

/// Variables by name. Windows ignores the case of names, so there `Path` replaces `PATH`.
#[derive(Default)]
struct Environment(BTreeMap<String, (String, String)>);

impl Environment {
    fn set(&mut self, name: &str, value: String) {
        let key = if cfg!(windows) { name.to_uppercase() } else { name.to_owned() };
        self.0.insert(key, (name.to_owned(), value));
    }
}

impl Expander<'_> {
    pub(super) fn stdio(&mut self, entry: &StdioEntry) -> Expanded {
        let (caller, folders) = (self.caller, &self.facts.definition.folders);
        let declared = self.declared(entry)?;
        let (cwd, reach) = self.directory(entry)?;
        let mut listed = Vec::new();
        for (index, argument) in entry.args.iter().enumerate() {
            listed.push(folders.with_home(self.text(&format!("args[{index}]"), argument)?));
        }
        let (program, mut args) = self.program(&entry.command, &declared)?;
        args.extend(listed);
        if points_back(&program.to_string_lossy(), &args) {
            return Err(
                self.error("command", "it runs `clarvis mcp serve`, which would call itself")
            );
        }

        let mut env = Environment::default();
        let locale = caller.env.iter().filter(|(name, _)| name.starts_with("LC_"));
        let named = platform::BASELINE_VARIABLES.iter().chain(net::VARIABLES);
        for (name, value) in
            named.filter_map(|name| Some((*name, caller.env.get(name)?))).chain(locale)
        {
            env.set(name, value.to_owned());
        }
        let project = Some(&folders.workspace).filter(|_| reach == Reach::Workspace);
        for (names, folder) in
            [(PROJECT_VARIABLES, project), (PLUGIN_ROOT_VARIABLES, folders.plugin.as_ref())]
        {
            for (name, folder) in names.iter().filter_map(|name| Some((name, folder?))) {
                env.set(name, folder.to_string_lossy().into_owned());
            }
        }

        self.identity.add("stdio").path(&program).path(&cwd).count(args.len());
        for argument in &args {
            self.identity.add(argument);
        }
        self.identity.path(folders.plugin.as_deref().unwrap_or(Path::new("")));
        for value in net::VARIABLES.iter().map(|name| caller.env.get(name).unwrap_or_default()) {
            self.identity.add(value);
            // A proxy's URL may hold a password.
            self.hidden.extend(credentials::literals("", value).into_iter().map(Into::into));
        }
        self.identity.count(declared.0.len());
        for (name, value) in declared.0.into_values() {
            self.identity.add(&name).add(&value);
            env.set(&name, value);
        }
        Ok((Target::Stdio(Stdio { program, args, cwd, env: env.0.into_values().collect() }), reach))
    }

    /// `env_vars`, then `envFile`, then `env`.
    fn declared(&mut self, entry: &StdioEntry) -> Result<Environment> {
        let mut declared = Environment::default();
        for name in &entry.env_vars {
            if let Some(value) = self.variable(name) {
                declared.set(name, value);
            }
        }
        for (name, value) in self.env_file(entry)?.iter().flat_map(|variables| variables.iter()) {
            declared.set(name, self.hide(value));
        }
        for (name, value) in &entry.env {
            declared.set(name, self.text(&format!("env.{name}"), value)?);
        }
        Ok(declared)
    }

    fn env_file(&mut self, entry: &StdioEntry) -> Result<Option<std::sync::Arc<Variables>>> {
        let definition = &*self.facts.definition;
        let Some(written) = entry.env_file.as_ref().filter(|_| definition.env_file.is_none())
        else {
            return definition.env_file.clone().transpose();
        };
        let path = definition.folders.path(self.text("envFile", written)?);
        let root = &definition.folders.workspace;
        let real = platform::canonicalize(&path).unwrap_or_else(|_| path.clone());
        if self.facts.is_from_project && (real.starts_with(root) || path.starts_with(root)) {
            let error = self.error(
                "envFile",
                "`envFile` reaches into the workspace through a variable, so no approval covers it",
            );
            return Err(
                error.hint("write its path from the workspace root, or with ${workspaceFolder}")
            );
        }
        read_env_file(&path, definition.spots.get("envFile")).map(Some)
    }

    fn directory(&mut self, entry: &StdioEntry) -> Result<(PathBuf, Reach)> {
        let definition = &*self.facts.definition;
        let Some(written) = &entry.cwd else {
            return Ok((definition.folders.workspace.clone(), Reach::Workspace));
        };
        let text = definition.folders.with_home(self.text("cwd", written)?);
        let references = definition.entry.template(written).references();
        let is_fixed = Path::new(&text).is_absolute()
            && !references
                .iter()
                .any(|found| matches!(found, Reference::Workspace | Reference::WorkspaceName));
        let cwd = definition.folders.path(text);
        if !cwd.is_dir() {
            let hint = format!(
                "create it, or correct `cwd`; a relative path starts at {}",
                definition.folders.base().display()
            );
            return Err(self
                .error("cwd", format!("`cwd` is not a directory: {written}"))
                .hint(hint));
        }
        let serves_all =
            entry.shared && is_fixed && matches!(self.facts.scope, Scope::User | Scope::Builtin);
        Ok((cwd, if serves_all { Reach::AllWorkspaces } else { Reach::Workspace }))
    }

    /// The executable, and any arguments that were written into `command` along with it. A real
    /// path with spaces is tried first.
    fn program(&mut self, command: &str, declared: &Environment) -> Result<(PathBuf, Vec<String>)> {
        let (caller, folders) = (self.caller, &self.facts.definition.folders);
        // An entry sets `PATH` so that its command is found there.
        let own = declared.0.contains_key("PATH").then(|| {
            let extensions =
                caller.env.get("PATHEXT").map(|list| ("PATHEXT".to_owned(), list.to_owned()));
            Env::new(
                extensions
                    .into_iter()
                    .chain(declared.0.values().cloned())
                    .collect::<HashMap<_, _>>(),
            )
        });
        let find = |name: &str| {
            own.iter()
                .chain([&caller.env])
                .find_map(|env| platform::find_program(name, env, folders.base()))
        };
        let whole = folders.with_home(self.text("command", command)?);
        if let Some(program) = find(&whole) {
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
        let words = written.iter().map(|word| Ok(folders.with_home(self.text("command", word)?)));
        let mut words = words.collect::<Result<Vec<_>>>()?.into_iter();
        let first = words.next().unwrap_or(whole);
        match find(&first) {
            Some(program) => Ok((program, words.collect())),
            None => Err(self.not_found(command, &first)),
        }
    }

    fn not_found(&self, written: &str, name: &str) -> Error {
        let base = self.facts.definition.folders.base();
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
