//! Installing, switching and removing plugins. Nothing of a plugin's runs here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;

use crate::error::{Kind, Result};
use crate::platform;
use crate::process::{Job, Program};
use crate::session::Session;
use crate::settings::{Plugin, Scope, Switch};
use crate::store::private;
use crate::work::blocking;

const DIRECTORY: &str = "plugins";
const CLONE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 200_000;

/// Set by git for its own hooks, where they would point a clone at another repository.
const REPOSITORY_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

pub enum Source {
    Folder(PathBuf),
    Git(String),
}

fn directory(session: &Session) -> PathBuf {
    session.core().home.root().join(DIRECTORY)
}

/// The plugin with this name, preferring one that is installed in `scope`.
async fn find(session: &Session, name: &str, scope: Scope) -> Result<Plugin> {
    let settings = session.refresh().await?;
    let named = || settings.plugins.iter().filter(|plugin| plugin.name == name);
    named().find(|plugin| plugin.scope == scope).or(named().next()).cloned().ok_or_else(|| {
        Kind::NotFound
            .error(format!("no plugin named `{name}` is installed"))
            .hint("`clarvis plugin list` shows those that are")
            .suggest(name, settings.plugins.iter().map(|plugin| &*plugin.name))
    })
}

/// The plugin appears whole or not at all, whatever fails or is cancelled.
pub async fn install(session: &Session, source: Source, name: Option<String>) -> Result<Plugin> {
    let plugins = directory(session);
    let parent = plugins.clone();
    let stage = blocking(move || private::draft_folder(&parent)).await?;
    // After a failure or a cancellation, too, the clone is deleted off the runtime thread.
    let stage = scopeguard::guard(stage, |stage| {
        tokio::spawn(blocking(move || Ok(stage.close()?)));
    });
    let staged = stage.path().join("plugin");
    let fallback = match &source {
        Source::Folder(folder) => folder.file_name().unwrap_or_default().to_string_lossy().into(),
        Source::Git(url) => {
            clone(session, url, &staged).await?;
            let url = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
            url.rsplit(['/', ':', '\\']).next().unwrap_or_default().to_owned()
        }
    };
    let stage = scopeguard::ScopeGuard::into_inner(stage);
    let name = blocking(move || {
        let inspected = match &source {
            Source::Folder(folder) => folder,
            Source::Git(_) => &staged,
        };
        let found = Plugin::inspect(inspected, name.as_deref().unwrap_or(&fallback))?;
        let name = name.unwrap_or(found.name);
        if !Plugin::is_valid_name(&name) {
            let error = Kind::InvalidArgument.error(format!("`{name}` cannot be a plugin's name"));
            return Err(error.hint("use letters, digits and `_-.`"));
        }
        let place = plugins.join(&name);
        if place.symlink_metadata().is_ok() {
            return Err(Kind::InvalidArgument
                .error(format!("a plugin named `{name}` is already installed"))
                .hint(format!("run `clarvis plugin remove {name}` first, or pass --name")));
        }
        match &source {
            Source::Folder(folder) => {
                let skipped = platform::canonicalize(stage.path())?;
                Copier { skipped, bytes: 0, files: 0 }
                    .copy(&platform::canonicalize(folder)?, &staged)?;
            }
            // Its configuration holds the URL, which may hold a token.
            Source::Git(_) => fs_err::remove_dir_all(staged.join(".git"))?,
        }
        fs_err::rename(&staged, place)?;
        drop(stage);
        Ok(name)
    });
    find(session, &name.await?, Scope::User).await
}

async fn clone(session: &Session, url: &str, into: &Path) -> Result<()> {
    let caller = session.caller();
    let cwd = &caller.workspace.root;
    let git = {
        let caller = caller.clone();
        blocking(move || Ok(platform::find_program("git", &caller.env, &caller.workspace.root)))
    };
    let git = git.await?.ok_or_else(|| {
        Kind::Failed.error("git is not on PATH").hint("install git, or install from a folder")
    })?;
    // `ext::` URLs are commands.
    let arguments = ["-c", "protocol.ext.allow=never", "clone", "--quiet", "--depth=1", "--", url];
    let arguments = arguments.map(String::from).into_iter().chain([into.to_string_lossy().into()]);
    let inherited = caller.env.iter().filter(|(name, _)| !REPOSITORY_VARIABLES.contains(name));
    let env = inherited.chain([("GIT_TERMINAL_PROMPT", "0")]);
    let job = Job {
        program: Program::Argv(git, arguments.collect()),
        cwd: cwd.clone(),
        env: env.map(|(name, value)| (name.into(), value.into())).collect(),
        stdin: Bytes::new(),
        timeout: CLONE_TIMEOUT,
        max_output: 4096,
    };
    let output = session.core().spawner.run(job).await.map_err(|error| error.context("git"))?;
    if output.exit.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(Kind::Failed
        .error(format!("git {}: {}", output.exit, complaint.trim()))
        .hint("if the repository asks for a password, clone it yourself and install the folder"))
}

struct Copier {
    /// The copy itself, in case the source holds the Clarvis home.
    skipped: PathBuf,
    bytes: u64,
    files: usize,
}

impl Copier {
    /// Links are copied as links, so nothing from outside the folder comes along.
    fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        fs_err::create_dir(to)?;
        for entry in fs_err::read_dir(from)? {
            let entry = entry?;
            let (path, copy, metadata) =
                (entry.path(), to.join(entry.file_name()), entry.metadata()?);
            if entry.file_name() == ".git" || path == self.skipped {
                continue;
            }
            self.files += 1;
            self.bytes += metadata.len();
            if self.files > MAX_FILES || self.bytes > MAX_BYTES {
                let limit = format!("{MAX_FILES} files and {} GiB", MAX_BYTES >> 30);
                return Err(Kind::LimitExceeded.error(format!("a plugin is limited to {limit}")));
            }
            if metadata.is_symlink() {
                platform::copy_link(&path, &copy)?;
            } else if metadata.is_dir() {
                self.copy(&path, &copy)?;
            } else if metadata.is_file() {
                fs_err::copy(&path, &copy)?;
            }
        }
        Ok(())
    }
}

/// With no `scope`, a plugin of the user's is enabled everywhere and a project's for this person.
pub async fn enable(session: &Session, name: &str, scope: Option<Scope>) -> Result<Plugin> {
    let plugin = find(session, name, Scope::Project).await?;
    if let Some(problem) = plugin.problem {
        return Err(problem);
    }
    let usual = if plugin.scope == Scope::User { Scope::User } else { Scope::Local };
    switch(session, name, &[scope.unwrap_or(usual)], Switch::On).await?;
    find(session, name, plugin.scope).await
}

/// With no `scope`, it leaves the project's shared file alone. The result says whether the plugin
/// is still enabled.
pub async fn disable(session: &Session, name: &str, scope: Option<Scope>) -> Result<Plugin> {
    let installed = find(session, name, Scope::Project).await?.scope;
    let scopes = scope.map_or(vec![Scope::User, Scope::Local], |scope| vec![scope]);
    switch(session, name, &scopes, Switch::Off).await?;
    find(session, name, installed).await
}

async fn switch(session: &Session, name: &str, scopes: &[Scope], state: Switch) -> Result<()> {
    let workspace = &session.caller().workspace;
    for scope in scopes {
        session.core().settings_store.set_plugin_enabled(workspace, *scope, name, state).await?;
    }
    Ok(())
}

/// Disables it first, so that another plugin of that name is not enabled by being installed.
pub async fn remove(session: &Session, name: &str) -> Result<Plugin> {
    let plugin = find(session, name, Scope::User).await?;
    if plugin.scope != Scope::User {
        return Err(Kind::InvalidArgument
            .error(format!("plugin `{name}` belongs to the workspace"))
            .hint(format!("disable it, or delete {}", plugin.path.display())));
    }
    switch(session, name, &[Scope::User, Scope::Local], Switch::Off).await?;
    let plugins = directory(session);
    let (place, store) = (plugins.join(name), session.core().settings_store.clone());
    // If the plugin is a link to somebody's working copy, only the link goes.
    blocking(move || {
        let stage = private::draft_folder(&plugins)?;
        fs_err::rename(&place, stage.path().join("plugin"))?;
        let closed = stage.close();
        store.note_deletion(place);
        Ok(closed?)
    })
    .await?;
    Ok(plugin)
}
