//! How tools and their results are presented to a model or a host: names, search and long results.

pub mod host_results;
pub mod long_results;
pub mod names;
pub mod search;
pub mod search_mode;
pub mod tokens;
