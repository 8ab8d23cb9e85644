//! Other hosts' personal files: copying their servers into Clarvis, pointing them back at it, and
//! keeping them up to date.
//!
//! Every step can be repeated, and they run in an order that leaves the host working wherever a
//! failure stops them: secrets, Clarvis's settings, the check that each server answers, the backup,
//! the undo record, the host's file.

mod adopt;
mod bridge_entry;
mod compare;
mod dialects;
mod document;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod host;
mod import;
mod inspect;
mod overrides;
mod plan;
mod pointer;
mod record;
mod references;
mod report;
mod rewrite;
mod secrets;
mod survey;
mod sync;
mod table;
mod translate;
mod undo;
mod verify;

use tokio::sync::{Mutex, MutexGuard};

pub use self::adopt::{Adoption, Extent, adopt};
pub use self::files::HostFile;
pub use self::host::{Host, project_files_read_by};
pub use self::import::{ImportSource, import};
pub use self::inspect::{Health, adopted_by, examine, installed};
pub use self::pointer::{Offer, snippet};
pub use self::report::{Moved, Outcome, Report};
pub use self::sync::{ProfileChoice, SyncOptions, server_changed, sync};
pub use self::undo::{undo, undo_setup};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Preview,
    Apply,
}

/// A change is planned against the settings and the undo records, so only one runs at a time.
async fn lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::const_new(());
    LOCK.lock().await
}
