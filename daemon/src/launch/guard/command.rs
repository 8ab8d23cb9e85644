//! Looks through a command line for code that it would take from the workspace.
//!
//! It follows wrappers and shell lines, and judges each program by what `tools` knows of it. It
//! cannot see what an unknown program does with its working directory once it runs.

use std::fs;
use std::path::{Path, PathBuf, is_separator};

use super::Guard;
use super::tools::{self, Tool};
use crate::launch::program_name;
use crate::settings::{MAX_FILE, PROJECT_VARIABLES, read_text};

/// How deep shell lines may nest, and how long a wrapper script may be to be read.
const MAX_DEPTH: usize = 8;
const MAX_SCRIPT: u64 = 64 << 10;

/// The error says what would be loaded from the workspace.
type Finding = Result<(), String>;

#[derive(Clone)]
pub struct Inspection<'a> {
    guard: &'a Guard<'a>,
    cwd: PathBuf,
    depth: usize,
}

/// A `python -m` or `python -c` command, split up.
pub struct PythonCommand {
    pub options: Vec<String>,
    pub is_module: bool,
    /// The module or the code.
    pub target: String,
    /// Where the target's own arguments begin.
    pub rest: usize,
}

impl<'a> Inspection<'a> {
    pub fn new(guard: &'a Guard<'a>, cwd: PathBuf) -> Self {
        Self { guard, cwd, depth: 0 }
    }

    fn is_inside(&self) -> bool {
        self.guard.controls(".", &self.cwd)
    }

    /// Whether the workspace decides what `word` leads to. A word that starts with a shell's
    /// variable leads wherever the user pointed that.
    fn controls(&self, word: &str) -> bool {
        let path = word.strip_prefix("file://").or(word.strip_prefix("file:")).unwrap_or(word);
        !path.starts_with(['$', '~', '%'])
            && !path.contains("://")
            && self.guard.controls(path, &self.cwd)
    }

    fn has(&self, word: &str) -> bool {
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

    fn refuse_project_files(&self, program: &str, names: &[&str]) -> Finding {
        match names.iter().find(|name| !self.project_files(name).is_empty()) {
            Some(name) => Err(format!("`{program}` would load the workspace's `{name}`")),
            None => Ok(()),
        }
    }

    fn refuse_script(&self, program: &str, script: Option<&String>) -> Finding {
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

    /// The commands in the user's own shell script, which runs in the workspace too.
    fn wrapper_script(&self, program: &Path) -> Finding {
        let Some(script) = read_text(program, MAX_SCRIPT).ok().flatten() else { return Ok(()) };
        let shebang = script.text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let is_shell =
            |word| tools::known(&program_name(word)).is_some_and(|(tool, _)| tool == Tool::Shell);
        match shebang.is_some_and(|line| line.split_whitespace().any(is_shell)) {
            true => self.shell_line(&script.text),
            false => Ok(()),
        }
    }

    fn nested(&self) -> Self {
        Self { depth: self.depth + 1, ..self.clone() }
    }

    /// The same inspection after a change of directory.
    fn moved(&self, directory: &str) -> Self {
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

    fn shell(&self, name: &str, args: &[String]) -> Finding {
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

    fn shell_line(&self, line: &str) -> Finding {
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

    /// `Some` for a Python command that would import from the working directory in the workspace.
    pub fn python_from_cwd(&self, program: &str, args: &[String]) -> Option<PythonCommand> {
        tools::known(&program_name(program)).filter(|(tool, _)| *tool == Tool::Python)?;
        parse_python(args).ok().filter(|_| self.is_inside())
    }

    /// For a Python command that cannot be rewritten, since a wrapper or a shell starts it.
    fn python(&self, name: &str, args: &[String]) -> Finding {
        let command = match parse_python(args) {
            Ok(command) => command,
            Err(script) => return self.refuse_script(name, args.get(script)),
        };
        let is_isolated = command.options.iter().any(|option| option == "-I" || option == "-P");
        let is_module = |path: &Path| {
            let extension = path.extension().and_then(|extension| extension.to_str());
            matches!(extension, Some("py" | "pyc" | "so" | "pyd"))
        };
        let files = |directory: &Path| {
            fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        // A directory without `__init__.py` is a package too.
        let is_importable =
            |path: PathBuf| is_module(&path) || files(&path).any(|file| is_module(&file));
        match !is_isolated && self.is_inside() && files(&self.cwd).any(is_importable) {
            true => Err(format!("`{name}` would import modules from the workspace")),
            false => Ok(()),
        }
    }

    fn node(&self, args: &[String]) -> Finding {
        let script = self.node_options(args)?;
        self.refuse_script("node", script)
    }

    /// Checks Node's own options, and returns the script that follows them.
    fn node_options<'w>(&self, args: &'w [String]) -> Result<Option<&'w String>, String> {
        let loads = ["-r", "--require", "--import", "--loader", "--experimental-loader"];
        let evaluates = ["-e", "--eval", "-p", "--print"];
        let mut words = args.iter();
        while let Some(word) = words.next() {
            let (option, attached) =
                word.split_once('=').map_or((&**word, None), |(a, b)| (a, Some(b)));
            if !word.starts_with('-') {
                return Ok(Some(word));
            } else if option == "--run" {
                self.refuse_project_files("node", &["package.json"])?;
                return Ok(None);
            } else if !loads.contains(&option) && !evaluates.contains(&option) {
                continue;
            }
            let value = attached.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
            let is_inline = evaluates.contains(&option);
            let is_absolute = Path::new(value).is_absolute() || value.starts_with("file:");
            if is_absolute && self.controls(value)
                || !is_absolute && value.contains("./") && self.is_inside()
            {
                return Err("`node` would load a module from the workspace".to_owned());
            } else if !is_absolute
                && (!is_inline || value.contains("require") || value.contains("import"))
            {
                self.refuse_project_files("node", &["node_modules", "package.json"])?;
            }
            if is_inline {
                return Ok(None);
            }
        }
        Ok(None)
    }

    fn java(&self, args: &[String]) -> Finding {
        let options = ["-jar", "-cp", "-classpath", "--class-path"];
        let named = args.windows(2).find(|pair| options.contains(&pair[0].as_str()));
        // Without any of these, classes come from the working directory.
        let mut class_path = std::env::split_paths(named.map_or(".", |pair| &pair[1]));
        match class_path.any(|entry| self.controls(&entry.to_string_lossy())) {
            true => Err("`java` would load classes from the workspace".to_owned()),
            false => Ok(()),
        }
    }
}

/// Without `-m` or `-c`, the error is the position of the script.
fn parse_python(args: &[String]) -> Result<PythonCommand, usize> {
    let mut index = 0;
    while let Some(word) = args.get(index).filter(|word| word.starts_with('-')) {
        // In a cluster such as `-um`, the first option that takes a value ends it.
        let valued = word.find(['m', 'c', 'W', 'X']).filter(|_| !word.starts_with("--"));
        let Some((flags, tail)) = valued.map(|position| word.split_at(position)) else {
            index += 1;
            continue;
        };
        let rest = index + if tail.len() == 1 { 2 } else { 1 };
        if tail.starts_with(['m', 'c']) {
            let target =
                if tail.len() == 1 { args.get(index + 1).ok_or(rest)? } else { &tail[1..] };
            let mut options = args[..index].to_vec();
            options.extend((flags != "-").then(|| flags.to_owned()));
            let (is_module, target) = (tail.starts_with('m'), target.to_owned());
            return Ok(PythonCommand { options, is_module, target, rest });
        }
        index = rest;
    }
    Err(index)
}
