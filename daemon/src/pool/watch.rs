//! The files that an entry's `watch` globs name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::spec::{Key, ServerSpec};
use crate::digest::Hasher;
use crate::error::{Kind, Result};
use crate::mcp::log::Log;
use crate::platform;
use crate::settings::LaunchStatus;
use crate::work::blocking;

/// How many files and directories the globs of one entry may lead through.
const MAX_PATHS: usize = 50_000;
/// A save or a build is many events. The files have to stay as they are for this long.
const SETTLE_TIME: Duration = Duration::from_millis(200);
/// How often the files are looked at when the OS will not report changes to them.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Wildcards skip these and hidden names, since a server's runtime writes there or they are huge.
const SKIPPED_NAMES: [&str; 2] = ["node_modules", "__pycache__"];

/// A glob, split where its wildcards begin.
#[derive(Clone)]
struct Pattern {
    root: PathBuf,
    /// Empty when `root` is a file, or a directory that is watched whole.
    glob: String,
}

#[derive(Clone)]
pub struct WatchedFiles(Vec<Pattern>);

/// What the globs matched at one moment.
#[derive(Default)]
struct Scan {
    files: BTreeSet<PathBuf>,
    /// Where a matching file could appear, change or go.
    directories: BTreeSet<PathBuf>,
    paths_seen: usize,
}

impl Pattern {
    fn new(base: &Path, glob: &str) -> Self {
        let wildcard = glob.find(['*', '?', '[', '{']);
        let end = wildcard.map_or(glob.len(), |at| glob[..at].rfind('/').map_or(0, |at| at + 1));
        Self { root: base.join(&glob[..end]), glob: glob[end..].to_owned() }
    }

    fn matcher(&self) -> Result<GlobMatcher> {
        let glob = if self.glob.is_empty() { "**" } else { &self.glob };
        let built = GlobBuilder::new(glob).literal_separator(true).build().map_err(|error| {
            Kind::InvalidSettings
                .error(format!("`watch` is invalid: {error}"))
                .hint("correct the glob")
        })?;
        Ok(built.compile_matcher())
    }

    /// How many directories deep a match can be.
    fn depth(&self) -> usize {
        let is_recursive = self.glob.is_empty() || self.glob.contains("**");
        if is_recursive { usize::MAX } else { self.glob.matches('/').count() }
    }

    fn skips(&self, name: &str) -> bool {
        (name.starts_with('.') || SKIPPED_NAMES.contains(&name))
            && !self.glob.split('/').any(|part| part == name || is_hidden_prefix(part, name))
    }

    fn scan(&self, scan: &mut Scan) -> Result<()> {
        let matcher = self.matcher()?;
        // The root itself may be created, replaced or removed, as a build's output folder is.
        let parent = self.root.ancestors().skip(1).find(|path| path.is_dir());
        scan.directories.extend(parent.map(Path::to_owned));
        if self.root.is_file() {
            scan.files.insert(self.root.clone());
        }
        let mut pending = vec![(self.root.clone(), self.depth())];
        while let Some((directory, depth)) = pending.pop() {
            let Ok(entries) = fs::read_dir(&directory) else { continue };
            scan.directories.insert(directory);
            for entry in entries.flatten() {
                scan.paths_seen += 1;
                if scan.paths_seen > MAX_PATHS {
                    return Err(Kind::InvalidSettings
                        .error("`watch` leads through more than 50,000 files")
                        .hint("name a narrower folder, such as `src/**/*.py`"));
                }
                let path = entry.path();
                if self.skips(&entry.file_name().to_string_lossy()) {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.extend(depth.checked_sub(1).map(|depth| (path, depth)));
                } else if path.strip_prefix(&self.root).is_ok_and(|rest| matcher.is_match(rest)) {
                    scan.files.insert(path);
                }
            }
        }
        Ok(())
    }
}

/// Whether this part of a glob asks for hidden names, as `.env*` does.
fn is_hidden_prefix(part: &str, name: &str) -> bool {
    part.starts_with('.') && name.starts_with('.')
}

impl Scan {
    fn digest(&self) -> Key {
        let mut digest = Hasher::default();
        for path in &self.files {
            let Ok(file) = fs::metadata(path) else { continue };
            let version = (file.len(), file.modified().ok(), platform::change_mark(&file));
            digest.path(path).add(format!("{version:?}"));
        }
        digest.finish()
    }
}

impl WatchedFiles {
    /// `None` when the entry has no `watch`.
    pub fn of(spec: &ServerSpec) -> Option<Self> {
        let LaunchStatus::Approved(approved) = &spec.declared.status else { return None };
        let definition = &approved.facts().definition;
        let folders = &definition.folders;
        let patterns = spec.declared.options.watch.iter().map(|written| {
            let expanded =
                definition.entry.template(written).expand(&mut |it| folders.value_of(it));
            Pattern::new(folders.base(), &folders.with_home(expanded.unwrap_or(written.clone())))
        });
        Some(Self(patterns.collect())).filter(|files| !files.0.is_empty())
    }

    /// Blocks.
    fn scan(&self) -> Result<Scan> {
        let mut scan = Scan::default();
        self.0.iter().try_for_each(|pattern| pattern.scan(&mut scan))?;
        Ok(scan)
    }

    /// Changes when a matching file is written, created or removed.
    pub async fn digest(&self) -> Result<Key> {
        let files = self.clone();
        blocking(move || Ok(files.scan()?.digest())).await
    }

    /// Has the OS report changes to `changed`, and then takes the digest, so that no change falls
    /// between the two. Blocks.
    fn watch(&self, changed: Arc<Notify>) -> Result<(notify::Result<RecommendedWatcher>, Key)> {
        let directories = self.scan()?.directories;
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(move |_| changed.notify_one(), config);
        let watcher = watcher.and_then(|mut watcher| {
            let mut watch = |path: &PathBuf| watcher.watch(path, RecursiveMode::NonRecursive);
            directories.iter().try_for_each(&mut watch)?;
            Ok(watcher)
        });
        Ok((watcher, self.scan()?.digest()))
    }
}

/// Reports changes to an entry's watched files until it is dropped.
pub struct FileWatch {
    _task: AbortOnDropHandle<()>,
}

impl FileWatch {
    /// `on_change` gets the new digest.
    pub fn new<F: Future<Output = ()> + Send>(
        files: WatchedFiles,
        log: Arc<Log>,
        on_change: impl Fn(Key) -> F + Send + 'static,
    ) -> Self {
        let task = async move {
            let changed = Arc::new(Notify::new());
            let (mut reported, mut previous, mut is_polling) = (None, None, false);
            loop {
                // Watching anew each time covers the directories that have appeared meanwhile.
                let (files, notify) = (files.clone(), changed.clone());
                let Ok((watcher, digest)) = blocking(move || files.watch(notify)).await else {
                    // The server's start reports this error.
                    tokio::time::sleep(POLL_INTERVAL).await;
                    continue;
                };
                let has_settled = previous.replace(digest) == Some(digest);
                if *reported.get_or_insert(digest) != digest {
                    if !has_settled {
                        tokio::time::sleep(SETTLE_TIME).await;
                        continue;
                    }
                    reported = Some(digest);
                    on_change(digest).await;
                }
                match &watcher {
                    Ok(_) => changed.notified().await,
                    Err(error) => {
                        if !std::mem::replace(&mut is_polling, true) {
                            log.note(&format!("`watch` has to poll its files: {error}"));
                        }
                        tokio::time::sleep(POLL_INTERVAL).await;
                    }
                }
                tokio::time::sleep(SETTLE_TIME).await;
            }
        };
        Self { _task: AbortOnDropHandle::new(tokio::spawn(task)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_in_a_shell_and_skip_what_runtimes_write() {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path();
        let all =
            [".env", "a.py", "src/.b.py.swp", "src/__pycache__/b.py", "src/b.py", "src/c/d.js"];
        for file in all.map(|file| base.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        for (glob, expected) in [
            ("*.py", &["a.py"][..]),
            ("**/*.py", &["a.py", "src/b.py"]),
            ("./src/**/*.{py,js}", &["src/b.py", "src/c/d.js"]),
            ("src", &["src/b.py", "src/c/d.js"]),
            (".env", &[".env"]),
            (".env*", &[".env"]),
            ("missing/*", &[]),
        ] {
            let found = WatchedFiles(vec![Pattern::new(base, glob)]).scan().unwrap().files;
            assert_eq!(found, expected.iter().map(|file| base.join(file)).collect(), "{glob}");
        }
        let invalid = WatchedFiles(vec![Pattern::new(base, "[a")]).scan();
        assert!(invalid.is_err_and(|error| error.message.contains("`watch`")));
    }
}
