//! What the options of Python, Node and Java make them load.

use std::fs;
use std::path::{Path, PathBuf};

use super::command::{Finding, Inspection};
use super::tools::{self, Tool};
use crate::launch::program_name;

/// A `python -m` or `python -c` command, split up.
pub struct PythonCommand {
    pub options: Vec<String>,
    pub is_module: bool,
    /// The module or the code.
    pub target: String,
    /// Where the target's own arguments begin.
    pub rest: usize,
}

impl Inspection<'_> {
    /// `Some` for a Python command that would import from the working directory in the workspace.
    pub fn python_from_cwd(&self, program: &str, args: &[String]) -> Option<PythonCommand> {
        tools::known(&program_name(program)).filter(|(tool, _)| *tool == Tool::Python)?;
        parse_python(args).ok().filter(|_| self.is_inside())
    }

    /// For a Python command that cannot be rewritten, since a wrapper or a shell starts it.
    pub fn python(&self, name: &str, args: &[String]) -> Finding {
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

    pub fn node(&self, args: &[String]) -> Finding {
        let script = self.node_options(args)?;
        self.refuse_script("node", script)
    }

    /// Checks Node's own options, and returns the script that follows them.
    pub fn node_options<'w>(&self, args: &'w [String]) -> Result<Option<&'w String>, String> {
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

    pub fn java(&self, args: &[String]) -> Finding {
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
