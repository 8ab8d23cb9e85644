//! Knowing cheaply whether any file that settings were made from has changed since.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::text::{MAX_FILE, Text, decode_file, is_absent, lockfile_digest, read_file, read_names};
use crate::error::Result;
use crate::platform;

/// File times come from a clock that ticks as slowly as every two seconds. Until a file is older
/// than this, a second edit may leave its stamp as it is, so its contents are compared as well.
const TICK: Duration = Duration::from_secs(3);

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
    Lockfile,
    Directory,
}

/// What was seen at one path.
struct Probe {
    shape: Shape,
    stamp: Result<Option<Stamp>, io::ErrorKind>,
    /// What was read, for as long as an equal stamp does not prove equal contents.
    unsettled: Option<Outcome>,
}

/// What a read gave.
#[derive(PartialEq, Eq)]
enum Outcome {
    Digest([u8; 32]),
    /// It never settles: a lack of descriptors or a disk's fault passes without a new stamp.
    Failure(String),
}

fn outcome<T>(read: &Result<T>, digest: impl FnOnce(&T) -> [u8; 32]) -> Outcome {
    match read {
        Ok(contents) => Outcome::Digest(digest(contents)),
        Err(error) => Outcome::Failure(error.message.clone()),
    }
}

fn file_outcome(read: &Result<Option<Vec<u8>>>) -> Outcome {
    outcome(read, |bytes| Sha256::digest(bytes.as_deref().unwrap_or_default()).into())
}

fn lockfile_outcome(read: &Result<Option<[u8; 32]>>) -> Outcome {
    outcome(read, |digest| digest.unwrap_or_default())
}

fn names_outcome(read: &Result<Vec<String>>) -> Outcome {
    outcome(read, |names| Sha256::digest(names.join("/")).into())
}

/// Every path that some settings were made from, whether it existed or not.
#[derive(Default)]
pub struct Inputs {
    probes: BTreeMap<PathBuf, Probe>,
    /// Each workspace root with its identity, so that one that is deleted and cloned again is new.
    roots: BTreeMap<PathBuf, Option<u64>>,
}

impl Inputs {
    /// Whether reading again would give the same. Costs one `stat` a path.
    pub fn are_current(&mut self) -> bool {
        let now = SystemTime::now();
        let is_same = |(root, identity): (&PathBuf, &_)| platform::file_identity(root) == *identity;
        self.roots.iter().all(is_same)
            && self.probes.iter_mut().all(|(path, probe)| {
                if Stamp::of(path) != probe.stamp {
                    return false;
                }
                let Some(before) = &probe.unsettled else { return true };
                let again = match probe.shape {
                    Shape::File => file_outcome(&read_file(path, MAX_FILE)),
                    Shape::Lockfile => lockfile_outcome(&lockfile_digest(path)),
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
        self.probes.keys().chain(self.roots.keys()).map(PathBuf::as_path)
    }

    /// Whether the names in `directory` are among the inputs.
    pub fn lists(&self, directory: &Path) -> bool {
        self.probes.get(directory).is_some_and(|probe| probe.shape == Shape::Directory)
    }

    pub fn add_root(&mut self, root: &Path) {
        self.roots.entry(root.to_owned()).or_insert_with(|| platform::file_identity(root));
    }

    /// Reads a file, and remembers it.
    pub fn text(&mut self, path: &Path) -> Result<Option<Text>> {
        let bytes = self.observe(path, Shape::File, || read_file(path, MAX_FILE), file_outcome)?;
        bytes.map(|bytes| decode_file(path, &bytes)).transpose()
    }

    /// Takes the digest of a lockfile, and remembers it.
    pub fn lockfile(&mut self, path: &Path) -> Result<Option<[u8; 32]>> {
        self.observe(path, Shape::Lockfile, || lockfile_digest(path), lockfile_outcome)
    }

    /// Lists a directory, and remembers it.
    pub fn names(&mut self, directory: &Path) -> Result<Vec<String>> {
        self.observe(directory, Shape::Directory, || read_names(directory), names_outcome)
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
        self.probes.entry(probed.to_owned()).or_insert(Probe { shape, stamp, unsettled });
        contents
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::parse::text::unreadable;

    fn inputs_of(path: &Path) -> Inputs {
        let mut inputs = Inputs::default();
        inputs.text(path).unwrap();
        inputs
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
        inputs.probes.get_mut(&path).unwrap().stamp = Stamp::of(&path);
        assert!(!inputs.are_current());
    }

    #[test]
    fn a_failed_read_is_tried_again_though_the_file_is_old_and_unchanged() {
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
        let mut inputs = Inputs::default();
        let fail = || Err(unreadable(path, "too many open files"));
        assert!(inputs.observe(path, Shape::File, fail, file_outcome).is_err());
        assert!(!inputs.are_current());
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
