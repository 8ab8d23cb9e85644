//! Everything that is configured for one workspace, before precedence and trust.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::AgentFile;
use super::document::Member;
use super::entry::{Entry, Format, Spots, StdioEntry, Transport};
use super::plugin::Package;
use super::reader::{Lockfile, Reader};
use super::server::{Definition, Origin, Server};
use super::source::SettingsFile;
use super::template::Folders;
use super::workspace::project_files;
use super::{Scope, Workspace};
use crate::error::{Error, Kind, Location, Result};
use crate::home::Home;

/// One settings file, which need not exist.
pub struct Source {
    pub path: PathBuf,
    pub scope: Scope,
    pub format: Format,
    /// Empty when the file has a `failure`, until [`Source::fall_back`] is called.
    pub settings: Arc<SettingsFile>,
    pub failure: Option<Error>,
    /// The file exists, and holds nothing but white space.
    is_blank: bool,
}

impl Source {
    fn read(
        path: PathBuf,
        scope: Scope,
        format: Format,
        folders: &Folders,
        reader: &mut Reader,
    ) -> Self {
        let origin = Origin { scope, format, folders, prefix: "" };
        let (settings, failure) = match SettingsFile::read(&path, &origin, reader) {
            Ok(settings) => (settings, None),
            Err(error) => (SettingsFile::default(), Some(error)),
        };
        let is_blank = matches!(reader.text(&path), Ok(Some(text)) if text.trim().is_empty());
        Self { path, scope, format, settings: Arc::new(settings), failure, is_blank }
    }

    /// Takes over the last good version of a file that has stopped parsing. A file that had
    /// restrictions and is now empty counts as one, since that is what a failed save leaves.
    pub fn fall_back(&mut self, previous: &Sources) {
        let Some(before) = previous.files().find(|before| before.path == self.path) else { return };
        if self.is_blank && before.settings.restricts() {
            let error = Kind::InvalidSettings
                .error("the settings file is empty, and it had rules or hooks before")
                .at(Location::whole(&self.path));
            self.failure = Some(error.hint("restore it, or write {} in it to drop them"));
        }
        if self.failure.is_some() {
            self.settings = before.settings.clone();
        }
    }
}

/// The `agents` and `plugins` folders of the Clarvis home or of a project.
#[derive(Default)]
pub struct Extensions {
    pub agents: Vec<AgentFile>,
    pub plugins: Vec<Package>,
    pub warnings: Vec<Error>,
}

impl Extensions {
    fn read(directory: &Path, scope: Scope, folders: &Folders, reader: &mut Reader) -> Self {
        let mut warnings = Vec::new();
        let agents =
            AgentFile::read_all(&directory.join("agents"), "", scope, reader, &mut warnings);
        let plugins =
            Package::read_all(&directory.join("plugins"), scope, folders, reader, &mut warnings);
        Self { agents, plugins, warnings }
    }
}

pub struct Sources {
    pub managed: Source,
    /// See [`Workspace::worktree_settings_file`].
    pub worktree_local: Option<Source>,
    pub local: Source,
    /// Highest precedence first.
    pub project: Vec<Source>,
    pub user: Source,
    pub project_extensions: Extensions,
    pub user_extensions: Extensions,
    pub sample: Server,
    lockfiles: Vec<(Scope, Lockfile)>,
    folders: Folders,
}

impl Sources {
    pub fn read(home: &Home, workspace: &Workspace, reader: &mut Reader) -> Self {
        reader.begin(&workspace.root);
        let folders = &folders(home, workspace);
        let mut own = |path, scope| Source::read(path, scope, Format::Clarvis, folders, reader);
        let file = |scope| workspace.settings_file(home, scope);
        let managed = own(home.managed_settings().to_owned(), Scope::Managed);
        let [local, user] = [Scope::Local, Scope::User]
            .map(|scope| own(file(scope).expect("every workspace has these scopes"), scope));
        let worktree_local =
            workspace.worktree_settings_file(home).map(|path| own(path, Scope::Local));
        let user_extensions = Extensions::read(home.root(), Scope::User, folders, reader);
        // Last, so that a project cannot use up the reader's limits before the user's own files.
        let project = project_files(home, &workspace.root)
            .map(|(path, format)| Source::read(path, Scope::Project, format, folders, reader))
            .collect();
        let project_extensions = match file(Scope::Project) {
            Ok(_) => {
                Extensions::read(&workspace.root.join(".clarvis"), Scope::Project, folders, reader)
            }
            Err(_) => Extensions::default(),
        };
        let sample = sample(home, folders);
        let lockfile =
            |scope| Some((scope, reader.lockfile(workspace.lockfile(home, scope).ok()?)));
        let lockfiles =
            [Scope::Local, Scope::Project, Scope::User].into_iter().filter_map(lockfile);
        Self {
            lockfiles: lockfiles.collect(),
            worktree_local,
            managed,
            local,
            project,
            user,
            project_extensions,
            user_extensions,
            sample,
            folders: folders.clone(),
        }
    }

    /// Highest precedence first.
    pub fn files(&self) -> impl Iterator<Item = &Source> {
        let local = self.worktree_local.iter().chain([&self.local]);
        [&self.managed].into_iter().chain(local).chain(&self.project).chain([&self.user])
    }

    /// The files that no repository can write.
    pub fn own_files_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        [&mut self.managed, &mut self.local, &mut self.user]
            .into_iter()
            .chain(&mut self.worktree_local)
    }

    pub fn lockfile(&self, scope: Scope) -> Option<&Lockfile> {
        self.lockfiles.iter().find(|(of, _)| *of == scope).map(|(_, lockfile)| lockfile)
    }

    /// A user-scope server that is in no file.
    pub fn unsaved_server(&self, member: &Member, warnings: &mut Vec<Error>) -> Option<Server> {
        let folders = &self.folders;
        let origin = Origin { scope: Scope::User, format: Format::Clarvis, folders, prefix: "" };
        origin.servers([member], &mut Reader::default(), warnings).0.pop()
    }

    /// Checks an entry that is about to be written to a Clarvis file of `scope`.
    pub fn check_entry(
        &self,
        member: &Member,
        scope: Scope,
        warnings: &mut Vec<Error>,
    ) -> Result<Entry> {
        let folders = &self.folders;
        Origin { scope, format: Format::Clarvis, folders, prefix: "" }.entry(member, warnings)
    }
}

fn folders(home: &Home, workspace: &Workspace) -> Folders {
    Folders {
        user_home: home.user_home().to_owned(),
        workspace: workspace.root.clone(),
        plugin: None,
    }
}

/// The built-in server. Its absolute `cwd` makes one process serve every workspace.
fn sample(home: &Home, folders: &Folders) -> Server {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let stdio = StdioEntry {
        command: text(home.executable()),
        args: vec!["sample".to_owned()],
        cwd: home.root().ancestors().last().map(text),
        shared: true,
        ..StdioEntry::default()
    };
    let entry = Entry { expand_variables: false, ..Entry::new(Transport::Stdio(stdio)) };
    let (options, spots) = (entry.options(), Spots::of(&entry.to_node()));
    Server {
        name: "sample".to_owned(),
        scope: Scope::Builtin,
        source: Location::whole(home.executable()),
        enabled: true,
        options,
        definition: Ok(Arc::new(Definition {
            entry,
            spots,
            folders: folders.clone(),
            env_file: None,
        })),
    }
}
