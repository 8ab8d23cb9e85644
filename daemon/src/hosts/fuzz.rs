//! Properties of other hosts' files.

use serde_json::json;

use super::document::{Change, Document, Launch};
use super::{Host, HostFile, translate};
use crate::settings::Text;

/// Pointing an entry elsewhere changes that entry alone, and restoring it gives its launch back.
pub fn hosts(text: &str) {
    for host in [Host::Claude, Host::VsCode, Host::Codex] {
        let file = HostFile { host, path: "file".into() };
        let read = |text: String| Document::parse(&file, Text { text, mark: None });
        let Ok(before) = read(text.to_owned()) else { continue };
        for (index, found) in before.entries.iter().enumerate().take(4) {
            if translate::entry(host, found, &mut Vec::new()).is_err() {
                continue;
            }
            let change = |document: &Document, change| {
                read(document.changed(&[(index, change)]).expect("a change")).expect("a valid file")
            };
            let bridge = Launch::from_iter([("command".to_owned(), json!("clarvis"))]);
            let pointed = change(&before, Change::Point(bridge.clone()));
            let mut expected = launches(&before);
            expected[index] = &bridge;
            assert_eq!(launches(&pointed), expected);
            let restored = change(&pointed, Change::Restore(found.text.clone()));
            assert_eq!(launches(&restored), launches(&before));
        }
    }
}

fn launches(document: &Document) -> Vec<&Launch> {
    document.entries.iter().map(|found| &found.launch).collect()
}
