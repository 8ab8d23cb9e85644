//! The flags that several commands share, and the session that they describe.

use std::path::{Path, PathBuf};
use std::{env, io};

use clap::{Args, ValueHint};
use clarvis_proto::v1::{LoginMode, SessionOptions, SessionRef, session_ref};

use crate::failure::{Failure, Result};
use crate::{ask, browser, platform};

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "Global options")]
pub struct Context {
    /// Use this directory as the workspace root
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub workspace: Option<PathBuf>,
    /// Use this owner's logins instead of the OS user's
    #[arg(long, global = true, value_name = "NAME", env = "CLARVIS_OWNER", hide_env_values = true)]
    pub owner: Option<String>,
    /// Join or create a named session, whose servers outlive the command
    #[arg(global = true, id = "session_name", long = "session", value_name = "NAME")]
    #[arg(env = "CLARVIS_SESSION", hide_env_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub session: Option<String>,
    /// Use only the tools of this profile
    #[arg(long, global = true, value_name = "NAME")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
    /// Report in JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Context {
    /// Describes this process to the daemon. It can ask when there is a terminal, and waits for a
    /// login when there is a browser.
    pub fn options(&self, frontend: &str) -> Result<SessionOptions> {
        let cwd = env::current_dir().map_err(unusable_directory)?;
        let workspace = self.workspace.as_ref().map(|named| utf8(&cwd.join(named)));
        // The API carries text, so a variable that is not UTF-8 counts as unset.
        let env = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let login = if browser::available() { LoginMode::Wait } else { LoginMode::Unspecified };
        Ok(SessionOptions {
            cwd: utf8(&cwd)?,
            workspace: workspace.transpose()?.unwrap_or_default(),
            env: env.collect(),
            owner: self.owner.clone().unwrap_or_default(),
            name: self.session.clone().unwrap_or_default(),
            frontend: frontend.to_owned(),
            can_ask: ask::possible(),
            login: login.into(),
            profile: self.profile.clone().unwrap_or_default(),
            ..platform::limits::own()
        })
    }

    /// The `session` field of a command's one request.
    pub fn one_shot(&self) -> Result<Option<SessionRef>> {
        Ok(by_options(self.options("cli")?))
    }
}

/// The `session` field of a request that brings its own session.
pub fn by_options(options: SessionOptions) -> Option<SessionRef> {
    Some(SessionRef { session: Some(session_ref::Session::Options(options)) })
}

/// The `session` field of a request in an open session.
pub fn by_id(id: &str) -> Option<SessionRef> {
    Some(SessionRef { session: Some(session_ref::Session::Id(id.to_owned())) })
}

fn unusable_directory(error: io::Error) -> Failure {
    Failure::usage(format!("cannot read the current directory: {error}"))
        .hint("change to a directory that exists")
}

fn utf8(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Failure::usage(format!("the path {} is not valid UTF-8", path.display()))
            .hint("rename the directory, or work in another")
    })
}

// What the TUI and print mode both need to know about a run.
#[derive(Args, Clone, Debug, Default, PartialEq, Eq)]
pub struct RunFlags {
    /// The model to use instead of `default_model`
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// The agent to run as
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Let the model call matching tools without asking, such as 'docs.*'
    #[arg(long, value_name = "GLOB", num_args = 1..)]
    pub allow: Vec<String>,
    /// Continue this workspace's latest conversation
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    pub continue_latest: bool,
    /// Continue the conversation with this id
    #[arg(long, value_name = "ID")]
    pub resume: Option<String>,
}
