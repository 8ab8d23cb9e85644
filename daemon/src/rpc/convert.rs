//! Conversions of the types that several services share.

use bytes::Bytes;
use clarvis_proto::v1;
use tonic::Status;

use crate::env::Env;
use crate::error::{Error, Kind, Location, Result};
use crate::events::Actor;
use crate::frontend::{LoginMode, Notice, Page};
use crate::json::Json;
use crate::mcp::offer::Modes;
use crate::platform::{Bounds, Limits};
use crate::session::{Core, FrontendCapabilities, NewSession};
use crate::settings::Caller;
use crate::work::blocking_if_large;

impl From<Location> for v1::Location {
    fn from(Location { file, line, column }: Location) -> Self {
        Self { file: file.to_string_lossy().into_owned(), line, column }
    }
}

impl From<Error> for v1::Problem {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            Kind::Failed => v1::ProblemKind::Failed,
            Kind::InvalidArgument => v1::ProblemKind::InvalidArgument,
            Kind::NotFound => v1::ProblemKind::NotFound,
            Kind::InvalidSettings => v1::ProblemKind::InvalidSettings,
            Kind::Unreachable => v1::ProblemKind::Unreachable,
            Kind::TimedOut => v1::ProblemKind::TimedOut,
            Kind::OutcomeUnknown => v1::ProblemKind::OutcomeUnknown,
            Kind::LimitExceeded => v1::ProblemKind::LimitExceeded,
            Kind::NeedsTrust => v1::ProblemKind::NeedsTrust,
            Kind::NeedsLogin => v1::ProblemKind::NeedsLogin,
            Kind::Denied => v1::ProblemKind::Denied,
        };
        Self {
            kind: kind.into(),
            message: error.message,
            location: error.location.map(|location| (*location).into()),
            hint: error.hint.unwrap_or_default(),
            server: error.server.unwrap_or_default(),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        v1::Problem::from(error).into()
    }
}

impl From<Notice> for v1::Activity {
    fn from(activity: Notice) -> Self {
        use v1::activity::Kind;
        let kind = match activity {
            Notice::Starting { server } => Kind::Starting(server),
            Notice::Progress(params) => Kind::Progress(progress(&params)),
            Notice::Warning(warning) => Kind::Warning(warning.into()),
            Notice::Login { server, url, id, page } => Kind::Login(v1::LoginPrompt {
                server,
                url,
                id,
                already_open: page == Page::AlreadyOpen,
            }),
            Notice::LoginFinished { server, problem } => {
                Kind::LoginFinished(v1::LoginFinished { server, problem: problem.map(Into::into) })
            }
        };
        Self { kind: Some(kind) }
    }
}

/// The `params` of a `notifications/progress`.
pub fn progress(params: &Json) -> v1::Progress {
    let params = params.members().unwrap_or_default();
    let number = |name| params.get(name)?.parse().ok();
    v1::Progress {
        progress: number("progress").unwrap_or_default(),
        total: number("total"),
        message: params.text("message").unwrap_or_default().into(),
    }
}

pub async fn caller(core: &Core, options: v1::SessionOptions) -> Result<Caller> {
    let cwd = std::path::PathBuf::from(options.cwd);
    let named = (!options.workspace.is_empty()).then(|| options.workspace.into());
    let workspace = core.settings_store.find_workspace(cwd.clone(), named).await?;
    let owner =
        if options.owner.is_empty() { core.home.os_user().to_owned() } else { options.owner };
    let bounds = |(name, v1::ResourceLimit { soft, hard })| (name, Bounds { soft, hard });
    let limits = Limits {
        umask: options.umask,
        nice: options.nice,
        cpus: options.cpus,
        resources: options.limits.into_iter().map(bounds).collect(),
    };
    let env = Env::new(options.env);
    Ok(Caller { workspace, owner, env, cwd, adopted: options.adopted, limits })
}

pub async fn new_session(core: &Core, mut options: v1::SessionOptions) -> Result<NewSession> {
    let capabilities = FrontendCapabilities {
        can_ask: options.can_ask,
        login: match options.login() {
            v1::LoginMode::Unspecified => LoginMode::Refuse,
            v1::LoginMode::Wait => LoginMode::Wait,
            v1::LoginMode::Background => LoginMode::Background,
        },
        elicitation: if options.can_ask { Modes::ALL } else { Modes::default() },
        has_roots: false,
        host: None,
    };
    let name = std::mem::take(&mut options.name);
    let frontend = Some(std::mem::take(&mut options.frontend)).filter(|label| !label.is_empty());
    let frontend = frontend.unwrap_or_else(|| "api".to_owned());
    let profile = Some(std::mem::take(&mut options.profile)).filter(|name| !name.is_empty());
    let actor = Actor { client: frontend.clone(), frontend, profile, token: None };
    Ok(NewSession { caller: caller(core, options).await?, capabilities, name, actor })
}

/// A field that holds a JSON object. Empty means `{}`.
pub async fn object(field: &'static str, bytes: Bytes) -> Result<Json> {
    if bytes.is_empty() {
        return Ok(Json::EMPTY_OBJECT);
    }
    blocking_if_large(bytes.len(), move || match Json::new(bytes) {
        Ok(json) if json.is_object() => Ok(json),
        Ok(_) => Err(Kind::InvalidArgument.error(format!("{field} must be a JSON object"))),
        Err(error) => {
            Err(Kind::InvalidArgument.error(format!("{field} must be valid JSON: {error}")))
        }
    })
    .await
}
