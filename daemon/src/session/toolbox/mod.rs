//! How tools are presented to a model or a host: their names, and the search among them.

pub mod names;
pub mod search;
