//! `${...}` references in an entry's strings.

use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf, is_separator};

/// How deep defaults may nest, as in `${A:-${B:-c}}`.
const MAX_NESTING: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    Variable(&'a str),
    Secret(&'a str),
    UserHome,
    Workspace,
    WorkspaceName,
    Separator,
}

enum Part<'a> {
    Text(&'a str),
    Reference(Reference<'a>, Option<Template<'a>>),
}

/// These name the workspace root.
pub const PROJECT_VARIABLES: [&str; 2] = ["CLARVIS_PROJECT_DIR", "CLAUDE_PROJECT_DIR"];

pub struct Template<'a>(Vec<Part<'a>>);

/// Why a string is no template. It never quotes the string, which may be a password.
#[derive(Debug, PartialEq, Eq)]
pub enum Malformed {
    Unclosed,
    TooDeep,
    /// Such as VS Code's `${command:...}`.
    EditorOnly(&'static str),
    Unknown,
}

impl std::fmt::Display for Malformed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unclosed => f.write_str("a `${` that is never closed"),
            Self::TooDeep => write!(f, "defaults nested past the limit of {MAX_NESTING}"),
            Self::EditorOnly(kind) => {
                write!(f, "a `${{{kind}:...}}`, which only an editor can fill in")
            }
            Self::Unknown => f.write_str("a `${...}` that names no variable, secret or folder"),
        }
    }
}

impl<'a> Template<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        Self::nested(text, 0)
    }

    /// For an entry whose `expandVariables` is false.
    pub fn literal(text: &'a str) -> Self {
        Self(vec![Part::Text(text)])
    }

    fn nested(mut text: &'a str, depth: usize) -> Result<Self, Malformed> {
        if depth > MAX_NESTING {
            return Err(Malformed::TooDeep);
        }
        let mut parts = Vec::new();
        while let Some((before, rest)) = text.split_once("${") {
            // `$${` is how a literal `${` is written.
            if before.ends_with('$') {
                parts.extend([Part::Text(before), Part::Text("{")]);
                text = rest;
                continue;
            }
            let end = closing_brace(rest).ok_or(Malformed::Unclosed)?;
            let (name, default) = match rest[..end].split_once(":-") {
                Some((name, default)) => (name, Some(Self::nested(default, depth + 1)?)),
                None => (&rest[..end], None),
            };
            parts.extend([Part::Text(before), Part::Reference(reference(name)?, default)]);
            text = &rest[end + 1..];
        }
        parts.push(Part::Text(text));
        Ok(Self(parts))
    }

    /// Every reference, with those inside defaults.
    pub fn references(&self) -> Vec<Reference<'a>> {
        let mut found = Vec::new();
        for part in &self.0 {
            if let Part::Reference(reference, default) = part {
                found.push(*reference);
                found.extend(default.iter().flat_map(Self::references));
            }
        }
        found
    }

    /// The reference, when the template is one reference and nothing else.
    pub fn sole_reference(&self) -> Option<Reference<'a>> {
        match self.0[..] {
            [Part::Text(""), Part::Reference(reference, None), Part::Text("")] => Some(reference),
            _ => None,
        }
    }

    /// Fails with the first reference that has neither a value nor a default. As in a shell, a
    /// default also replaces an empty value. Values are not expanded again.
    pub fn expand(
        &self,
        value_of: &mut dyn FnMut(Reference<'a>) -> Option<String>,
    ) -> Result<String, Reference<'a>> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(literal) => text.push_str(literal),
                Part::Reference(reference, default) => match (value_of(*reference), default) {
                    (Some(value), default) if !value.is_empty() || default.is_none() => {
                        text += &value
                    }
                    (_, Some(default)) => text += &default.expand(value_of)?,
                    (_, None) => return Err(*reference),
                },
            }
        }
        Ok(text)
    }
}

/// Escapes each `${...}` that names no variable, secret or folder, such as a shell's `${DIR%/}`.
/// Other hosts pass those on as they are.
pub fn escape_shell_syntax(mut text: &str) -> String {
    let mut escaped = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        escaped += before;
        text = rest;
        if before.ends_with('$') {
            escaped += "${";
            continue;
        }
        let Some(end) = closing_brace(rest) else { return escaped + "${" + rest };
        let (inner, after) = rest.split_at(end);
        let name = inner.split_once(":-").map_or(inner, |(name, _)| name);
        match reference(name) {
            Err(Malformed::Unknown) => escaped += &format!("${{{inner}").replace("${", "$${"),
            _ => escaped += &format!("${{{inner}"),
        }
        text = after;
    }
    escaped + text
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}

fn reference(name: &str) -> Result<Reference<'_>, Malformed> {
    let variable = |name| match name {
        _ if PROJECT_VARIABLES.contains(&name) => Ok(Reference::Workspace),
        _ if is_variable_name(name) => Ok(Reference::Variable(name)),
        _ => Err(Malformed::Unknown),
    };
    match name.split_once(':') {
        Some(("env", name)) => variable(name),
        // VS Code asks the person for an input once and stores it, which is what a secret is.
        Some(("secret" | "input", name)) if !name.is_empty() => Ok(Reference::Secret(name)),
        Some((kind, _)) => {
            let editors = ["command", "config", "workspaceFolder"];
            Err(editors
                .into_iter()
                .find(|k| *k == kind)
                .map_or(Malformed::Unknown, Malformed::EditorOnly))
        }
        None => match name {
            "userHome" => Ok(Reference::UserHome),
            "workspaceFolder" | "workspaceRoot" => Ok(Reference::Workspace),
            "workspaceFolderBasename" => Ok(Reference::WorkspaceName),
            "pathSeparator" | "/" => Ok(Reference::Separator),
            _ => variable(name),
        },
    }
}

/// Parentheses are for Windows's `ProgramFiles(x86)`.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_()".contains(c))
}

/// The names under which a plugin's folder is known to its entries and its processes.
pub const PLUGIN_ROOT_VARIABLES: [&str; 2] = ["CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT"];

/// What path placeholders stand for. They need no caller, so they resolve before approval too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folders {
    pub user_home: PathBuf,
    pub workspace: PathBuf,
    pub plugin: Option<PathBuf>,
}

impl Folders {
    /// `None` for a variable or a secret.
    pub fn value_of(&self, reference: Reference<'_>) -> Option<String> {
        let path = match reference {
            Reference::UserHome => self.user_home.as_os_str(),
            Reference::Workspace => self.workspace.as_os_str(),
            Reference::WorkspaceName => self.workspace.file_name().unwrap_or_default(),
            Reference::Separator => MAIN_SEPARATOR_STR.as_ref(),
            Reference::Variable(name) if PLUGIN_ROOT_VARIABLES.contains(&name) => {
                self.plugin.as_ref()?.as_os_str()
            }
            Reference::Variable(_) | Reference::Secret(_) => return None,
        };
        Some(path.to_string_lossy().into_owned())
    }

    /// Replaces a leading `~/`.
    pub fn with_home(&self, text: String) -> String {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(is_separator) => {
                format!("{}{rest}", self.user_home.display())
            }
            _ => text,
        }
    }

    /// Where relative paths start.
    pub fn base(&self) -> &Path {
        self.plugin.as_ref().unwrap_or(&self.workspace)
    }

    pub fn path(&self, text: String) -> PathBuf {
        self.base().join(self.with_home(text)).components().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::parse::seeded;

    fn expand(text: &str) -> Result<String, Reference<'_>> {
        Template::parse(text).unwrap().expand(&mut |reference| match reference {
            Reference::Variable("A") => Some("${B}".into()),
            Reference::Variable("EMPTY") => Some(String::new()),
            Reference::Secret("db-key") => Some("s".into()),
            Reference::Workspace => Some("/w".into()),
            _ => None,
        })
    }

    #[test]
    fn forms() {
        for (text, expected) in [
            ("$A $ {A} $", "$A $ {A} $"),
            ("$${A} $${ ${A}", "${A} ${ ${B}"),
            ("${A}${env:A}", "${B}${B}"),
            ("[${EMPTY}|${EMPTY:-d}|${B:-}]", "[|d|]"),
            ("${B:-${C:-http://x:1}}/y", "http://x:1/y"),
            (r#"${B:-{"a":1}}"#, r#"{"a":1}"#),
            ("${secret:db-key}${input:db-key}", "ss"),
            ("${CLAUDE_PROJECT_DIR:-.}${workspaceFolder}", "/w/w"),
        ] {
            assert_eq!(expand(text).as_deref(), Ok(expected), "{text}");
        }
        assert_eq!(expand("${B:-${C}}"), Err(Reference::Variable("C")));
    }

    #[test]
    fn malformed_forms() {
        let deep = "${A:-".repeat(50) + &"}".repeat(50);
        for (text, expected) in [
            ("${A", Malformed::Unclosed),
            ("${}", Malformed::Unknown),
            ("${MY-TOKEN}", Malformed::Unknown),
            ("${command:pick}", Malformed::EditorOnly("command")),
            (&deep, Malformed::TooDeep),
        ] {
            assert_eq!(Template::parse(text).err(), Some(expected), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        /// The review and the list of protected credentials both rely on this.
        #[test]
        fn nothing_is_looked_up_that_was_not_announced(text in r"(\$\{|\}|:-|env:|secret:|A|B|é|\{|\$){0,14}") {
            if let Ok(template) = Template::parse(&text) {
                let announced = template.references();
                let mut asked = Vec::new();
                let _ = template.expand(&mut |reference| {
                    asked.push(reference);
                    (reference == Reference::Variable("A")).then(|| "${HIDDEN}".to_owned())
                });
                prop_assert!(asked.iter().all(|reference| announced.contains(reference)));
            }
        }
    }
}
