//! From a host's references to variables to the ones of Clarvis's settings.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::host::References;
use crate::env::Env;
use crate::error::{Kind, Result};
use crate::settings::{Node, Value};

macro_rules! pattern {
    ($pattern:literal) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&$pattern.replace("NAME", "[A-Za-z_][A-Za-z0-9_]*"))
                .expect("a valid pattern")
        });
        &*PATTERN
    }};
}

impl References {
    /// Matches one reference. The names of its groups say what [`reference`] makes of it.
    fn pattern(self) -> Option<&'static Regex> {
        Some(match self {
            Self::None | Self::LikeClarvis => return None,
            Self::Shell => {
                pattern!(r"\$\{(?<variable>NAME)(?<default>:-[^{}]*)?\}|\$(?<bare>NAME)")
            }
            Self::Braces => pattern!(r"\$\{(?<variable>NAME)\}"),
            Self::EnvPrefix => pattern!(
                r"\$\{(?:env:(?<variable>NAME)|(?<folder>workspaceFolder)|(?<refused>file):[^}]*)\}"
            ),
            Self::BareEnv => pattern!(r"\{(?:env:(?<optional>NAME)|(?<refused>file):[^}]*)\}"),
            Self::Secrets => {
                pattern!(r"\$\{\{\s*(?:secrets\.(?<secret>[\w.-]+)|(?<refused>\w+)[^}]*?)\s*\}\}")
            }
        })
    }

    /// Rewrites every string in `node`. What the host takes literally is escaped.
    pub(super) fn rewrite(self, node: &mut Node, env: &Env) -> Result<()> {
        match &mut node.value {
            Value::String(text) if self != Self::LikeClarvis => {
                *text = self.rewritten(text, env)?
            }
            Value::List(items) => items.iter_mut().try_for_each(|item| self.rewrite(item, env))?,
            Value::Object(members) => {
                members.iter_mut().try_for_each(|member| self.rewrite(&mut member.node, env))?
            }
            _ => {}
        }
        Ok(())
    }

    fn rewritten(self, text: &str, env: &Env) -> Result<String> {
        let escaped = |literal: &str| literal.replace("${", "$${");
        let (mut rewritten, mut done) = (String::new(), 0);
        for found in self.pattern().into_iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let span = found.get_match().range();
            // A `$` in front would turn the new reference into an escaped one.
            if text[..span.start].ends_with('$') {
                continue;
            }
            rewritten += &escaped(&text[done..span.start]);
            rewritten += &reference(&found, text, env)?;
            done = span.end;
        }
        Ok(rewritten + &escaped(&text[done..]))
    }
}

fn reference(found: &Captures<'_>, text: &str, env: &Env) -> Result<String> {
    let group = |name| found.name(name).map(|group| group.as_str());
    Ok(if let Some(name) = group("variable").or(group("folder")) {
        format!("${{{name}{}}}", group("default").unwrap_or_default())
    } else if let Some(name) = group("bare") {
        // The host leaves `$NAME` as it is when there is no such variable, which is how a shell
        // script or a password keeps its dollar signs.
        match found[0] == *text || env.get(name).is_some() {
            true => format!("${{{name}}}"),
            false => format!("${{{name}:-${name}}}"),
        }
    } else if let Some(name) = group("optional") {
        format!("${{{name}:-}}")
    } else if let Some(name) = group("secret") {
        format!("${{secret:{name}}}")
    } else {
        let kind = group("refused").unwrap_or_default();
        return Err(Kind::InvalidSettings
            .error(format!("only its host can fill in its `{kind}` reference"))
            .hint("put the value in a variable, and refer to that"));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_its_own_meaning() {
        let env = Env::new([("SET".to_owned(), "x".to_owned())].into());
        for (references, text, expected) in [
            (References::None, "${A} $A", "$${A} $A"),
            (References::Shell, "$A", "${A}"),
            (References::Shell, "a$SET/b$c", "a${SET}/b${c:-$c}"),
            (References::Shell, "${A:-d} ${R%/} $1 $$A", "${A:-d} $${R%/} $1 $$A"),
            (References::Braces, "${A} $A ${env:A}", "${A} $A $${env:A}"),
            (References::EnvPrefix, "${env:A} ${A}", "${A} $${A}"),
            (References::BareEnv, "{env:A} ${A}", "${A:-} $${A}"),
            (References::Secrets, "${{ secrets.A }} ${A}", "${secret:A} $${A}"),
        ] {
            assert_eq!(references.rewritten(text, &env).unwrap(), expected);
        }
        assert!(References::BareEnv.rewritten("{file:~/key}", &env).is_err());
    }
}
