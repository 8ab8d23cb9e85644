//! The HTTP endpoint.

pub const CASES: &[(&str, super::Case)] = &[];
