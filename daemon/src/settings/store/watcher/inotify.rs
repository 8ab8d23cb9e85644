//! The watcher for Linux.
//!
//! The kernel queues an event before the write that caused it returns. So a request can learn that
//! no file has changed from one read of the queue, which cannot hang as a `stat` can. `notify` reads
//! the queue on a thread of its own, and so cannot promise that.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use super::{Names, directories};
use crate::settings::Inputs;

/// Past this many events at once, the rest are not told apart, and the files are looked at.
const MAX_EVENTS: usize = 1024;
/// The pause after events about other files, such as a log in the workspace's root.
const NOISE_PAUSE: Duration = Duration::from_millis(20);

pub struct Watcher {
    queue: AsyncFd<OwnedFd>,
    state: Mutex<WatcherState>,
    counted: Notify,
}

#[derive(Default)]
struct WatcherState {
    /// By watch descriptor.
    watches: HashMap<i32, Names>,
    events: u64,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        #[expect(deprecated, reason = "it is sound for an `OwnedFd` that is never replaced")]
        let queue = AsyncFd::with_interest(queue, Interest::READABLE)?;
        Ok(Self { queue, state: Mutex::default(), counted: Notify::new() })
    }

    /// Replaces what is watched, and says whether all of it could be. Blocks.
    pub fn follow(&self, inputs: &Inputs) -> bool {
        let kinds = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::MOVE
            | WatchFlags::MOVE_SELF
            | WatchFlags::DELETE_SELF;
        let (mut watches, mut watches_all) = (HashMap::<i32, Names>::new(), true);
        for (directory, names) in directories(inputs) {
            match inotify::add_watch(self.queue.get_ref(), &directory, kinds) {
                Ok(descriptor) => {
                    // A bind mount gives one directory two paths.
                    let watched = watches.entry(descriptor).or_default();
                    watched.all |= names.all;
                    watched.listed.extend(names.listed);
                }
                Err(error) => {
                    if error == Errno::NOSPC {
                        tracing::warn!(
                            ?directory,
                            "fs.inotify.max_user_watches is used up, so edits are seen only at the next request"
                        );
                    }
                    watches_all = false;
                }
            }
        }
        let mut state = self.state.lock();
        for stale in state.watches.keys().filter(|old| !watches.contains_key(old)) {
            // It fails for a directory that is gone, whose watch went with it.
            let _ = inotify::remove_watch(self.queue.get_ref(), *stale);
        }
        state.watches = watches;
        watches_all
    }

    /// Reads the queue, and returns a count that has grown if a watched file may have changed.
    pub fn count_events(&self) -> Option<u64> {
        self.read_queue();
        Some(self.state.lock().events)
    }

    /// Waits until the count grows. Cancel-safe.
    pub async fn next_event(&self) {
        let read_forever = async {
            while let Ok(mut ready) = self.queue.readable().await {
                if self.read_queue() {
                    ready.clear_ready();
                }
                tokio::time::sleep(NOISE_PAUSE).await;
            }
        };
        tokio::select! {
            () = self.counted.notified() => {}
            () = read_forever => {}
        }
    }

    /// Says whether the queue is empty now.
    fn read_queue(&self) -> bool {
        let mut state = self.state.lock();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(self.queue.get_ref(), &mut buffer);
        let (mut matters, mut is_empty, mut read) = (false, false, 0);
        while read < MAX_EVENTS || !reader.is_buffer_empty() {
            read += 1;
            match reader.next() {
                // An event without a name is about the directory itself, or says that some were lost.
                Ok(event) => {
                    let about = state.watches.get(&event.wd()).zip(event.file_name());
                    matters |= about.is_none_or(|(names, name)| {
                        names.contains(OsStr::from_bytes(name.to_bytes()))
                    });
                }
                Err(error) => {
                    is_empty = error == Errno::AGAIN;
                    break;
                }
            }
        }
        if matters || !is_empty {
            state.events += 1;
            self.counted.notify_one();
        }
        is_empty
    }
}
