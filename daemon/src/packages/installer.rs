//! What npm and uv have in common: how an entry is started, and how its installer is run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{npm, server_data, uv};
use crate::digest::Hasher;
use crate::error::{Error, Kind, Result};
use crate::launch::is_registry_credential;
use crate::launch::lockfile::Resolution;
use crate::launch::{Command, CredentialCommands, Launch, PackageRequest, Runner, Stdio};
use crate::process::{Job, Program, Spawner};
use crate::settings::{credentials, read_text};
use crate::work::blocking;

const TIMEOUT: Duration = Duration::from_secs(900);
const MAX_OUTPUT: usize = 8 << 20;
const MAX_CONFIG_FILE: u64 = 1 << 20;
/// How many lines of an installer's output an error quotes.
const QUOTED_LINES: usize = 8;

/// How an entry that names a package is started.
pub enum Plan {
    /// The runner knows something that we do not, such as the project's own copy.
    AsWritten,
    /// The user has installed the package globally, and the runner would use that copy.
    Global(Command),
    /// The server has saved data in npx's copy. It runs there, unless it already runs in the store.
    DataInNpx(Arc<Installer>),
    Install(Arc<Installer>),
}

impl Plan {
    /// With `must_install`, other copies of the package do not count. Blocks.
    pub fn of(launch: &Arc<Launch>, must_install: bool) -> Result<Self> {
        let Some(stdio @ Stdio { package: Some(request), .. }) = launch.stdio() else {
            return Ok(Self::AsWritten);
        };
        // An installer also runs in the background, where no command may ask for a password.
        let is_login_from_command = launch.commands.secrets.iter().any(|(name, _)| {
            let placeholder = CredentialCommands::placeholder_of(name);
            let is_for_installer = |name: &str| {
                ["NPM_", "NODE_AUTH", "UV_"]
                    .iter()
                    .any(|start| name.to_uppercase().starts_with(start))
            };
            let mut env = stdio.command.env.iter();
            env.any(|(name, value)| is_for_installer(name) && value.contains(&placeholder))
        });
        let other = match request.runner {
            _ if must_install => None,
            _ if is_login_from_command => Some(Self::AsWritten),
            Runner::Npx => npm::other_copy(stdio, request),
            Runner::Uvx => uv::has_other_copy(stdio, request).then_some(Self::AsWritten),
        };
        if let Some(plan) = other {
            return Ok(plan);
        }
        let toolchain = match request.runner {
            Runner::Npx => npm::toolchain(stdio),
            Runner::Uvx => uv::toolchain(stdio, request),
        };
        match toolchain {
            Ok(toolchain) => {
                let installer = Arc::new(Installer::new(launch, request, toolchain));
                Ok(match !must_install && installer.has_data_in_npx() {
                    true => Self::DataInNpx(installer),
                    false => Self::Install(installer),
                })
            }
            Err(error) if must_install => Err(error),
            Err(_) => Ok(Self::AsWritten),
        }
    }
}

/// The user's npm or uv, and what decides the outcome of running it.
#[derive(Clone)]
pub struct Toolchain {
    pub program: PathBuf,
    /// A digest of the runtime. Native code that is built for one does not load in another.
    pub runtime: [u8; 32],
    /// The registry settings, a line each.
    pub settings: Vec<String>,
    /// Files that the installer finds in its directory, by name. They are removed afterwards.
    pub files: Vec<(&'static str, String)>,
}

#[derive(Clone)]
pub struct Installer {
    pub request: PackageRequest,
    /// Names the selection. It is equal for requests that resolve alike, and covers no login.
    pub key: String,
    launch: Arc<Launch>,
    toolchain: Toolchain,
}

impl Installer {
    fn new(launch: &Arc<Launch>, request: &PackageRequest, toolchain: Toolchain) -> Self {
        let mut hasher = Hasher::default();
        hasher.add(request.summary()).add(toolchain.runtime);
        for line in toolchain.settings.iter().map(|line| line.trim()) {
            // A login that is renewed every few hours must not cost an install.
            if !line.split('=').next().is_some_and(is_registry_credential) {
                hasher.add(credentials::mask("", line));
            }
        }
        let key = hex::encode(&hasher.finish()[..16]);
        Self { request: request.clone(), key, launch: launch.clone(), toolchain }
    }

    /// An installer of exactly `version` of the same package, or of its newest version.
    pub fn at(&self, version: Option<&str>) -> Self {
        Self::new(&self.launch, &self.request.at(version), self.toolchain.clone())
    }

    pub fn stdio(&self) -> &Stdio {
        self.launch.stdio().expect("only a stdio launch has a package")
    }

    pub fn program(&self) -> &Path {
        &self.toolchain.program
    }

    /// A resolution holds the hash of every archive, so equal ids mean equal contents. Requests
    /// that are spelled differently share no tree, since a server may save data in it.
    pub fn tree_id(&self, resolution: &Resolution) -> String {
        let mut hasher = Hasher::default();
        let contents = hasher.add(self.toolchain.runtime).add(&resolution.tree).finish();
        server_data::name_prefix(&self.request) + &hex::encode(&contents[..16])
    }

    pub async fn resolve(
        &self,
        spawner: &Spawner,
        directory: &Path,
        portable: bool,
    ) -> Result<Resolution> {
        let site = Site { installer: self, spawner, directory };
        site.add_settings().await?;
        match self.request.runner {
            Runner::Npx => npm::resolve(&site, portable).await,
            Runner::Uvx => uv::resolve(&site, portable).await,
        }
    }

    pub async fn install(
        &self,
        spawner: &Spawner,
        directory: &Path,
        resolution: &Resolution,
    ) -> Result<()> {
        let site = Site { installer: self, spawner, directory };
        site.add_settings().await?;
        match self.request.runner {
            Runner::Npx => npm::install(&site, resolution).await?,
            Runner::Uvx => uv::install(&site, resolution).await?,
        }
        site.remove_settings().await
    }

    /// Whether an installed tree still has what it needs. Blocks.
    pub fn is_intact(&self, tree: &Path) -> bool {
        match self.request.runner {
            Runner::Npx => npm::is_intact(tree, &self.request),
            Runner::Uvx => uv::is_intact(tree),
        }
    }

    /// Blocks.
    fn has_data_in_npx(&self) -> bool {
        self.request.runner == Runner::Npx
            && server_data::is_among(&npm::npx_cache(&self.stdio().command), &self.request.name)
    }

    /// `tree` and the store's other versions of the same request. Blocks.
    fn trees_beside(&self, tree: &Path) -> Vec<PathBuf> {
        server_data::trees_of(tree.parent().unwrap_or(tree), &self.request)
    }

    /// Copies into `tree` what the server saved in its package while it ran from elsewhere.
    /// Blocks.
    pub fn bring_saved_data(&self, tree: &Path) -> Result<()> {
        if self.request.runner != Runner::Npx {
            return Ok(());
        }
        let mut sources = self.trees_beside(tree);
        sources.iter().try_for_each(|ours| server_data::follow_deletions(ours))?;
        sources.push(npm::npx_tree(&self.stdio().command, &self.request));
        Ok(server_data::bring_into(tree, &self.request.name, &sources)?)
    }

    /// Copies what the server saved in `tree` to npx's own copy, if there is one. A host may run
    /// that next, as after an undo. Blocks.
    pub fn share_saved_data(&self, tree: &Path) -> Result<()> {
        if self.request.runner != Runner::Npx {
            return Ok(());
        }
        let theirs = npm::npx_tree(&self.stdio().command, &self.request);
        if npm::is_intact(&theirs, &self.request) {
            server_data::give_to_npx(&theirs, &self.request.name, &self.trees_beside(tree))?;
        }
        Ok(())
    }

    /// The command that starts the server from `tree`. Blocks.
    pub fn server_command(&self, tree: &Path) -> Result<Command> {
        let command = match self.request.runner {
            Runner::Npx => npm::server_command(self.stdio(), &self.request, tree),
            Runner::Uvx => uv::server_command(self, tree),
        };
        command.ok_or_else(|| {
            let name = &self.request.name;
            Kind::Unreachable.error(match &self.request.bin {
                Some(bin) => format!("package {name} has no program named `{bin}`"),
                None => format!("package {name} does not say which of its programs to run"),
            })
        })
    }
}

/// The entry's command, with `program` in the runner's place.
pub fn direct_command(stdio: &Stdio, request: &PackageRequest, program: PathBuf) -> Command {
    let mut command = Command { program, args: request.args.clone(), ..stdio.command.clone() };
    command.env.retain(|(name, _)| !request.installer_variables.contains(name));
    command
}

/// The text of a settings file of npm or uv, if it is there. Blocks.
pub fn config_file(path: &Path) -> Option<String> {
    Some(read_text(path, MAX_CONFIG_FILE).ok()??.text.to_string())
}

/// The caller's home directory, as the installer will see it.
pub fn user_home(command: &Command) -> PathBuf {
    let name = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
    command.variable(name).map(PathBuf::from).unwrap_or_default()
}

/// An installer at work in a directory of the store.
pub struct Site<'a> {
    pub installer: &'a Installer,
    spawner: &'a Spawner,
    directory: &'a Path,
}

impl Site<'_> {
    async fn add_settings(&self) -> Result<()> {
        for (name, text) in &self.installer.toolchain.files {
            self.write(name, text.clone()).await?;
        }
        Ok(())
    }

    /// A project's `.npmrc` may hold a token.
    async fn remove_settings(&self) -> Result<()> {
        let files = self.installer.toolchain.files.iter();
        let paths: Vec<_> = files.map(|(name, _)| self.directory.join(name)).collect();
        blocking(move || Ok(paths.iter().try_for_each(fs_err::remove_file)?)).await
    }

    pub async fn write(&self, name: &str, text: String) -> Result<()> {
        let path = self.directory.join(name);
        blocking(move || Ok(fs_err::write(path, text)?)).await
    }

    /// Reads a file that the installer wrote, and parses it off the runtime thread.
    pub async fn read<T: Send + 'static>(
        &self,
        name: &str,
        parse: impl FnOnce(String) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.directory.join(name);
        blocking(move || parse(fs_err::read_to_string(path)?)).await
    }

    /// Runs npm or uv, with the caller's settings and away from the workspace.
    pub async fn run(&self, args: &[&str]) -> Result<()> {
        let Installer { launch, toolchain, request, .. } = self.installer;
        let mut command = self.installer.stdio().command.clone();
        // These would send uv to an environment other than the tree's.
        command.env.retain(|(name, _)| !["VIRTUAL_ENV", "CONDA_PREFIX"].contains(&name.as_str()));
        let args = args.iter().map(|word| (*word).to_owned()).collect();
        let job = Job {
            program: Program::Argv(toolchain.program.clone(), args),
            cwd: self.directory.to_owned(),
            env: command.env,
            stdin: bytes::Bytes::new(),
            timeout: TIMEOUT,
            max_output: MAX_OUTPUT,
        };
        let tool = if request.runner == Runner::Npx { "npm" } else { "uv" };
        let failure = |reason: String| -> Error {
            let message = format!("cannot install {}: {tool} {reason}", request.requirement());
            let message = credentials::mask("", &launch.redactor.redact(&message));
            Kind::Unreachable.error(message)
        };
        let output = self.spawner.run_as(job, &launch.limits).await;
        let output = output.map_err(|error| failure(format!("failed: {}", error.message)))?;
        if output.exit.success() {
            return Ok(());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines = stderr.lines().filter(|line| !line.trim().is_empty()).take(QUOTED_LINES);
        let quoted: String = lines.map(|line| format!("\n  | {line:.300}")).collect();
        Err(failure(format!("{}{quoted}", output.exit)))
    }
}
