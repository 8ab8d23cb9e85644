//! The `permissions` rules.

use super::document::Member;
use super::fields::Keys;
use crate::error::{Error, Location, Result};

pub const KEYS: Keys = Keys {
    what: "`permissions`",
    known: &["allow", "ask", "deny"],
    aliases: &[("denied", "deny")],
    foreign: &[],
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Permissions {
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// Over `<server>.<tool>`: `*` stands for any run of characters and `?` for one.
    pub glob: String,
    pub source: Location,
}

/// What a rule does to the tools that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Deny,
    Ask,
    Allow,
}

impl Action {
    /// The strongest first.
    pub const ALL: [Self; 3] = [Self::Deny, Self::Ask, Self::Allow];

    /// Its key in `permissions`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
            Self::Allow => "allow",
        }
    }
}

impl Permissions {
    pub fn rules(&self, action: Action) -> &[Rule] {
        match action {
            Action::Deny => &self.deny,
            Action::Ask => &self.ask,
            Action::Allow => &self.allow,
        }
    }

    pub(super) fn parse(member: &Member, warnings: &mut Vec<Error>) -> Result<Self> {
        let fields = KEYS.read(&member.node, warnings)?;
        let mut rules = |key| {
            Ok::<_, Error>(fields.read(key, |list| rules(list, warnings))?.unwrap_or_default())
        };
        Ok(Self { allow: rules("allow")?, ask: rules("ask")?, deny: rules("deny")? })
    }

    pub fn extend(&mut self, other: &Permissions) {
        self.allow.extend_from_slice(&other.allow);
        self.ask.extend_from_slice(&other.ask);
        self.deny.extend_from_slice(&other.deny);
    }
}

fn rules(list: &Member, warnings: &mut Vec<Error>) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for item in list.items()? {
        let glob =
            item.as_str().ok_or_else(|| item.mismatch("a permission rule", "a string"))?.trim();
        warnings
            .extend(never_matches(glob).map(|(message, hint)| item.at.error(message).hint(hint)));
        rules.push(Rule { glob: glob.to_owned(), source: item.at.location() });
    }
    Ok(rules)
}

/// A message and a hint for a glob that was not written for `<server>.<tool>`.
pub fn never_matches(glob: &str) -> Option<(String, String)> {
    let meant = match glob.strip_prefix("mcp__") {
        _ if glob.contains('.') => return None,
        Some(rest) if rest.contains("__") => format!("`{}`", rest.replacen("__", ".", 1)),
        Some(server) => format!("`{server}.*`"),
        None if glob.contains(['*', '?']) => return None,
        None => format!("`{glob}.*` for a server or `*.{glob}` for a tool"),
    };
    Some((
        format!("`{glob}` matches no tool, since tools are named `<server>.<tool>`"),
        format!("write {meant}"),
    ))
}
