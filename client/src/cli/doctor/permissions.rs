//! The owners and modes of the Clarvis home and the socket. This file is a platform seam: on
//! Windows their access lists are set when they are made, and are not checked.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clarvis_proto::endpoint::Places;
use clarvis_proto::v1::ProblemKind;

use super::report::Report;
use crate::failure::Failure;

const TOPIC: &str = "files";

/// What other users must not be able to do.
#[derive(Clone, Copy)]
enum Forbidden {
    Change,
    Open,
}

pub fn check(places: &Places, report: &mut Report) {
    let (root, state) = (places.root(), places.root().join("state"));
    let Ok(home) = fs::metadata(root) else { return };
    let settings = [root.to_owned()]
        .into_iter()
        .chain(["settings.json", "local", "agents", "plugins"].map(|name| root.join(name)));
    let in_state = fs::read_dir(&state).into_iter().flatten().flatten().map(|entry| entry.path());
    let private = [places.run(), places.socket(), places.logs(), state].into_iter().chain(in_state);
    let paths: Vec<(PathBuf, Forbidden)> = (settings.map(|path| (path, Forbidden::Change)))
        .chain(private.map(|path| (path, Forbidden::Open)))
        .collect();

    // Nobody else reaches settings in a closed home, and a umask of 002 is common.
    let is_closed = home.mode() & 0o077 == 0;
    let faults = paths.iter().filter_map(|(path, forbidden)| {
        let found = fs::metadata(path).ok()?;
        owner_fault(path, &found, root).or_else(|| match forbidden {
            Forbidden::Change if is_closed => None,
            _ => mode_fault(path, &found, *forbidden),
        })
    });
    let faults: Vec<Failure> = faults.collect();
    if faults.is_empty() {
        report.fine(TOPIC, format!("the socket and the state in {} are private", root.display()));
    }
    for fault in faults {
        report.error(TOPIC, fault);
    }
}

fn owner_fault(path: &Path, found: &Metadata, root: &Path) -> Option<Failure> {
    let us = rustix::process::geteuid().as_raw();
    // A package manager may link settings to a file of root's.
    let is_managed = found.uid() == 0 && path.is_symlink();
    (found.uid() != us && !is_managed).then(|| {
        let message = format!("{} belongs to another user (uid {})", path.display(), found.uid());
        let fix = format!(
            "if `sudo clarvis` left it, run `sudo chown -R {us} {}`; if not, set CLARVIS_HOME to \
             a directory of your own",
            quoted(root)
        );
        Failure::new(ProblemKind::Denied, message).hint(fix)
    })
}

fn mode_fault(path: &Path, found: &Metadata, forbidden: Forbidden) -> Option<Failure> {
    let (bits, verb) = match forbidden {
        Forbidden::Change => (0o022, "change"),
        Forbidden::Open => (0o077, "open"),
    };
    let mode = found.mode() & 0o777;
    (mode & bits != 0).then(|| {
        let message = format!("mode {mode:o} lets other users {verb} {}", path.display());
        Failure::new(ProblemKind::Denied, message).hint(format!("run `chmod go= {}`", quoted(path)))
    })
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).unwrap_or(path.as_ref().into()).into_owned()
}
