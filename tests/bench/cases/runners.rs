//! Real servers that `npx` and `uvx` start.

pub const CASES: &[(&str, super::Case)] = &[];
