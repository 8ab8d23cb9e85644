//! Everything that is configured for one workspace, before precedence and trust.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::AgentFile;
use super::document::Member;
use super::entry::{Entry, Format, Spots, StdioEntry, Transport};
use super::plugin::Package;
use super::reader::Reader;
use super::server::{Definition, Origin, Server};
use super::source::SettingsFile;
use super::template::Folders;
use super::workspace::project_files;
use super::{Scope, Workspace};
use crate::error::{Error, Location, Result};
use crate::home::Home;

/// One settings file, which need not exist.
pub struct Source {
    pub path: PathBuf,
    pub scope: Scope,
    pub format: Format,
    /// Empty when the file has a `failure`, until [`Source::fall_back`] is called.
    pub settings: Arc<SettingsFile>,
    pub failure: Option<Error>,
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
        Self { path, scope, format, settings: Arc::new(settings), failure }
    }

    /// Takes over the last good version of a file that has stopped parsing.
    pub fn fall_back(&mut self, previous: &Sources) {
        if let Some(before) = previous.files().find(|before| before.path == self.path)
            && self.failure.is_some()
        {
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
    pub local: Source,
    /// Highest precedence first.
    pub project: Vec<Source>,
    pub user: Source,
    pub project_extensions: Extensions,
    pub user_extensions: Extensions,
    pub sample: Server,
    folders: Folders,
}

impl Sources {
    pub fn read(home: &Home, workspace: &Workspace, reader: &mut Reader) -> Self {
        reader.restart_count();
        let folders = &folders(home, workspace);
        let mut own = |path, scope| Source::read(path, scope, Format::Clarvis, folders, reader);
        let file = |scope| workspace.settings_file(home, scope);
        let managed = own(home.managed_settings().to_owned(), Scope::Managed);
        let [local, user] = [Scope::Local, Scope::User]
            .map(|scope| own(file(scope).expect("every workspace has these scopes"), scope));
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
        Self {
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
        [&self.managed, &self.local].into_iter().chain(&self.project).chain([&self.user])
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
