//! README.md and docs/, taken apart.

use std::fs;
use std::path::{Path, PathBuf};

use clarvis_tests::installed::source;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    /// From the repository's root.
    pub name: String,
    pub blocks: Vec<Block>,
    /// Inline code.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

pub fn files_below(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_below(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    files.sort();
    files
}

pub fn all() -> Vec<Page> {
    let paths = [source("README.md")].into_iter().chain(files_below(&source("docs"), "md"));
    paths.map(read).collect()
}

pub fn read(path: PathBuf) -> Page {
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    let name = path.strip_prefix(source("")).unwrap().to_string_lossy().replace('\\', "/");
    let mut page = Page { path, name, ..Page::default() };
    let (mut words, mut language) = (String::new(), String::new());
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => words.clear(),
            Event::End(TagEnd::Heading(_)) => page.headings.push(words.clone()),
            Event::Start(Tag::CodeBlock(kind)) => {
                words.clear();
                if let CodeBlockKind::Fenced(named) = kind {
                    language = named.into_string();
                }
            }
            Event::End(TagEnd::CodeBlock) => {
                let language = std::mem::take(&mut language);
                page.blocks.push(Block { language, text: words.clone() });
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                page.links.push(dest_url.into_string());
            }
            Event::Code(code) => {
                words += &code;
                page.spans.push(code.into_string());
            }
            Event::Text(more) => words += &more,
            _ => {}
        }
    }
    page
}

/// Fails with every fault, so that one run shows all that a page needs.
#[track_caller]
pub fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
