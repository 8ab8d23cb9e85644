//! Stops the container of a `docker run` server.
//!
//! The container is a child of the engine and not of the command, so ending the command's tree
//! leaves it running if it ignores the end of its input and TERM, as a process 1 does by default.

use std::process::Stdio;
use std::time::Duration;

use super::supervisor::GRACE;
use super::{command, within};
use crate::launch::{Command, program_name};
use crate::secret::random_id;

const ENGINE_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause between two looks at a container that is being removed.
const REMOVAL_PAUSE: Duration = Duration::from_millis(50);

/// The engines' options that may come before `run` and take no value.
const GLOBAL_SWITCHES: [&str; 12] = [
    "--debug",
    "-D",
    "--tls",
    "--tlsverify",
    "--remote",
    "-r",
    "--syslog",
    "--noout",
    "--transient-store",
    "--debug-full",
    "--experimental",
    "--insecure-registry",
];

/// A container that is known by a label of its own.
pub struct Container {
    /// The engine's command, up to its subcommand.
    engine: Command,
    filter: String,
    /// The command has `--rm`, so the engine removes the container once it has ended.
    is_temporary: bool,
}

impl Container {
    /// Labels the container that `command` runs, if it runs one.
    pub fn label(command: &mut Command) -> Option<Self> {
        let name = program_name(&command.program.to_string_lossy());
        ["docker", "podman", "nerdctl"].contains(&name.as_str()).then_some(())?;
        let mut subcommand = 0;
        while let Some(option) = command.args.get(subcommand).filter(|word| word.starts_with('-')) {
            let holds_value = option.contains('=') || !option.starts_with("--") && option.len() > 2;
            subcommand +=
                if holds_value || GLOBAL_SWITCHES.contains(&option.as_str()) { 1 } else { 2 };
        }
        let run = subcommand + usize::from(command.args.get(subcommand)? == "container");
        (command.args.get(run)? == "run").then_some(())?;
        let engine = Command { args: command.args[..subcommand].to_vec(), ..command.clone() };
        let label = format!("clarvis.server={}", random_id());
        command.args.insert(run + 1, format!("--label={label}"));
        let is_temporary = command.args.iter().any(|word| word == "--rm");
        Some(Self { engine, filter: format!("label={label}"), is_temporary })
    }

    /// Kills the container if it still runs.
    pub async fn kill(&self) {
        let killed = async {
            let listed = self.run(&["ps", "--quiet", "--filter", &self.filter]).await?;
            for id in listed.split_whitespace() {
                self.run(&["kill", id]).await?;
            }
            Some(())
        };
        if tokio::time::timeout(ENGINE_TIMEOUT, killed).await.ok().flatten().is_none() {
            tracing::warn!("could not stop the container with {}", self.filter);
        } else if self.is_temporary {
            within(GRACE, self.removed()).await;
        }
    }

    /// Until the engine has removed it, the server's next start could not have its `--name`.
    async fn removed(&self) {
        let list = ["ps", "--all", "--quiet", "--filter", &self.filter];
        while self.run(&list).await.is_some_and(|listed| !listed.trim().is_empty()) {
            tokio::time::sleep(REMOVAL_PAUSE).await;
        }
    }

    /// This does not go through the spawner, which starts nothing while the daemon is stopping.
    async fn run(&self, args: &[&str]) -> Option<String> {
        let mut engine = command(&self.engine.program);
        engine.args(&self.engine.args).args(args).env_clear().envs(self.engine.env.iter().cloned());
        engine.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let child = crate::work::blocking(move || Ok(engine.spawn()?)).await.ok()?;
        let output = child.wait_with_output().await.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// What [`Container::kill`] does, as one line for the watchdog's shell.
    #[cfg(unix)]
    pub fn cleanup_line(&self) -> Option<String> {
        let is_needed = |name: &str| {
            ["HOME", "PATH", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"].contains(&name)
                || name.starts_with("DOCKER_")
                || name.starts_with("CONTAINER")
        };
        let variables = self.engine.env.iter().filter(|(name, _)| is_needed(name));
        let words: Vec<String> = (variables.map(|(name, value)| format!("{name}={value}")))
            .chain([self.engine.program.to_str()?.to_owned()])
            .chain(self.engine.args.iter().cloned())
            .collect();
        let engine = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        let filter = &self.filter;
        let line = format!(
            r#"for id in $(/usr/bin/env {engine} ps --quiet --filter {filter}); do /usr/bin/env {engine} kill "$id"; done"#
        );
        (!line.contains('\n')).then_some(line)
    }
}
