//! A digest of what can be seen of a server without starting it, for the catalog cache.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::installer::Plan;
use super::{Packages, plan};
use crate::digest::Hasher;
use crate::launch::{Command, Launch, is_code_or_config};
use crate::platform::{canonicalize, change_mark};
use crate::work::blocking;

impl Packages {
    /// Changes when the program, a file of code or settings that the command names, or the
    /// package's version does. It covers no secret, and no file that is only the server's data.
    pub async fn stamp(&self, launch: &Arc<Launch>) -> [u8; 32] {
        let Some(stdio) = launch.stdio() else { return [0; 32] };
        let (mut hasher, mut command) = (Hasher::default(), stdio.command.clone());
        let mut has_project_copy = false;
        match plan(launch).await {
            Ok(Plan::Install(installer)) => {
                let selection = self.store.selection(&installer.key).await;
                let selected = selection.as_ref().map_or("", |selection| &selection.next().tree);
                hasher.add(stdio.lock.as_ref().map_or(selected, |lock| &lock.resolution.tree));
            }
            Ok(Plan::Global(global)) => command = global,
            Ok(Plan::AsWritten | Plan::DataInNpx(_)) | Err(_) => {
                has_project_copy = stdio.may_use_workspace
            }
        }
        let package = stdio.package.as_ref().filter(|_| has_project_copy);
        let package = package.map(|package| package.name.clone());
        let stamped = blocking(move || {
            add_named_files(&mut hasher, &command);
            for (directory, name) in command.cwd.ancestors().zip(package.iter().cycle()) {
                add_file(
                    &mut hasher,
                    &directory.join("node_modules").join(name).join("package.json"),
                );
            }
            Ok(hasher.finish())
        });
        // A stamp that matches no other keeps the cache out of use.
        stamped.await.unwrap_or_else(|_| crate::secret::random())
    }
}

fn add_named_files(hasher: &mut Hasher, command: &Command) {
    add_file(hasher, &command.program);
    // A virtual environment's packages change without its `python` changing.
    if let Some(environment) = command.program.ancestors().nth(2)
        && environment.join("pyvenv.cfg").exists()
    {
        let versions = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
        versions.for_each(|version| add_file(hasher, &version.path().join("site-packages")));
    }
    let words = command.args.iter().flat_map(|argument| {
        // A shell line or `--config=FILE` names a file among other words.
        argument.split([' ', '=', '"', '\'', ';']).chain([argument.as_str()])
    });
    for path in words.map(|word| command.cwd.join(word)) {
        if path.is_file() && (is_code_or_config(&path) || is_script(&path)) {
            add_file(hasher, &path);
        }
    }
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read =
        fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && start == *b"#!"
}

fn add_file(hasher: &mut Hasher, path: &Path) {
    if let (Ok(real), Ok(file)) = (canonicalize(path), fs::metadata(path)) {
        let state = (file.len(), file.modified().ok(), change_mark(&file));
        hasher.path(&real).add(format!("{state:?}"));
    }
}
