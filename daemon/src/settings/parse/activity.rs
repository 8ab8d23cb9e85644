//! The `activity` settings: whether requests are recorded, and how much of the record is kept.

use super::document::Member;
use super::fields::Keys;
use crate::error::{Error, Result};

const KEYS: Keys = Keys {
    what: "`activity`",
    known: &["enabled", "max_days", "max_mib"],
    aliases: &[],
    foreign: &[],
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActivityLimits {
    pub enabled: bool,
    pub max_days: u32,
    pub max_mib: u32,
}

impl Default for ActivityLimits {
    fn default() -> Self {
        Self { enabled: true, max_days: 30, max_mib: 256 }
    }
}

impl ActivityLimits {
    /// `false` is short for `{"enabled": false}`.
    pub(super) fn parse(member: &Member, warnings: &mut Vec<Error>) -> Result<Self> {
        let default = Self::default();
        if let Ok(enabled) = member.flag() {
            return Ok(Self { enabled, ..default });
        }
        let fields = KEYS.read(&member.node, warnings)?;
        let limit = |key| fields.read(key, |limit| limit.number(1..=100_000));
        Ok(Self {
            enabled: fields.read("enabled", Member::flag)?.unwrap_or(default.enabled),
            max_days: limit("max_days")?.unwrap_or(default.max_days),
            max_mib: limit("max_mib")?.unwrap_or(default.max_mib),
        })
    }
}
