//! Tool search.

pub const CASES: &[(&str, super::Case)] = &[];
