//! Gives `npx` the data that a server has saved in the store, before `npx` runs that server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::installer::{Installer, user_home};
use super::store::Tree;
use super::{Packages, npm, server_data};
use crate::error::{Kind, Result};
use crate::launch::{Command, Launch, PackageRequest, Runner};
use crate::platform::find_program_in;
use crate::process::{Job, Program};
use crate::settings::{Caller, StdioEntry};
use crate::work::blocking;

const INSTALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 1 << 20;

impl Packages {
    /// For a host that is about to run `entry` itself again. Gives the ids of the processes that
    /// would go on saving in the store, and that start in npx's copy once they have ended.
    pub async fn return_data_to_host(
        &self,
        entry: &StdioEntry,
        caller: &Caller,
    ) -> Result<Vec<u32>> {
        let hint = "copy that to a place of its own, and point the host's entry at it";
        let trees = self.return_data(host_command(entry, caller)).await;
        let trees = trees.map_err(|error| error.hint(hint))?;
        let processes = self.unlocked_processes.borrow();
        Ok(processes.iter().filter(|(_, tree)| trees.contains(tree)).map(|(pid, _)| *pid).collect())
    }

    /// Waits until these processes have ended, and npx's copy has what they saved last.
    pub async fn wait_for_last_data(&self, pids: &[u32]) {
        let mut processes = self.unlocked_processes.subscribe();
        let _ = processes.wait_for(|all| !pids.iter().any(|pid| all.contains_key(pid))).await;
    }

    /// For a launch that is about to run as it is written.
    pub(super) async fn return_data_to_runner(&self, launch: &Arc<Launch>) -> Result<()> {
        let request = launch.stdio().and_then(|stdio| npx_request(&stdio.command));
        let Some(request) = request else { return Ok(()) };
        let launch = launch.clone();
        let command = blocking(move || {
            let stdio = launch.stdio().filter(|it| !npm::project_has_copy(it, &request.name));
            Ok(stdio.map(|stdio| stdio.command.clone()))
        });
        match command.await? {
            Some(command) => self.return_data(command).await.map(drop),
            None => Ok(()),
        }
    }

    /// If `command` runs `npx`, copies the files that its server has saved inside its package to
    /// the copy that `npx` runs. The store keeps its own. Gives the server's trees, if it has data.
    async fn return_data(&self, command: Command) -> Result<Vec<PathBuf>> {
        let Some(request) = npx_request(&command) else { return Ok(Vec::new()) };
        let (trees, wanted) = (self.store.trees_directory(), request.clone());
        let (sources, newest) = blocking(move || {
            let sources = server_data::trees_of(&trees, &wanted);
            let newest = server_data::newest_in(&sources, &wanted.name);
            Ok((sources, newest))
        })
        .await?;
        let Some(newest) = newest else { return Ok(Vec::new()) };
        // Away from any project, which may have a copy of its own.
        let npx = Command { cwd: user_home(&command), ..command };
        let copying = async {
            let tree = self.installed_by_npx(npx, &request).await?;
            blocking(move || {
                server_data::give_to_npx(&tree, &request.name, &sources).map(|()| sources)
            })
            .await
        };
        copying.await.map_err(|error| {
            error.context(format!("its data in {} was not copied for `npx`", newest.display()))
        })
    }

    /// The directory from which `npx` runs the package. It is installed if `npx` never ran it.
    async fn installed_by_npx(&self, npx: Command, request: &PackageRequest) -> Result<PathBuf> {
        let (for_search, wanted) = (npx.clone(), request.clone());
        let (tree, is_installed, program) = blocking(move || {
            let tree = npm::npx_tree(&for_search, &wanted);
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

/// Gives npx's copy, if there is one, what a server that runs from `tree` has saved.
pub(super) async fn share_saved_data(installer: &Arc<Installer>, tree: &Tree) {
    let (installer, directory) = (installer.clone(), tree.directory.clone());
    if let Err(error) = blocking(move || installer.share_saved_data(&directory)).await {
        tracing::warn!("a server's data was not copied for `npx`: {}", error.message);
    }
}

fn npx_request(command: &Command) -> Option<PackageRequest> {
    let request = PackageRequest::of_words(&command.program.to_string_lossy(), &command.args);
    request.filter(|request| request.runner == Runner::Npx)
}

/// The entry's command, with the caller's settings for npm.
fn host_command(entry: &StdioEntry, caller: &Caller) -> Command {
    let env = caller.env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let (program, args) = (PathBuf::from(&entry.command), entry.args.clone());
    let mut command = Command { program, args, cwd: PathBuf::new(), env };
    for (name, value) in entry.env.iter().filter(|(_, value)| !value.contains("${")) {
        command.set_variable(name, value);
    }
    command
}
