//! The `permissions` rules.

use crate::error::Location;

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
