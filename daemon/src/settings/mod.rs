//! Settings: what the files say, which of it counts, and how they are edited and watched.
//!
//! `parse` reads the files, `trust` judges a workspace's own, `merge` applies precedence, and the
//! [`SettingsStore`] keeps the result up to date.

mod approved;
pub mod edit;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod merge;
mod merged;
pub mod parse;
mod store;
#[cfg(test)]
mod tests;

pub use self::approved::{ApprovedEntry, EntryFacts, unavailable};
pub use self::edit::{Edited, IfExists, ListedRule};
pub use self::merged::{DeclaredServer, LaunchStatus, Settings};
pub use self::parse::*;
pub use self::store::{SettingsStore, Watch};
