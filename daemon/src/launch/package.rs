//! Recognises the common forms of `npx` and `uvx`. Any other form runs as it is written.

use super::environment::{Environment, Origin, is_registry_credential};
use super::{Command, program_name};
use crate::settings::StdioEntry;

/// With one of these, `uvx` does more than install a package and run it.
const UV_EXTRAS: [&str; 5] =
    ["UV_ENV_FILE", "UV_WORKING_DIR", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_NO_CACHE"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Npx,
    Uvx,
}

/// A package from a registry, and which of its programs to run.
#[derive(Clone, PartialEq)]
pub struct PackageRequest {
    pub runner: Runner,
    pub name: String,
    /// Python's optional features, with their brackets.
    pub extras: String,
    /// What follows the name, such as `@latest`, `@^1.2` or `>=2`. It may be empty.
    pub constraint: String,
    /// The requirements of `uvx --with`.
    pub with: Vec<String>,
    /// The version that `uvx --python` names.
    pub python: Option<String>,
    /// The program, when the command names one apart from the package.
    pub bin: Option<String>,
    pub args: Vec<String>,
    /// The variables with registry logins, which the installer needs and the server does not.
    pub installer_variables: Vec<String>,
}

impl PackageRequest {
    pub(super) fn parse(command: &Command, env: &Environment) -> Option<Self> {
        let mut request = Self::of_words(&command.program.to_string_lossy(), &command.args)?;
        if request.runner == Runner::Uvx && UV_EXTRAS.iter().any(|name| env.get(name).is_some()) {
            return None;
        }
        let logins = env
            .iter()
            .filter(|found| found.origin == Origin::Runner && is_registry_credential(&found.name));
        request.installer_variables = logins.map(|found| found.name.clone()).collect();
        Some(request)
    }

    /// What a command asks for, if it is one of the common forms.
    pub fn of_words(program: &str, args: &[String]) -> Option<Self> {
        match (program_name(program).as_str(), args) {
            ("npx", _) => npx(args),
            ("uvx", _) => uvx(args),
            ("uv", [tool, run, rest @ ..]) if tool == "tool" && run == "run" => uvx(rest),
            _ => None,
        }
    }

    /// The package and its constraint, as the installer takes them.
    pub fn requirement(&self) -> String {
        format!("{}{}{}", self.name, self.extras, self.constraint)
    }

    /// All that decides what is installed, as a command line.
    pub fn summary(&self) -> String {
        let mut words = vec![if self.runner == Runner::Npx { "npx" } else { "uvx" }.to_owned()];
        words.extend(self.python.iter().map(|python| format!("--python {python}")));
        words.extend(self.with.iter().map(|with| format!("--with {with}")));
        words.push(self.requirement());
        words.join(" ")
    }

    /// Whether it names one version, which never moves.
    pub fn is_exact(&self) -> bool {
        match self.runner {
            Runner::Npx => {
                self.constraint.strip_prefix('@').is_some_and(|v| semver::Version::parse(v).is_ok())
            }
            Runner::Uvx => {
                self.constraint.starts_with("==") && !self.constraint.contains(['*', ','])
            }
        }
    }

    /// The same request for exactly `version`, or for the newest one.
    pub fn at(&self, version: Option<&str>) -> Self {
        let sign = if self.runner == Runner::Npx { "@" } else { "==" };
        let constraint = version.map(|version| format!("{sign}{version}")).unwrap_or_default();
        Self { constraint, ..self.clone() }
    }

    fn new(runner: Runner, name: &str, constraint: &str, args: &[String]) -> Self {
        Self {
            runner,
            name: name.to_owned(),
            extras: String::new(),
            constraint: constraint.to_owned(),
            with: Vec::new(),
            python: None,
            bin: None,
            args: args.to_vec(),
            installer_variables: Vec::new(),
        }
    }
}

/// Whether an entry, as it is written, runs `npx` or `uvx` and does not opt out of direct starts.
pub fn is_package_runner(entry: &StdioEntry) -> bool {
    let words = entry.command.split(' ').chain(entry.args.iter().take(1).map(String::as_str));
    let names: Vec<_> = words.map(program_name).collect();
    entry.direct != Some(false)
        && (names.iter().any(|name| name == "npx" || name == "uvx")
            || names.windows(2).any(|pair| pair == ["uv", "tool"]))
}

/// The options before a runner's first operand, each with its value.
struct Options<'a> {
    values: Vec<(&'a str, &'a str)>,
    operand: &'a str,
    rest: &'a [String],
}

impl<'a> Options<'a> {
    /// `None` when there is an option that is neither a `switch` nor `valued`.
    fn parse(mut words: &'a [String], switches: &[&str], valued: &[&str]) -> Option<Self> {
        let mut values = Vec::new();
        loop {
            let (word, mut rest) = words.split_first()?;
            let (name, attached) = word.split_once('=').unzip();
            if valued.contains(&name.unwrap_or(word)) {
                let value = attached.or_else(|| rest.split_off_first().map(String::as_str))?;
                values.push((name.unwrap_or(word), value));
            } else if !word.starts_with('-') {
                return Some(Self { values, operand: word, rest });
            } else if !switches.contains(&word.as_str()) {
                return None;
            }
            words = rest;
        }
    }

    fn all(&self, names: &[&str]) -> Vec<&'a str> {
        self.values.iter().filter(|(name, _)| names.contains(name)).map(|(_, v)| *v).collect()
    }
}

fn consists_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// A name in a registry or of a program, and not a path or an archive.
fn is_name(text: &str) -> bool {
    let archives = [".tgz", ".tar", ".gz", ".zip", ".whl", ".py"];
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && consists_of(text, "._-")
        && !archives.iter().any(|ending| text.ends_with(ending))
}

fn npx(words: &[String]) -> Option<PackageRequest> {
    let switches = ["-y", "--yes", "--yes=true", "-q", "--quiet", "--silent", "--"];
    let options = Options::parse(words, &switches, &["-p", "--package"])?;
    let (spec, bin) = match options.all(&["-p", "--package"])[..] {
        [] => (options.operand, None),
        [spec] if is_name(options.operand) => (spec, Some(options.operand.to_owned())),
        _ => return None,
    };
    let end = spec.match_indices('@').map(|(at, _)| at).find(|at| *at > 0).unwrap_or(spec.len());
    let (name, constraint) = spec.split_at(end);
    let is_package = match name.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(a, b)| is_name(a) && is_name(b)),
        None => is_name(name),
    };
    // npm takes `@.`, `@~/x` and `@x.tgz` for paths.
    let range = constraint.get(1..).unwrap_or_default();
    let is_range = consists_of(range, ".+-^~<>=*| ")
        && !range.starts_with('.')
        && ![".tgz", ".tar", ".gz"].iter().any(|ending| range.ends_with(ending));
    (is_package && is_range).then(|| PackageRequest {
        bin,
        ..PackageRequest::new(Runner::Npx, name, constraint, options.rest)
    })
}

/// The name, extras and constraint of a Python requirement, in which `@1.2` means `==1.2`.
fn python_requirement(spec: &str) -> Option<(&str, &str, String)> {
    let (name, rest) = spec.split_at(spec.find(|c| "[@<>=!~".contains(c)).unwrap_or(spec.len()));
    let (extras, rest) = rest.split_at(if rest.starts_with('[') { rest.find(']')? + 1 } else { 0 });
    let constraint = match rest.strip_prefix('@') {
        Some("latest") => String::new(),
        Some(version) if version.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("=={version}")
        }
        Some(_) => return None,
        None => rest.to_owned(),
    };
    let is_plain = consists_of(extras, "[],._-") && consists_of(&constraint, ".+!<>=~*,");
    (is_name(name) && is_plain).then_some((name, extras, constraint))
}

fn uvx(words: &[String]) -> Option<PackageRequest> {
    let valued = ["--from", "--with", "-w", "--python", "-p"];
    let options = Options::parse(words, &["-q", "--quiet", "--no-progress", "--"], &valued)?;
    let (spec, bin) = match options.all(&["--from"])[..] {
        [] => (options.operand, None),
        [spec] if is_name(options.operand) => (spec, Some(options.operand)),
        _ => return None,
    };
    let (name, extras, constraint) = python_requirement(spec)?;
    let with = options.all(&["--with", "-w"]).into_iter().map(|spec| {
        python_requirement(spec).map(|(name, extras, range)| format!("{name}{extras}{range}"))
    });
    let python = match options.all(&["--python", "-p"])[..] {
        [] => None,
        [version] if version.split('.').all(|part| part.parse::<u8>().is_ok()) => Some(version),
        _ => return None,
    };
    // `uvx python` starts an interpreter, and no package's program.
    let bin = bin.unwrap_or(name);
    if ["python", "pypy"].contains(&bin.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    {
        return None;
    }
    Some(PackageRequest {
        extras: extras.to_owned(),
        with: with.collect::<Option<_>>()?,
        python: python.map(str::to_owned),
        bin: Some(bin.to_owned()),
        ..PackageRequest::new(Runner::Uvx, name, &constraint, options.rest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<PackageRequest> {
        let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
        PackageRequest::of_words(&words[0], &words[1..])
    }

    #[test]
    fn common_forms_are_understood() {
        for (line, summary, bin, args, is_exact) in [
            ("npx -y @a/b . -y", "npx @a/b", None, ". -y", false),
            ("/bin/npx b@latest", "npx b@latest", None, "", false),
            ("npx.cmd --yes -- @a/b@1.2.3 x", "npx @a/b@1.2.3", None, "x", true),
            ("npx -y --package=a@^1 b x", "npx a@^1", Some("b"), "x", false),
            ("uvx a --b c", "uvx a", Some("a"), "--b c", false),
            ("uvx a.b@latest", "uvx a.b", Some("a.b"), "", false),
            ("uv tool run a[x]@1.2", "uvx a[x]==1.2", Some("a"), "", true),
            (
                "uvx -p 3.12 --with=c --from a>=2 b",
                "uvx --python 3.12 --with c a>=2",
                Some("b"),
                "",
                false,
            ),
        ] {
            let request = parse(line).expect(line);
            assert_eq!(request.summary(), summary);
            assert_eq!((request.bin.as_deref(), &*request.args.join(" ")), (bin, args), "{line}");
            assert_eq!(request.is_exact(), is_exact, "{line}");
        }
    }

    #[test]
    fn other_forms_are_left_as_written() {
        for line in [
            "npx",
            "npx -y",
            "npx .",
            "npx ./a",
            "npx user/repo",
            "npx github:a/b",
            "npx a.tgz",
            "npx a@file:b",
            "npx a@.",
            "npx a@npm:b",
            "npx --registry=x a",
            "npx -c a",
            "npx -p a -p b c",
            "npx é",
            "uvx --from . a",
            "uvx --from git+https://h/a a",
            "uvx python -m a",
            "uvx a@https://h/a",
            "uvx --with ./b a",
            "uvx -p ./python a",
            "uvx --index x a",
            "uvx a.py",
            "uv run a",
            "node a",
        ] {
            assert!(parse(line).is_none(), "{line}");
        }
    }
}
