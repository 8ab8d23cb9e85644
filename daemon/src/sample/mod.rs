//! The built-in `sample` server: a real stdio MCP server that explains process exit codes.

use std::io;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams,
    GetPromptResponse, GetPromptResult, Implementation, JsonObject, ListPromptsResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, Prompt, PromptArgument,
    PromptMessage, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, Resource,
    ResourceContents, Role, ServerCapabilities, ServerConfig, Tool, ToolAnnotations, object,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::error::Result;
use crate::process::{explain, notable_codes};

const TOOL: &str = "explain_exit_code";
const PROMPT: &str = "diagnose_exit";
const RESOURCE: &str = "sample://exit-codes";
const BAD_CODE: &str = "`code` must be an integer, such as 137";

type Reply<T> = std::result::Result<T, ErrorData>;
type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

/// Serves one client, until it closes stdin.
pub async fn serve() -> Result<()> {
    match Sample.serve(rmcp::transport::stdio()).await {
        Ok(running) => drop(running.waiting().await.map_err(io::Error::from)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(io::Error::other(error).into()),
    }
    Ok(())
}

struct Sample;

impl ServerHandler for Sample {
    fn get_info(&self) -> ServerConfig {
        let offers =
            ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools();
        ServerConfig::new(offers.build())
            .with_server_info(Implementation::new("clarvis-sample", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(&self, _: Page, _: Context) -> Reply<ListToolsResult> {
        let schema = object(json!({
            "type": "object",
            "properties": {
                "code": { "type": "integer", "description": "The exit code, such as 137" },
            },
            "required": ["code"],
            "additionalProperties": false,
        }));
        let tool = Tool::new(TOOL, "Explain what a process exit code usually means", schema)
            .with_annotations(ToolAnnotations::new().read_only(true).open_world(false));
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(&self, call: CallToolRequestParams, _: Context) -> Reply<CallToolResponse> {
        known("tool", &call.name, TOOL)?;
        let result = match code(call.arguments.as_ref()) {
            Some(code) => CallToolResult::success(vec![ContentBlock::text(explain(code))]),
            None => CallToolResult::error(vec![ContentBlock::text(BAD_CODE)]),
        };
        Ok(result.into())
    }

    async fn list_resources(&self, _: Page, _: Context) -> Reply<ListResourcesResult> {
        let resource = Resource::new(RESOURCE, "exit-codes")
            .with_description("Common exit codes and what they mean")
            .with_mime_type("text/plain");
        Ok(ListResourcesResult::with_all_items(vec![resource]))
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        _: Context,
    ) -> Reply<ReadResourceResponse> {
        if read.uri != RESOURCE {
            return Err(ErrorData::resource_not_found(format!("no resource {}", read.uri), None));
        }
        let text: String = notable_codes().into_iter().map(|code| explain(code) + "\n").collect();
        let contents = ResourceContents::text(text, RESOURCE).with_mime_type("text/plain");
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn list_prompts(&self, _: Page, _: Context) -> Reply<ListPromptsResult> {
        let arguments = vec![
            PromptArgument::new("code").with_description("The exit code").with_required(true),
            PromptArgument::new("command").with_description("The command that ended with it"),
        ];
        let prompt = Prompt::new(PROMPT, Some("Ask why a command failed"), Some(arguments));
        Ok(ListPromptsResult::with_all_items(vec![prompt]))
    }

    async fn get_prompt(
        &self,
        get: GetPromptRequestParams,
        _: Context,
    ) -> Reply<GetPromptResponse> {
        known("prompt", &get.name, PROMPT)?;
        let arguments = get.arguments.as_ref();
        let code = code(arguments).ok_or_else(|| ErrorData::invalid_params(BAD_CODE, None))?;
        let command = arguments.and_then(|arguments| arguments.get("command")?.as_str());
        let subject = command.map_or_else(|| "A command".into(), |command| format!("`{command}`"));
        let text = format!(
            "{subject} has ended. {} What are the likely causes, and how do I check each one?",
            explain(code)
        );
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).into())
    }
}

fn known(kind: &str, name: &str, ours: &str) -> Reply<()> {
    if name == ours {
        return Ok(());
    }
    Err(ErrorData::invalid_params(format!("no {kind} `{name}`; the only one is `{ours}`"), None))
}

/// A prompt's arguments are always strings, and JSON Schema counts `137.0` as an integer.
fn code(arguments: Option<&JsonObject>) -> Option<i64> {
    match arguments?.get("code")? {
        Value::String(text) => text.trim().parse().ok(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").parse().ok(),
        _ => None,
    }
}
