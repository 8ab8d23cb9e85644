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
        let text = self.inputs.text(path);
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
        let names = self.inputs.names(directory);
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
}
