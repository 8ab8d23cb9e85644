//! Runs the commands that print an entry's credentials. What they print is kept in memory only, and
//! never appears in an error.

use std::time::Duration;

use super::{Exit, Job, Program, Spawner};
use crate::error::{Error, Kind, Result};
use crate::launch::{CredentialCommands, Launch};
use crate::secret::{ExposeSecret, Secret};

/// Long enough to unlock a password manager, and shorter than the default wait for a start.
const TIMEOUT: Duration = Duration::from_secs(25);
const MAX_OUTPUT: usize = 64 << 10;

/// What the `secret_commands` printed, each after its placeholder.
pub struct CommandSecrets(Vec<(String, Secret)>);

impl CommandSecrets {
    /// `text` with each placeholder replaced by its secret.
    pub fn fill(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (placeholder, secret)| {
            text.replace(placeholder, secret.expose_secret())
        })
    }
}

impl Spawner {
    /// Runs each of the `secret_commands`, and teaches the launch's redactor what they print.
    pub async fn fetch_secrets(&self, launch: &Launch) -> Result<CommandSecrets> {
        let mut values = Vec::new();
        for (name, line) in &launch.commands.secrets {
            let key = format!("secret_commands.{name}");
            let value = self.run_credential_command(launch, &key, line, &[]).await?;
            launch.redactor.add(value.clone());
            values.push((CredentialCommands::placeholder_of(name), value));
        }
        Ok(CommandSecrets(values))
    }

    /// Runs the command that the entry has under `key`, and returns its output without the white
    /// space around it.
    pub async fn run_credential_command(
        &self,
        launch: &Launch,
        key: &str,
        line: &str,
        extra_env: &[(String, String)],
    ) -> Result<Secret> {
        let failed = |why: &str| -> Error {
            Kind::NeedsLogin.error(format!("the command in `{key}` {why}")).hint(format!(
                "run it yourself in {} to see why; Clarvis never shows what it prints, and gives \
                 it no terminal to ask on",
                launch.commands.directory.display()
            ))
        };
        let job = Job {
            program: Program::Shell(line.to_owned()),
            cwd: launch.commands.directory.clone(),
            env: [&launch.commands.env[..], extra_env].concat(),
            stdin: bytes::Bytes::new(),
            timeout: TIMEOUT,
            max_output: MAX_OUTPUT,
        };
        let output = self.run_as(job, &launch.limits).await;
        let output = output.map_err(|error| failed(&format!("failed: {}", error.message)))?;
        if output.exit != Exit::Code(0) {
            return Err(failed(&format!("failed: it {}", output.exit)));
        }
        let text = str::from_utf8(&output.stdout).ok().filter(|text| !text.contains('\0'));
        match text.map(|text| text.trim_start_matches('\u{feff}').trim()) {
            None => Err(failed("printed something that is not UTF-8 text")),
            Some("") => Err(failed("printed nothing")),
            Some(text) => Ok(text.into()),
        }
    }
}
