//! The `profiles`: named subsets of the tools.

use indexmap::IndexMap;
use wildmatch::WildMatch;

use super::document::Member;
use super::fields::Keys;
use crate::error::{Error, Location, Result};

const KEYS: Keys = Keys {
    what: "a profile",
    known: &["tools", "exclude", "max_result_tokens"],
    aliases: &[],
    foreign: &[],
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// Globs over `<server>.<tool>`. `None` stands for every tool.
    pub tools: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub max_result_tokens: Option<usize>,
    pub source: Location,
    /// A project's profiles of the same name. A tool must be in each of them too.
    narrowed_by: Vec<Profile>,
}

/// Whether the glob could match some tool of the server. False positives are possible.
pub fn may_match_server(glob: &str, server: &str) -> bool {
    let prefix = format!("{server}.");
    match glob.split_once(['*', '?']) {
        Some((start, _)) => prefix.starts_with(start) || start.starts_with(&prefix),
        None => glob.starts_with(&prefix),
    }
}

impl Profile {
    pub(super) fn parse_all(
        profiles: &Member,
        warnings: &mut Vec<Error>,
    ) -> Result<IndexMap<String, Self>> {
        let mut parsed = IndexMap::new();
        for member in profiles.pairs()? {
            let fields = KEYS.read(&member.node, warnings)?;
            let profile = Self {
                tools: fields.read("tools", Member::words)?,
                exclude: fields.read("exclude", Member::words)?.unwrap_or_default(),
                max_result_tokens: fields
                    .read("max_result_tokens", |limit| limit.number(100..=10_000_000))?,
                source: member.at.location(),
                narrowed_by: Vec::new(),
            };
            parsed.insert(member.name.clone(), profile);
        }
        Ok(parsed)
    }

    /// Whether the tool with this identity is in the profile.
    pub fn includes(&self, tool: &str) -> bool {
        let matches =
            |globs: &[String]| globs.iter().any(|glob| WildMatch::new(glob).matches(tool));
        self.tools.as_deref().is_none_or(matches)
            && !matches(&self.exclude)
            && self.narrowed_by.iter().all(|other| other.includes(tool))
    }

    /// False when the profile leaves out every tool that the server could have.
    pub fn reaches(&self, server: &str) -> bool {
        let is_named = |globs: &[String]| globs.iter().any(|glob| may_match_server(glob, server));
        let excludes_all = |glob: &String| {
            glob.ends_with('*') && WildMatch::new(glob).matches(&format!("{server}."))
        };
        self.tools.as_deref().is_none_or(is_named)
            && !self.exclude.iter().any(excludes_all)
            && self.narrowed_by.iter().all(|other| other.reaches(server))
    }

    /// Leaves only the tools that `other` has too, and the lower of the two limits.
    pub fn narrow(&mut self, other: &Profile) {
        self.max_result_tokens =
            self.max_result_tokens.into_iter().chain(other.max_result_tokens).min();
        self.narrowed_by.push(other.clone());
    }
}
