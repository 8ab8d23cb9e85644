//! Reading settings files, and knowing cheaply whether any of them has changed since.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use encoding_rs::{Encoding, UTF_8};
use sha2::{Digest, Sha256};

use super::document::Node;
use crate::error::{Error, Kind, Location, Result};
use crate::platform;

/// The largest settings file, agent file, plugin manifest or `envFile`.
pub const MAX_FILE: u64 = 4 << 20;
/// What one workspace's settings may add up to. An unapproved repository is read too.
const MAX_TOTAL: usize = 64 << 20;
const MAX_FILES: usize = 4096;
/// A short value costs far more to keep, hash and show than to read.
const MAX_VALUES: usize = 400_000;
const MAX_LISTING: usize = 1024;

/// File times come from a clock that ticks as slowly as every two seconds. Until a file is older
/// than this, a second edit may leave its stamp as it is, so its contents are compared as well.
const TICK: Duration = Duration::from_secs(3);

const NOT_TEXT: &str = "the text is not UTF-8";

/// A file's contents as text.
#[derive(Clone, PartialEq, Eq)]
pub struct Text {
    pub text: String,
    /// What its byte-order mark said, if it has one.
    pub mark: Option<&'static Encoding>,
}

/// Reads UTF-8, or what a byte-order mark names. `None` when there is no such file. Blocks.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<Text>> {
    let bytes = match read_bytes(path, limit) {
        Ok(bytes) => bytes,
        Err(error) if is_absent(&error) => return Ok(None),
        Err(error) => return Err(unreadable(path, error)),
    };
    decode(&bytes).map(Some).map_err(|error| error.at(whole(path)))
}

pub fn decode(bytes: &[u8]) -> Result<Text> {
    let (text, _, malformed) = UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let error = Kind::InvalidSettings.error(NOT_TEXT);
        return Err(error.hint("save it with the UTF-8 encoding"));
    }
    Ok(Text {
        text: text.into_owned(),
        mark: Encoding::for_bom(bytes).map(|(encoding, _)| encoding),
    })
}

fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    // Opening a FIFO would block the daemon, and a repository can link to one.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if metadata.len() > limit
        || File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit
    {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// The sorted names in a directory, which is empty if it does not exist.
fn read_names(directory: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(unreadable(directory, error)),
    };
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names: Vec<String> = names.take(MAX_LISTING + 1).collect();
    if names.len() > MAX_LISTING {
        return Err(unreadable(
            directory,
            format!("it is over the limit of {MAX_LISTING} entries"),
        ));
    }
    names.sort();
    Ok(names)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Error {
    Kind::InvalidSettings.error(format!("cannot read {}: {reason}", path.display())).at(whole(path))
}

/// The location of a file as a whole.
pub fn whole(path: &Path) -> Location {
    Location { file: path.to_owned(), line: 0, column: 0 }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    inode: u64,
    changed: Option<SystemTime>,
}

impl Stamp {
    /// An error other than absence is a state of its own, so that its end is noticed.
    fn of(path: &Path) -> Result<Option<Self>, io::ErrorKind> {
        match fs::metadata(path) {
            Ok(metadata) => Ok(Some(Self::from(&metadata))),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error.kind()),
        }
    }

    fn from(metadata: &Metadata) -> Self {
        let (inode, changed) = platform::change_mark(metadata);
        Self { length: metadata.len(), modified: metadata.modified().ok(), inode, changed }
    }

    /// Whether any write after `now` must give the file another stamp.
    fn is_settled(&self, now: SystemTime) -> bool {
        self.changed.or(self.modified).is_some_and(|time| time + TICK < now)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    File,
    Directory,
}

/// What was seen at one path.
struct Probe {
    shape: Shape,
    stamp: Result<Option<Stamp>, io::ErrorKind>,
    /// For as long as the stamp cannot vouch for the contents.
    unsettled: Option<Outcome>,
}

/// What a read gave.
#[derive(PartialEq, Eq)]
enum Outcome {
    Digest([u8; 32]),
    /// It never settles: a lack of descriptors or a disk's fault passes without a new stamp.
    Failure(String),
}

fn outcome<T>(read: &Result<T>, text: impl FnOnce(&T) -> Cow<'_, str>) -> Outcome {
    match read {
        Ok(contents) => Outcome::Digest(Sha256::digest(text(contents).as_bytes()).into()),
        // This is about the contents, so it lasts as long as they do.
        Err(error) if error.message == NOT_TEXT => Outcome::Digest([0; 32]),
        Err(error) => Outcome::Failure(error.message.clone()),
    }
}

fn text_outcome(read: &Result<Option<Text>>) -> Outcome {
    outcome(read, |text| text.as_ref().map_or("", |text| text.text.as_str()).into())
}

fn names_outcome(read: &Result<Vec<String>>) -> Outcome {
    outcome(read, |names| names.join("/").into())
}

/// Every path that some settings were made from, whether it existed or not.
#[derive(Default)]
pub struct Inputs(BTreeMap<PathBuf, Probe>);

impl Inputs {
    /// Whether reading again would give the same. Costs one `stat` a path.
    pub fn are_current(&mut self) -> bool {
        let now = SystemTime::now();
        self.0.iter_mut().all(|(path, probe)| {
            if Stamp::of(path) != probe.stamp {
                return false;
            }
            let Some(before) = &probe.unsettled else { return true };
            let again = match probe.shape {
                Shape::File => text_outcome(&read_text(path, MAX_FILE)),
                Shape::Directory => names_outcome(&read_names(path)),
            };
            if again != *before {
                return false;
            }
            let is_settled = matches!(probe.stamp, Ok(Some(stamp)) if stamp.is_settled(now));
            if is_settled && matches!(again, Outcome::Digest(_)) {
                probe.unsettled = None;
            }
            true
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }
}

/// Reads each path once, so that everything made from one reader agrees about what it holds.
#[derive(Default)]
pub struct Reader {
    texts: HashMap<PathBuf, Result<Option<Arc<str>>>>,
    listings: HashMap<PathBuf, Result<Vec<String>>>,
    bytes: usize,
    values: usize,
    inputs: Inputs,
}

impl Reader {
    pub fn text(&mut self, path: &Path) -> Result<Option<Arc<str>>> {
        if let Some(text) = self.texts.get(path) {
            return text.clone();
        }
        self.check_budget(path)?;
        let text = self.observe(path, Shape::File, || read_text(path, MAX_FILE), text_outcome);
        let text = text.map(|text| text.map(|text| Arc::<str>::from(text.text)));
        self.bytes += match &text {
            Ok(text) => text.as_ref().map_or(0, |text| text.len()),
            // It was read all the same.
            Err(_) => fs::metadata(path).map_or(0, |file| file.len().min(MAX_FILE) as usize),
        };
        self.texts.insert(path.to_owned(), text.clone());
        text
    }

    pub fn json(&mut self, path: &Path) -> Result<Option<Node>> {
        let Some(text) = self.text(path)? else { return Ok(None) };
        self.count(path, 0)?;
        let node = Node::parse(path, &text)?;
        self.count(path, node.size())?;
        Ok(Some(node))
    }

    /// Counts values that are taken from `path`, each time that they are.
    pub fn count(&mut self, path: &Path, values: usize) -> Result<()> {
        self.values += values;
        if self.values > MAX_VALUES {
            return Err(unreadable(
                path,
                format!("the settings are over the limit of {MAX_VALUES} values"),
            ));
        }
        Ok(())
    }

    /// For a further pass over the same files.
    pub fn restart_count(&mut self) {
        self.values = 0;
    }

    pub fn names(&mut self, directory: &Path) -> Result<Vec<String>> {
        if let Some(names) = self.listings.get(directory) {
            return names.clone();
        }
        self.check_budget(directory)?;
        let names =
            self.observe(directory, Shape::Directory, || read_names(directory), names_outcome);
        self.listings.insert(directory.to_owned(), names.clone());
        names
    }

    /// Makes `path` read as `text`, to learn what an edit would mean before it is saved.
    pub fn assume(&mut self, path: &Path, text: Option<&str>) {
        self.texts.insert(path.to_owned(), Ok(text.map(Arc::from)));
    }

    pub fn finish(self) -> Inputs {
        self.inputs
    }

    fn check_budget(&self, path: &Path) -> Result<()> {
        if self.bytes > MAX_TOTAL || self.texts.len() + self.listings.len() >= MAX_FILES {
            let limit = format!("{MAX_FILES} files or {} MiB", MAX_TOTAL >> 20);
            return Err(unreadable(path, format!("the settings are over the limit of {limit}")));
        }
        Ok(())
    }

    /// The stamp is taken first: a write that races with the read makes it stale, not the result.
    fn observe<T>(
        &mut self,
        path: &Path,
        shape: Shape,
        read: impl FnOnce() -> Result<T>,
        outcome: impl FnOnce(&Result<T>) -> Outcome,
    ) -> Result<T> {
        let now = SystemTime::now();
        let stamp = Stamp::of(path);
        // One missing directory answers for everything below it, and its parent can be watched.
        let absent = |path: &&Path| stamp == Ok(None) && Stamp::of(path) == Ok(None);
        let probed = path.ancestors().skip(1).take_while(absent).last().unwrap_or(path);
        let contents = read();
        let recent = matches!(stamp, Ok(Some(stamp)) if !stamp.is_settled(now));
        let unsettled = (recent || contents.is_err())
            .then(|| outcome(&contents))
            .filter(|outcome| recent || matches!(outcome, Outcome::Failure(_)));
        self.inputs.0.entry(probed.to_owned()).or_insert(Probe { shape, stamp, unsettled });
        contents
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs_of(path: &Path) -> Inputs {
        let mut reader = Reader::default();
        reader.text(path).unwrap();
        reader.finish()
    }

    #[test]
    fn an_edit_that_leaves_the_stamp_alone_is_noticed() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("file");
        fs::write(&path, "one").unwrap();
        let mut inputs = inputs_of(&path);
        assert!(inputs.are_current());
        fs::write(&path, "two").unwrap();
        // As if both writes had fallen in one tick of the file system's clock.
        inputs.0.get_mut(&path).unwrap().stamp = Stamp::of(&path);
        assert!(!inputs.are_current());
    }

    #[test]
    fn a_failed_read_is_tried_again_though_the_file_is_old_and_unchanged() {
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
        let mut reader = Reader::default();
        let fail = || Err(unreadable(path, "too many open files"));
        assert!(reader.observe(path, Shape::File, fail, text_outcome).is_err());
        assert!(!reader.finish().are_current());
    }

    #[test]
    fn a_file_in_directories_that_do_not_exist_yet_is_noticed() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("a/b/file");
        let mut inputs = inputs_of(&path);
        assert_eq!(inputs.paths().collect::<Vec<_>>(), [scratch.path().join("a")]);
        assert!(inputs.are_current());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        assert!(!inputs.are_current());
    }
}
