//! How the lower layers reach whoever is waiting for a request.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::error::Error;
use crate::json::{Json, Members};

/// Something to show while a request is under way.
#[derive(Clone, Debug)]
pub enum Notice {
    Starting {
        server: String,
    },
    /// The `params` of a server's `notifications/progress`.
    Progress(Json),
    Warning(Error),
    Login {
        server: String,
        url: String,
        id: String,
        page: Page,
    },
    LoginFinished {
        server: String,
        problem: Option<Error>,
    },
}

/// Whether the frontend should open an authorization page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Open,
    AlreadyOpen,
}

/// What happens to a request when its server needs a login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginMode {
    /// There is no browser: fail at once.
    Refuse,
    Wait,
    /// Start the login, and go on without the server.
    Background,
}

/// The person's answer when a model wants to call a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Once,
    /// Until the session ends. Nothing is saved.
    Session,
    Always,
    /// With the reason to give the model, which may be empty.
    No(String),
}

/// What the person is shown before they approve a call.
pub struct ApprovalRequest {
    pub server: String,
    /// `<server>.<tool>`
    pub tool: String,
    /// The MCP `Tool`, with its annotations.
    pub descriptor: Json,
    pub arguments: Json,
    /// Where "always" would save its rule. `None` when the call can only be approved once.
    pub rule_file: Option<PathBuf>,
}

/// The receiver of one request's activity. Dropping the future of a question withdraws it.
pub trait Frontend: Send + Sync {
    /// Never waits: a reader that has fallen behind loses activity.
    fn report(&self, notice: Notice);

    fn login_mode(&self) -> LoginMode;

    /// Shows the `params` of an `elicitation/create`, and returns the `ElicitResult`, or `None`
    /// when there is nobody to ask.
    fn elicit<'a>(&'a self, server: &'a str, params: Json) -> BoxFuture<'a, Option<Json>>;

    /// Asks whether a tool may be called. `None` when there is nobody to ask.
    fn approve(&self, request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>>;

    /// The host that made the request, when the frontend is a bridge.
    fn host(&self) -> Option<&dyn HostLink> {
        None
    }
}

pub type FrontendHandle = Arc<dyn Frontend>;

/// A frontend with nobody behind it.
pub struct Unattended;

impl Frontend for Unattended {
    fn report(&self, _: Notice) {}

    fn login_mode(&self) -> LoginMode {
        LoginMode::Refuse
    }

    fn elicit<'a>(&'a self, _: &'a str, _: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move { None })
    }

    fn approve(&self, _: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move { None })
    }
}

/// The way from a server to the host behind a bridge, during one request or outside of any.
pub trait HostLink: Send + Sync {
    /// The `ClientCapabilities` in the request of a stateless host. `None` for any other host.
    fn request_capabilities(&self) -> Option<&Json>;

    /// Passes on a notification. Never waits.
    fn notify(&self, method: &str, params: Members);

    /// Passes on a request, and gives the host's result or its `error` object. `None` when the host
    /// cannot be asked this. Dropping the future cancels the request.
    fn request<'a>(
        &'a self,
        method: &'a str,
        params: Json,
    ) -> BoxFuture<'a, Option<Result<Json, Json>>>;

    /// True while the host has so much unread that its servers should wait.
    fn is_behind(&self) -> bool;

    /// Waits until the host is no longer behind, or is gone.
    fn caught_up(&self) -> BoxFuture<'_, ()>;
}
