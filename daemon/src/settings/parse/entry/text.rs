//! What can be told from an entry's strings without expanding them.

use std::collections::BTreeSet;

use super::{Entry, Transport};
use crate::settings::parse::credentials::{self, MASK};
use crate::settings::parse::template::{Reference, Template};

impl Entry {
    /// Visits each string in which references are expanded. `visit` gets its key, such as
    /// `args[1]`, and the variable, header or flag that it is the value of.
    pub fn visit(&mut self, mut visit: impl FnMut(&str, &str, &mut String)) {
        match &mut self.transport {
            Transport::Stdio(stdio) => {
                visit("command", "", &mut stdio.command);
                let mut flag = String::new();
                for (index, argument) in stdio.args.iter_mut().enumerate() {
                    let is_flag = argument.starts_with('-') && !argument.contains(['=', ' ']);
                    let next = if is_flag { argument.clone() } else { String::new() };
                    visit(&format!("args[{index}]"), &std::mem::replace(&mut flag, next), argument);
                }
                stdio.cwd.iter_mut().for_each(|cwd| visit("cwd", "", cwd));
                stdio.env_file.iter_mut().for_each(|file| visit("envFile", "", file));
                for (name, value) in &mut stdio.env {
                    visit(&format!("env.{name}"), name, value);
                }
            }
            Transport::Remote(remote) => remote.visit(&mut visit),
        }
    }

    /// Each string in which references are expanded, after its key.
    pub fn texts(&self) -> Vec<(String, String)> {
        let mut texts = Vec::new();
        self.clone().visit(|key, _, text| texts.push((key.to_owned(), std::mem::take(text))));
        texts
    }

    /// One of the entry's own strings, which were checked when it was parsed.
    pub fn template<'a>(&self, text: &'a str) -> Template<'a> {
        let parsed = self.expand_variables.then(|| Template::parse(text).ok()).flatten();
        parsed.unwrap_or_else(|| Template::literal(text))
    }

    pub(super) fn is_literal(&self, text: &str) -> bool {
        self.template(text).references().is_empty()
    }

    /// Everything of the caller's that the entry can read, by any key.
    pub fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        for (_, text) in self.texts() {
            for reference in self.template(&text).references() {
                match reference {
                    Reference::Variable(name) => needs.variables.insert(name.to_owned()),
                    Reference::Secret(name) if !self.secret_commands.contains_key(name) => {
                        needs.secrets.insert(name.to_owned())
                    }
                    _ => false,
                };
            }
        }
        match &self.transport {
            Transport::Stdio(stdio) => needs.variables.extend(stdio.env_vars.iter().cloned()),
            Transport::Remote(remote) => {
                let named =
                    remote.bearer_token_env_var.iter().chain(remote.env_http_headers.values());
                needs.variables.extend(named.cloned());
            }
        }
        needs
    }

    /// Replaces what looks like a literal credential. `replace` gets its key and the credential.
    pub fn replace_credentials(&mut self, mut replace: impl FnMut(&str, &str) -> String) {
        self.visit(|key, name, text| {
            *text = credentials::replace_literals(name, text, |literal| replace(key, literal));
        });
    }

    /// What looks like a literal credential, each after its key.
    pub fn credentials(&self) -> Vec<(String, String)> {
        let mut found = Vec::new();
        self.clone().replace_credentials(|key, literal| {
            found.push((key.to_owned(), literal.to_owned()));
            String::new()
        });
        found
    }

    /// The entry without its literal credentials.
    pub fn masked(&self) -> Entry {
        let mut masked = self.clone();
        masked.replace_credentials(|_, _| MASK.to_owned());
        masked
    }

    /// The command line or URL. Call it on a [masked](Self::masked) entry to show it.
    pub fn target(&self) -> String {
        match &self.transport {
            Transport::Stdio(stdio) => quote_command(&stdio.command, &stdio.args),
            Transport::Remote(remote) => remote.url.clone(),
        }
    }

    /// Whether this entry is Clarvis's own bridge, as another host would start it.
    pub fn is_bridge(&self) -> bool {
        self.stdio().is_some_and(|stdio| runs_bridge(&stdio.command, &stdio.args))
    }
}

/// The names of the variables and secrets that an entry refers to.
#[derive(Default)]
pub struct Needs {
    pub variables: BTreeSet<String>,
    pub secrets: BTreeSet<String>,
}

/// For people to read: a word is quoted only where its ends would be unclear.
fn quote_command(command: &str, args: &[String]) -> String {
    let quote = |word: &str| match word.is_empty()
        || word.contains(|c: char| c.is_whitespace() || c == '\'')
    {
        true => format!("'{}'", word.replace('\'', r"'\''")),
        false => word.to_owned(),
    };
    let words = std::iter::once(command).chain(args.iter().map(String::as_str));
    words.map(quote).collect::<Vec<_>>().join(" ")
}

/// Whether a command line runs `clarvis mcp serve` here, directly or through a shell.
pub fn runs_bridge(command: &str, args: &[String]) -> bool {
    let is = |word: &str, program: &str| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_ascii_lowercase();
        name.strip_suffix(".exe").unwrap_or(&name) == program
    };
    // These reach another machine's daemon.
    if ["ssh", "docker", "podman", "kubectl", "wsl"].iter().any(|program| is(command, program)) {
        return false;
    }
    let line = std::iter::once(command).chain(args.iter().map(String::as_str));
    let words = line.flat_map(|text| text.split([' ', '\t', '\n', '"', '\'', ';', '&']));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    // After an option such as `--directory`, a path that ends in `clarvis` is that option's value.
    let is_value = |index: usize| {
        let option = index.checked_sub(1).map_or("", |previous| words[previous]);
        words[index].contains('=')
            || option.len() > 2 && option.starts_with("--") && !option.contains('=')
            || option == "-C"
            || option == "cd"
    };
    let program = (0..words.len()).find(|&index| is(words[index], "clarvis") && !is_value(index));
    program.is_some_and(|index| {
        let mut rest = words[index..].iter();
        rest.any(|word| *word == "mcp") && rest.any(|word| *word == "serve")
    })
}
