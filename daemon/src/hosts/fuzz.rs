//! Properties of other hosts' files.

use serde_json::json;

use super::document::{Change, Document, Keys};
use super::{Host, HostFile, translate};
use crate::env::Env;
use crate::settings::Text;

/// Pointing an entry elsewhere changes that entry alone, and restoring it gives its launch back.
/// An editor may refuse a layout, but only before it has changed it.
pub fn hosts(text: &str) {
    for name in ["claude", "vscode", "codex", "opencode", "goose", "continue"] {
        let file = HostFile { host: Host::named(name).expect("a host"), path: "file".into() };
        let read = |text: String| Document::parse(&file, Some(Text { text, mark: None }));
        let Ok(before) = read(text.to_owned()) else { continue };
        for (index, found) in before.entries.iter().enumerate().take(4) {
            if translate::entry(file.host, found, &Env::default(), &mut Vec::new()).is_err() {
                continue;
            }
            let bridge = Keys::from_iter([("command".to_owned(), json!("clarvis"))]);
            let Ok(pointed) = before.changed(&[Change::Point(index, bridge.clone())]) else {
                continue;
            };
            let pointed = read(pointed).expect("a valid file");
            assert_eq!(pointed.entries[index].launch, bridge);
            let restored = pointed.changed(&[Change::Restore(index, found.text.clone())]);
            let restored = read(restored.expect("an undo")).expect("a valid file");
            assert_eq!(launches(&restored), launches(&before));
        }
    }
}

fn launches(document: &Document) -> Vec<&Keys> {
    document.entries.iter().map(|found| &found.launch).collect()
}
