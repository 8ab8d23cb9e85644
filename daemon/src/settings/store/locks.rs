//! A lock for each path, which takes up memory only while somebody holds or awaits it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct PathLocks(parking_lot::Mutex<HashMap<PathBuf, Weak<Mutex<()>>>>);

impl PathLocks {
    pub fn lock(&self, path: &Path) -> impl Future<Output = OwnedMutexGuard<()>> + use<> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(path).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(path.to_owned(), Arc::downgrade(&lock));
        lock.lock_owned()
    }
}
