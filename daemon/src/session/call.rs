//! The one path of a tool call, and the other requests that go to a server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guard::{Guard, Origin};
use super::identity::look_up;
use super::{Session, arguments, resource_tools, schema};
use crate::error::{Error, Kind, Result};
use crate::frontend::Audience;
use crate::json::{Json, Members};
use crate::mcp::catalog::{Entry, ListKind};
use crate::mcp::connection::UpdateSink;
use crate::mcp::wire::Reply;

/// A call that a start, a login or a hook has held up this long meets the rules as they are now.
const STALE_PERMIT: Duration = Duration::from_millis(10);

pub struct Call {
    pub server: String,
    pub tool: String,
    /// A JSON object.
    pub arguments: Json,
    /// Arguments as a person typed them, which take their types from the schema.
    pub texts: Vec<(String, String)>,
    /// A host's own `_meta`.
    pub meta: Members,
    pub origin: Origin,
}

impl Call {
    pub fn new(
        server: impl Into<String>,
        tool: impl Into<String>,
        arguments: Json,
        origin: Origin,
    ) -> Self {
        let (server, tool) = (server.into(), tool.into());
        Self { server, tool, arguments, texts: Vec::new(), meta: Members::default(), origin }
    }
}

pub struct Outcome {
    /// The server's result, value for value.
    pub result: Json,
    pub members: Members,
    pub is_error: bool,
    /// What hooks had to say about the call.
    pub advice: Vec<String>,
}

async fn check(id: &str, tool: &Arc<Entry>, arguments: &Json) -> Result<()> {
    if schema::is_ready(tool, arguments) {
        return schema::check(id, tool, arguments);
    }
    let (id, tool, arguments) = (id.to_owned(), tool.clone(), arguments.clone());
    // A schema that the validator chokes on is the server's to enforce.
    tokio::task::spawn_blocking(move || schema::check(&id, &tool, &arguments))
        .await
        .unwrap_or(Ok(()))
}

/// The call's arguments, typed and checked.
async fn prepare(id: &str, tool: &Arc<Entry>, call: &Call) -> Result<Json> {
    let arguments = match call.texts[..] {
        [] => call.arguments.clone(),
        _ => arguments::merge(&schema::input_schema(tool), &call.arguments, &call.texts),
    };
    // The bridge is transparent, so a host gets the server's own verdict.
    if !matches!(call.origin, Origin::Host) {
        check(id, tool, &arguments).await?;
    }
    Ok(arguments)
}

impl Session {
    /// Calls a tool. Trust, filters, permissions and hooks all apply here, for every frontend.
    /// Dropping the future cancels the call at the server.
    pub async fn call(&self, call: Call, audience: &Audience) -> Result<Outcome> {
        if matches!(call.origin, Origin::Model(_)) {
            // A run lasts, and a rule saved meanwhile must bind its next call.
            self.refresh();
        }
        let (view, caller) = (self.sound_view()?, self.caller());
        let id = [&*call.server, &*call.tool].join(".");
        if !call.arguments.is_object() {
            return Err(Kind::InvalidArgument
                .error(format!("the arguments for `{id}` are not a JSON object")));
        }
        let lease = self.lease_to_connect(&call.server).await?;
        let declared = &lease.demand.declared;
        if !declared.options.offers(&call.tool) {
            let refusal =
                Kind::Denied.error(format!("`{id}` is filtered out by its server's entry"));
            let refusal =
                refusal.hint("see `enabled_tools` and `disabled_tools`").about(&call.server);
            return Err(Error { location: declared.source.clone().map(Box::new), ..refusal });
        }
        let guard = Guard {
            gate: &self.core.gate,
            spawner: &self.core.spawner,
            view: &view,
            caller: &caller,
            origin: &call.origin,
            audience,
            server: &call.server,
            tool: &id,
        };
        guard.permit()?;
        let permitted = Instant::now();

        let mut tool = look_up(&lease, ListKind::Tools, &call.tool, audience).await?;
        let arguments = match prepare(&id, &tool, &call).await {
            Ok(arguments) => arguments,
            Err(_) => {
                // The schema may have changed since it was listed.
                Box::pin(lease.refreshed(ListKind::Tools, audience)).await?;
                tool = Box::pin(look_up(&lease, ListKind::Tools, &call.tool, audience)).await?;
                Box::pin(prepare(&id, &tool, &call)).await?
            }
        };
        let passage = guard.before(arguments.clone()).await?;
        if passage.arguments != arguments {
            let rewritten = Box::pin(check(&id, &tool, &passage.arguments)).await;
            rewritten.map_err(|error| error.context("a hook rewrote the call"))?;
        }

        if permitted.elapsed() > STALE_PERMIT {
            guard.current_view()?;
        }

        let reply = if resource_tools::is_one(&tool) {
            Box::pin(resource_tools::call(&lease, &tool.name, &passage.arguments, audience)).await?
        } else {
            let params = Members::default()
                .with("name", Json::of(&call.tool))
                .with("arguments", passage.arguments.clone());
            lease.ask("tools/call", params, call.meta.clone(), audience).await?
        };
        let mut advice = passage.advice;
        advice.extend(guard.after(&passage.arguments, &reply.json).await?);
        Ok(Outcome {
            is_error: reply.is_error(),
            result: reply.json,
            members: reply.members,
            advice,
        })
    }

    /// Sends a request that is not a tool call: a prompt, a read or a completion.
    pub async fn request(
        &self,
        server: &str,
        method: &'static str,
        params: Members,
        meta: Members,
        audience: &Audience,
    ) -> Result<Reply> {
        assert_ne!(method, "tools/call", "a tool call must pass its guard");
        self.sound_view()?;
        self.lease_to_connect(server).await?.ask(method, params, meta, audience).await
    }

    pub async fn get_prompt(
        &self,
        server: &str,
        prompt: &str,
        arguments: Json,
        audience: &Audience,
    ) -> Result<Json> {
        self.sound_view()?;
        let lease = self.lease_to_connect(server).await?;
        let entry = look_up(&lease, ListKind::Prompts, prompt, audience).await?;
        let given = arguments.members().unwrap_or_default();
        for argument in
            entry.json.get("arguments").and_then(|all| all.elements()).unwrap_or_default()
        {
            let argument = argument.members().unwrap_or_default();
            if let Some(name) = argument.text("name")
                && argument.get("required").is_some_and(|required| required.as_str() == "true")
                && given.get(&name).is_none()
            {
                let message =
                    format!("invalid arguments for `{server}.{prompt}`: `{name}` is required");
                return Err(Kind::InvalidArgument.error(message).hint(format!("add {name}=VALUE")));
            }
        }
        let params = Members::default().with("name", Json::of(prompt)).with("arguments", arguments);
        Ok(lease.ask("prompts/get", params, Members::default(), audience).await?.json)
    }

    /// Sends a resource's updates to `sink` until [`Lease::unsubscribe`] or the session's end.
    pub async fn subscribe(
        &self,
        server: &str,
        uri: &str,
        sink: UpdateSink,
        audience: &Audience,
    ) -> Result<()> {
        self.sound_view()?;
        self.lease_to_connect(server).await?.subscribe(uri, sink, audience).await
    }

    pub async fn read_resource(
        &self,
        server: &str,
        uri: &str,
        audience: &Audience,
    ) -> Result<Json> {
        let params = Members::default().with("uri", Json::of(uri));
        Ok(self.request(server, "resources/read", params, Members::default(), audience).await?.json)
    }
}
