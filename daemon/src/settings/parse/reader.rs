//! One reading of a workspace's settings files, within a budget.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::Node;
use super::inputs::Inputs;
use super::text::{MAX_FILE, unreadable};
use crate::error::Result;

/// What one workspace's settings may add up to. An unapproved repository is read too.
const MAX_TOTAL: usize = 64 << 20;
const MAX_FILES: usize = 4096;
/// A short value costs far more to keep, hash and show than to read.
const MAX_VALUES: usize = 400_000;

/// Reads each path once, so that everything made from one reader agrees about what it holds.
#[derive(Default)]
pub struct Reader {
    texts: HashMap<PathBuf, Result<Option<Arc<str>>>>,
    listings: HashMap<PathBuf, Result<Vec<String>>>,
    lockfiles: HashMap<PathBuf, Option<[u8; 32]>>,
    /// What to read in place of these files if they are empty.
    stand_ins: HashMap<PathBuf, Arc<str>>,
    bytes: usize,
    values: usize,
    inputs: Inputs,
}

/// A lockfile as it was when the settings were read.
#[derive(Clone, PartialEq)]
pub struct Lockfile {
    pub path: PathBuf,
    /// Of its bytes. `None` while it does not exist, and all zeros when it cannot be read.
    pub sha256: Option<[u8; 32]>,
}

impl Reader {
    pub fn with_stand_ins(stand_ins: HashMap<PathBuf, Arc<str>>) -> Self {
        Self { stand_ins, ..Self::default() }
    }

    pub fn text(&mut self, path: &Path) -> Result<Option<Arc<str>>> {
        if let Some(text) = self.texts.get(path) {
            return text.clone();
        }
        self.check_budget(path)?;
        let text = self.inputs.text(path);
        let or_stand_in = |text: String| match self.stand_ins.get(path) {
            Some(stand_in) if text.trim().is_empty() => stand_in.clone(),
            _ => Arc::from(text),
        };
        let text = text.map(|text| text.map(|text| or_stand_in(text.text)));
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

    /// Begins a pass over the files of the workspace at `root`.
    pub fn begin(&mut self, root: &Path) {
        self.inputs.add_root(root);
        self.values = 0;
    }

    pub fn names(&mut self, directory: &Path) -> Result<Vec<String>> {
        if let Some(names) = self.listings.get(directory) {
            return names.clone();
        }
        self.check_budget(directory)?;
        let names = self.inputs.names(directory);
        self.listings.insert(directory.to_owned(), names.clone());
        names
    }

    /// Makes `path` read as `text`, to learn what an edit would mean before it is saved.
    pub fn assume(&mut self, path: &Path, text: Option<&str>) {
        self.texts.insert(path.to_owned(), Ok(text.map(Arc::from)));
    }

    pub fn lockfile(&mut self, path: PathBuf) -> Lockfile {
        let read = || self.inputs.lockfile(&path).unwrap_or(Some([0; 32]));
        let sha256 = *self.lockfiles.entry(path.clone()).or_insert_with(read);
        Lockfile { path, sha256 }
    }

    /// [`Reader::assume`] for a lockfile.
    pub fn assume_lockfile(&mut self, path: &Path, sha256: Option<[u8; 32]>) {
        self.lockfiles.insert(path.to_owned(), sha256);
    }

    /// The paths that were looked at, and the text of each file: `None` if it does not exist.
    pub fn finish(self) -> (Inputs, HashMap<PathBuf, Option<Arc<str>>>) {
        let texts = self.texts.into_iter().filter_map(|(path, text)| Some((path, text.ok()?)));
        (self.inputs, texts.collect())
    }

    fn check_budget(&self, path: &Path) -> Result<()> {
        if self.bytes > MAX_TOTAL || self.texts.len() + self.listings.len() >= MAX_FILES {
            let limit = format!("{MAX_FILES} files or {} MiB", MAX_TOTAL >> 20);
            return Err(unreadable(path, format!("the settings are over the limit of {limit}")));
        }
        Ok(())
    }
}
