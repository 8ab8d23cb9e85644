//! Gives `npx` the data that a server has saved in the store, when a host gets its own entry back.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha512};

use super::installer::user_home;
use super::{Packages, npm, server_data};
use crate::error::{Kind, Result};
use crate::launch::{Command, PackageRequest, Runner};
use crate::platform::find_program_in;
use crate::process::{Job, Program};
use crate::settings::{Caller, StdioEntry};
use crate::work::blocking;

const INSTALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 1 << 20;

impl Packages {
    /// Copies the files that the server of the host's `entry` has saved inside its package to the
    /// copy that `npx` runs. The store keeps its own.
    pub async fn return_saved_data(&self, entry: &StdioEntry, caller: &Caller) -> Result<()> {
        let request = PackageRequest::of_words(&entry.command, &entry.args);
        let Some(request) = request.filter(|it| it.runner == Runner::Npx) else { return Ok(()) };
        let (trees, wanted) = (self.store.trees_directory(), request.clone());
        let (sources, newest) = blocking(move || {
            let sources = trees_of(&trees, &wanted);
            let newest = server_data::newest_in(&sources, &wanted.name);
            Ok((sources, newest))
        })
        .await?;
        let Some(newest) = newest else { return Ok(()) };
        let copying = async {
            let tree = self.npx_tree(npx_command(entry, caller), &request).await?;
            blocking(move || Ok(server_data::bring_into(&tree, &request.name, sources)?)).await
        };
        copying.await.map_err(|error| {
            error
                .context(format!("its data in {} was not copied for `npx`", newest.display()))
                .hint("copy that to a place of its own, and point the host's entry at it")
        })
    }

    /// The directory from which `npx` runs the package. It is installed if `npx` never ran it.
    async fn npx_tree(&self, npx: Command, request: &PackageRequest) -> Result<PathBuf> {
        let (for_search, wanted) = (npx.clone(), request.clone());
        let (tree, is_installed, program) = blocking(move || {
            // npm's `libnpmexec` names the directory in this way.
            let name = hex::encode(&Sha512::digest(wanted.requirement())[..8]);
            let tree = npm::npx_cache(&for_search).join(name);
            let is_installed = npm::is_intact(&tree, &wanted);
            let name = for_search.program.to_string_lossy();
            Ok((
                tree,
                is_installed,
                find_program_in(&name, for_search.search_path(), &for_search.cwd),
            ))
        })
        .await?;
        if is_installed {
            return Ok(tree);
        }
        let program = program.ok_or_else(|| Kind::Unreachable.error("`npx` is not on PATH"))?;
        let args = ["--yes", "--package", &request.requirement(), "--", "node", "--version"];
        let job = Job {
            program: Program::Argv(program, args.map(str::to_owned).into()),
            cwd: npx.cwd,
            env: npx.env,
            stdin: bytes::Bytes::new(),
            timeout: INSTALL_TIMEOUT,
            max_output: MAX_OUTPUT,
        };
        let exit = self.spawner.run(job).await.map_err(|error| error.context("`npx`"))?.exit;
        let request = request.clone();
        blocking(move || match npm::is_intact(&tree, &request) {
            true => Ok(tree),
            false => Err(Kind::Unreachable.error(format!("`npx` {exit}, and has no copy"))),
        })
        .await
    }
}

/// The trees whose data belongs to `request`. An exact version keeps its data to itself. Blocks.
fn trees_of(directory: &Path, request: &PackageRequest) -> Vec<PathBuf> {
    let has_version = |tree: &PathBuf| {
        let manifest = npm::manifest(&tree.join("node_modules").join(&request.name));
        manifest.is_some_and(|manifest| manifest["version"] == request.constraint[1..])
    };
    let trees = server_data::trees_in(directory);
    trees.filter(|tree| !request.is_exact() || has_version(tree)).collect()
}

/// The entry's `npx` with the caller's settings for npm, away from any project.
fn npx_command(entry: &StdioEntry, caller: &Caller) -> Command {
    let env = caller.env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let program = PathBuf::from(&entry.command);
    let mut command = Command { program, args: Vec::new(), cwd: PathBuf::new(), env };
    for (name, value) in entry.env.iter().filter(|(_, value)| !value.contains("${")) {
        command.set_variable(name, value);
    }
    command.cwd = user_home(&command);
    command
}
