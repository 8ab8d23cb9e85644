//! Locks that exist for as long as somebody uses them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

pub type NamedLock<T> = Arc<tokio::sync::Mutex<T>>;

#[derive(Default)]
pub struct NamedLocks<T>(parking_lot::Mutex<HashMap<String, Weak<tokio::sync::Mutex<T>>>>);

impl<T: Default> NamedLocks<T> {
    /// Everybody who holds the result for one name holds the same lock.
    pub fn get(&self, name: &str) -> NamedLock<T> {
        let mut locks = self.0.lock();
        locks.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = NamedLock::default();
            locks.retain(|_, lock| lock.strong_count() > 0);
            locks.insert(name.to_owned(), Arc::downgrade(&lock));
            lock
        })
    }
}
