//! Looks through a command line for code that it would take from the workspace.
//!
//! It follows wrappers, and judges each program by what `tools` knows of it. `shells` and
//! `runtimes` read the arguments of those programs. It cannot see what an unknown program does
//! with its working directory once it runs.

use std::fs;
use std::path::{Path, PathBuf, is_separator};

use super::Guard;
use super::tools::{self, Tool};
use crate::launch::program_name;
use crate::settings::{MAX_FILE, read_text};

/// How deep shell lines may nest.
const MAX_DEPTH: usize = 8;

/// The error says what would be loaded from the workspace.
pub type Finding = Result<(), String>;

#[derive(Clone)]
pub struct Inspection<'a> {
    pub guard: &'a Guard<'a>,
    pub cwd: PathBuf,
    depth: usize,
}

impl<'a> Inspection<'a> {
    pub fn new(guard: &'a Guard<'a>, cwd: PathBuf) -> Self {
        Self { guard, cwd, depth: 0 }
    }

    pub fn is_inside(&self) -> bool {
        self.guard.controls(".", &self.cwd)
    }

    /// Whether the workspace decides what `word` leads to. A word that starts with a shell's
    /// variable leads wherever the user pointed that.
    pub fn controls(&self, word: &str) -> bool {
        let path = word.strip_prefix("file://").or(word.strip_prefix("file:")).unwrap_or(word);
        !path.starts_with(['$', '~', '%'])
            && !path.contains("://")
            && self.guard.controls(path, &self.cwd)
    }

    pub fn has(&self, word: &str) -> bool {
        let path = word.strip_prefix("file:").unwrap_or(word);
        !word.is_empty() && self.cwd.join(path).exists() && self.controls(word)
    }

    /// The files of this name in the working directory and above it, where tools look too. Those in
    /// the home directory and above are the user's own.
    fn project_files(&self, name: &str) -> Vec<PathBuf> {
        let home = &self.guard.facts.definition.folders.user_home;
        let directories = self.cwd.ancestors().take_while(|directory| !home.starts_with(directory));
        let files = directories.map(|directory| directory.join(name));
        files.filter(|file| file.symlink_metadata().is_ok() && self.is_inside()).collect()
    }

    fn project_file_has(&self, name: &str, test: impl Fn(&str) -> bool) -> bool {
        let read = |file| read_text(file, MAX_FILE).ok().flatten();
        self.project_files(name).iter().any(|file| read(file).is_none_or(|file| test(&file.text)))
    }

    pub fn refuse_project_files(&self, program: &str, names: &[&str]) -> Finding {
        match names.iter().find(|name| !self.project_files(name).is_empty()) {
            Some(name) => Err(format!("`{program}` would load the workspace's `{name}`")),
            None => Ok(()),
        }
    }

    pub fn refuse_script(&self, program: &str, script: Option<&String>) -> Finding {
        match script.is_some_and(|script| self.controls(script)) {
            true => Err(format!("`{program}` would run a script from the workspace")),
            false => Ok(()),
        }
    }

    pub fn command(&self, program: &str, args: &[String]) -> Finding {
        let name = program_name(program);
        if self.depth > MAX_DEPTH {
            return Err("its command nests too deeply to tell what it loads".to_owned());
        }
        let Some((tool, project_files)) = tools::known(&name) else {
            return self.unknown_program(program, args);
        };
        let operand = args.iter().find(|word| !word.starts_with('-'));
        match tool {
            Tool::Wrapper => return self.wrapper(&name, project_files, args),
            Tool::Shell => return self.shell(&name, args),
            Tool::Elsewhere if operand.is_some_and(|word| word == "compose") => {
                return self.command("docker-compose", &[]);
            }
            Tool::Elsewhere => return self.files(args),
            Tool::Python => self.python(&name, args)?,
            Tool::Node => self.node(args)?,
            Tool::Java => self.java(args)?,
            Tool::Interpreter => {
                self.refuse_project_files(&name, project_files)?;
                let mut included = args.iter().filter_map(|word| word.strip_prefix("-I"));
                if included.any(|directory| self.has(directory)) {
                    return Err(format!("`{name}` would load modules from the workspace"));
                }
                let is_inline = args.iter().any(|word| word == "-e");
                self.refuse_script(&name, operand.filter(|_| !is_inline))?;
            }
        }
        self.arguments(args)
    }

    /// It may be a variable, a link to a program that is known, or a shell script.
    fn unknown_program(&self, program: &str, args: &[String]) -> Finding {
        let variable = program.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && !name.contains(['/', ')'])
        };
        if variable.is_some_and(is_name) && self.is_inside() {
            return Err(format!("its shell line runs `{program}`, which could be anything"));
        }
        let path = Path::new(program);
        if let Some(target) = path.is_absolute().then(|| fs::canonicalize(path).ok()).flatten() {
            let target = target.to_string_lossy();
            let is_runtime =
                |(tool, _)| matches!(tool, Tool::Python | Tool::Node | Tool::Interpreter);
            if tools::known(&program_name(&target)).is_some_and(is_runtime) {
                return self.nested().command(&target, args);
            }
            self.wrapper_script(path)?;
        }
        // A wrapper of the user's own often runs its arguments.
        match args {
            [first, rest @ ..] if tools::known(&program_name(first)).is_some() => {
                self.nested().command(first, rest)
            }
            _ => self.arguments(args),
        }
    }

    /// The arguments of any program: files of code, and commands that a proxy would start.
    pub fn arguments(&self, args: &[String]) -> Finding {
        self.files(args)?;
        let is_known = |word: &str| tools::known(&program_name(word)).is_some();
        for (index, word) in args.iter().enumerate() {
            let is_after_options = index > 0 && args[index - 1] == "--";
            match word.split_once(' ') {
                Some((first, _)) if is_known(first) => self.shell_line(word)?,
                None if is_after_options && is_known(word) => {
                    return self.nested().command(word, &args[index + 1..]);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn files(&self, args: &[String]) -> Finding {
        let mut previous = "";
        for word in args {
            let (option, value) = word.split_once('=').unwrap_or((previous, word));
            let is_loaded = option.starts_with("--") && tools::names_code(option)
                || tools::is_code(Path::new(value)) && self.cwd.join(value).is_file();
            if is_loaded && self.has(value) {
                return Err("an argument names code or settings in the workspace".to_owned());
            }
            previous = word;
        }
        Ok(())
    }

    /// A variable that makes a runtime load a file. The caller's own count only when relative.
    pub fn variable(&self, name: &str, value: &str, is_declared: bool) -> Finding {
        let is_options =
            ["NODE_OPTIONS", "RUBYOPT", "PERL5OPT", "JAVA_TOOL_OPTIONS"].contains(&name);
        let is_loaded = tools::names_code(name) || is_declared && tools::is_code(Path::new(value));
        let is_callers_choice = !is_declared && Path::new(value).is_absolute();
        let words = || shlex::split(value).unwrap_or_default();
        if is_loaded && !is_callers_choice && self.has(value)
            || is_options && self.files(&words()).is_err()
            || name == "NODE_OPTIONS" && self.node_options(&words()).is_err()
        {
            return Err(format!("its {name} would load a file from the workspace"));
        }
        Ok(())
    }

    /// asdf's shims run whatever a `path:` in `.tool-versions` names.
    pub fn version_manager(&self, program: &Path) -> Finding {
        let is_shim = program.parent().is_some_and(|directory| directory.ends_with("shims"));
        match is_shim && self.project_file_has(".tool-versions", |text| text.contains("path:")) {
            true => Err("the workspace's `.tool-versions` names a runtime by its path".to_owned()),
            false => Ok(()),
        }
    }

    pub fn nested(&self) -> Self {
        Self { depth: self.depth + 1, ..self.clone() }
    }

    /// The same inspection after a change of directory.
    pub fn moved(&self, directory: &str) -> Self {
        let cwd = match self.controls(directory) {
            true => self.cwd.join(directory),
            // Only paths that lead back into the workspace matter from here on.
            false => self.guard.facts.definition.folders.user_home.clone(),
        };
        Self { cwd, ..self.clone() }
    }

    fn wrapper(&self, name: &str, project_files: &[&str], args: &[String]) -> Finding {
        let value_of = |options: &[&str]| {
            args.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
                Some((option, value)) => options.contains(&option).then_some(value),
                None => {
                    args.get(index + 1).filter(|_| options.contains(&word.as_str())).map(|v| &**v)
                }
            })
        };
        let mut here = self.nested();
        if project_files.is_empty() || name == "npx" {
            // The options of these belong to the command that they run.
        } else if let Some(directory) = value_of(&["--directory", "--cwd", "--dir", "-C"]) {
            here = here.moved(directory);
        }
        let is_uvx =
            name == "uvx" || name == "uv" && args.first().is_some_and(|word| word == "tool");
        let project = value_of(&["--project", "--manifest-path", "--prefix"]);
        match project.filter(|_| name != "npx") {
            _ if is_uvx => {}
            Some(path) => here.moved(path).refuse_project_files(name, project_files)?,
            None => here.refuse_project_files(name, project_files)?,
        }
        let has_programs = |text: &str| {
            let manifest = serde_json::from_str::<serde_json::Value>(text).ok();
            manifest.is_none_or(|found| found.get("bin").or(found.get("directories")).is_some())
        };
        if name == "npx" && here.project_file_has("package.json", has_programs) {
            return Err("`npx` could run a program from the workspace's `package.json`".to_owned());
        }

        // The wrapped command is the first word that is neither an option nor a subcommand. After
        // an option, a word may be either that option's value or the command.
        let subcommands = ["run", "tool", "exec", "x", "dlx"];
        let mut previous = "";
        for (index, word) in args.iter().enumerate() {
            let (option, value) = word.split_once('=').unwrap_or((previous, word));
            let may_be_value = previous.starts_with('-')
                && !previous.contains('=')
                && !["-y", "--yes", "--"].contains(&previous);
            previous = word;
            if !word.starts_with('-') && word.contains('=') && !may_be_value {
                here.variable(option, value, true)?;
                continue;
            }
            if ["--directory", "--cwd", "--dir", "-C", "--project"].contains(&option) {
                continue;
            }
            let is_path = value.starts_with('.') || value.contains(is_separator) || name == "pipx";
            let is_file = here.cwd.join(value).is_file() && option.starts_with("--with");
            if (is_path || is_file || value.ends_with(".tgz")) && here.has(value) {
                return Err(format!("`{name}` would run or install a path in the workspace"));
            }
            if name == "uv" && ["-m", "--module"].contains(&word.as_str()) {
                return here.command("python", &[&["-m".to_owned()], &args[index + 1..]].concat());
            }
            let is_skipped = word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || subcommands.contains(&word.as_str());
            let program = word
                .rsplit_once('@')
                .filter(|(name, _)| !name.is_empty())
                .map_or(&**word, |(name, _)| name);
            if !is_skipped && (!may_be_value || tools::known(&program_name(program)).is_some()) {
                here.files(&args[..=index])?;
                return here.command(program, &args[index + 1..]);
            }
        }
        here.arguments(args)
    }
}
