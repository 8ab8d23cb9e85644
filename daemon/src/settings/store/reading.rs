//! Reading a workspace's files without mistaking half of a save for an edit.
//!
//! An editor that saves in place empties the file first, and one that keeps a backup moves it away
//! first. Acting on that moment would lift deny rules and stop servers. So a file that has just become
//! empty, absent or unparsable is waited for, and an empty one keeps its last text for a while longer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use parking_lot::Mutex;

use crate::home::Home;
use crate::settings::{Inputs, Reader, Workspace};
use crate::trust::snapshot::Snapshot;

/// How long a request waits for a file that has just become empty or absent.
const MISSING_WAIT: Duration = Duration::from_secs(1);
/// How long it waits for the rest of a file that does not parse.
const PARTIAL_WAIT: Duration = Duration::from_millis(250);
/// How long an empty file keeps its last text, as in `generate > settings.json`.
const EMPTY_GRACE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The text that each file last had, in any workspace. It lasts as long as a [`Reading`] has it.
#[derive(Default)]
pub struct LastTexts {
    texts: Mutex<HashMap<PathBuf, Weak<str>>>,
    /// The folder that Clarvis itself deleted last, and when.
    deleted: Mutex<Option<(PathBuf, Instant)>>,
}

impl LastTexts {
    pub fn note_deletion(&self, folder: PathBuf) {
        *self.deleted.lock() = Some((folder, Instant::now()));
    }

    /// Such a file is not coming back, so nobody should wait for it.
    fn was_just_deleted(&self, path: &Path) -> bool {
        let deleted = self.deleted.lock();
        deleted
            .as_ref()
            .is_some_and(|(folder, at)| path.starts_with(folder) && at.elapsed() < MISSING_WAIT)
    }

    fn get(&self, path: &Path) -> Option<Arc<str>> {
        self.texts.lock().get(path)?.upgrade()
    }

    fn update(&self, reading: &Reading) {
        let mut last = self.texts.lock();
        for (path, text) in &reading.texts {
            match text.as_ref().filter(|text| !is_blank(text)) {
                Some(text) => last.insert(path.clone(), Arc::downgrade(text)),
                None => last.remove(path),
            };
        }
    }

    /// Frees the texts that no reading has any more.
    pub fn prune(&self) {
        self.texts.lock().retain(|_, text| text.strong_count() > 0);
    }
}

pub struct Reading {
    pub snapshot: Arc<Snapshot>,
    pub inputs: Inputs,
    /// The files that people edit. `None` for one that does not exist.
    texts: HashMap<PathBuf, Option<Arc<str>>>,
    /// When an empty file stops keeping its last text.
    pub expires: Option<Instant>,
    /// The watcher's count when it was last given `inputs`, and whether it could watch them all.
    pub watched_at: Option<(Option<u64>, bool)>,
}

impl Reading {
    /// Blocks, for up to [`MISSING_WAIT`] longer than the reading itself takes.
    pub fn read(
        home: &Home,
        workspace: &Workspace,
        previous: Option<&Self>,
        last: &LastTexts,
    ) -> Self {
        let read = |mut reader: Reader| {
            let previous = previous.map(|previous| &*previous.snapshot);
            let snapshot = Arc::new(Snapshot::read(home, workspace, &mut reader, previous));
            let ((inputs, mut texts), state) = (reader.finish(), home.state());
            texts.retain(|path, _| !path.starts_with(&state));
            Self { snapshot, inputs, texts, expires: None, watched_at: None }
        };
        let last_text = |path: &Path| last.get(path).or_else(|| previous?.texts.get(path)?.clone());

        let mut reading = read(Reader::default());
        let give_up = Instant::now() + MISSING_WAIT;
        while let Some(wait) = reading.unfinished_save(previous, last) {
            if !reading.changes_before(give_up.min(Instant::now() + wait)) {
                break;
            }
            reading = read(Reader::default());
        }

        let (mut stand_ins, mut graces) = (HashMap::new(), Vec::new());
        for path in reading.empty_files() {
            let text = last_text(path).filter(|text| !is_blank(text));
            if let Some((text, grace)) = text.zip(time_left(path, EMPTY_GRACE)) {
                stand_ins.insert(path.to_owned(), text);
                graces.push(Instant::now() + grace);
            }
        }
        if !stand_ins.is_empty() {
            let expires = graces.into_iter().min();
            reading = Self { expires, ..read(Reader::with_stand_ins(stand_ins)) };
        }
        last.update(&reading);
        reading
    }

    /// Whether reading again would give the same. Blocks.
    pub fn is_current(&mut self) -> bool {
        self.expires.is_none_or(|expires| Instant::now() < expires) && self.inputs.are_current()
    }

    pub fn bytes(&self) -> usize {
        self.texts.values().flatten().map(|text| text.len()).sum()
    }

    fn empty_files(&self) -> impl Iterator<Item = &Path> {
        let empty = self.texts.iter().filter(|(_, text)| text.as_deref().is_some_and(is_blank));
        empty.map(|(path, _)| path.as_path())
    }

    /// How long to wait for a save that seems to be under way.
    fn unfinished_save(&self, previous: Option<&Self>, last: &LastTexts) -> Option<Duration> {
        let empty = self.empty_files().filter_map(|path| time_left(path, MISSING_WAIT));

        let had = previous.iter().flat_map(|previous| &previous.texts);
        let had = had.filter(|(_, text)| text.is_some()).map(|(path, _)| path);
        let had = had.chain(self.texts.keys().filter(|path| last.get(path).is_some()));
        let has_vanished = |path: &&PathBuf| match self.texts.get(*path) {
            Some(text) => text.is_none(),
            // It was found by listing a folder, or the settings no longer name it.
            None => !path.exists(),
        };
        let vanished = had.filter(has_vanished).filter(|path| !last.was_just_deleted(path));
        let vanished = vanished.filter_map(|path| time_left(path, MISSING_WAIT));

        let sources = self.snapshot.and_outer().flat_map(|snapshot| snapshot.sources.files());
        let partial = sources.filter_map(|source| match self.texts.get(&source.path)? {
            Some(text) if has_only_comments(text) => time_left(&source.path, MISSING_WAIT),
            _ => source.failure.as_ref().and_then(|_| time_left(&source.path, PARTIAL_WAIT)),
        });
        empty.chain(vanished).chain(partial).max()
    }

    /// Waits until a file changes or the deadline has passed, and says whether one did in time.
    fn changes_before(&mut self, deadline: Instant) -> bool {
        while Instant::now() < deadline {
            if !self.inputs.are_current() {
                return true;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        false
    }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

/// That is valid and means no settings, and it is also how a generated file begins.
fn has_only_comments(text: &str) -> bool {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    loop {
        match scanner.scan() {
            Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => {}
            next => return matches!(next, Ok(None)),
        }
    }
}

/// What is left of a `period` that began when `path` last changed. For a file that is gone, the
/// folder above it tells when that was.
fn time_left(path: &Path, period: Duration) -> Option<Duration> {
    let modified = path.ancestors().find_map(|path| path.metadata().ok())?.modified().ok()?;
    // The clock of a network file system may be a little ahead of ours.
    let age = modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
    period.checked_sub(age)
}
