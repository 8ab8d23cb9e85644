//! `clarvis mcp call`, `prompt` and `read`: one request each.

use clarvis_proto::v1::{CallToolRequest, GetPromptRequest, ReadResourceRequest, SessionRef};

use super::deadline::{Deadline, Step};
use super::{arguments, result};
use crate::connect::{Link, connect};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::follow::follow;
use crate::json::JsonRef;
use crate::{clients, output};

#[derive(clap::Args)]
pub struct CallArgs {
    /// The tool, as `clarvis mcp tools` lists it
    #[arg(value_name = "SERVER.TOOL")]
    tool: String,
    /// key=value takes its type from the tool's schema, key:=json is taken as it is, and key=@file
    /// reads a file (@- is stdin)
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,
    #[command(flatten)]
    flags: CallFlags,
}

#[derive(clap::Args)]
pub struct CallFlags {
    /// The arguments as a JSON object, or @file, or - for stdin
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Give up, and cancel the call, after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<f64>,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.ok_or("write a positive number of seconds, such as 30 or 0.5")
}

#[derive(clap::Args)]
pub struct PromptArgs {
    /// The prompt, as `clarvis mcp prompts` lists it
    #[arg(value_name = "SERVER.PROMPT")]
    prompt: String,
    /// key=value, or key=@file
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

impl CallFlags {
    pub fn request(
        self,
        session: Option<SessionRef>,
        tool: String,
        words: &[String],
    ) -> Result<CallToolRequest> {
        let arguments = arguments::for_tool(self.args, words)?;
        Ok(CallToolRequest {
            session,
            tool,
            arguments_json: arguments.json.into(),
            text_arguments: arguments.text,
            timeout_seconds: self.timeout,
        })
    }
}

pub async fn call(context: &Context, args: CallArgs) -> Result<()> {
    if let Some(word) = args.arguments.first().filter(|word| !word.contains(['=', '{']))
        && !args.tool.contains('.')
    {
        return Err(Failure::usage(format!("`{word}` is not an argument"))
            .hint(format!("name a tool as SERVER.TOOL, such as `{}.{word}`", args.tool)));
    }
    let request = args.flags.request(context.one_shot()?, args.tool, &args.arguments)?;
    let deadline = Deadline::after(request.timeout_seconds);
    let link = deadline.bound(Step::Connecting, connect()).await?;
    deadline.bound(Step::Calling, send_call(context, &link, request)).await
}

pub async fn send_call(context: &Context, link: &Link, request: CallToolRequest) -> Result<()> {
    let tool = request.tool.clone();
    let raw =
        follow(link, &format!("Calling {tool}"), clients::mcp(link).call_tool(request)).await?;
    match (context.json, raw.is_error) {
        (true, false) => output::raw_json(&raw.json),
        (true, true) => {
            // The tool's failure outranks a reader that has gone away.
            let printed = output::raw_json(&raw.json);
            Err(printed.err().filter(|failure| !failure.is_silent()).unwrap_or(Failure::silent(1)))
        }
        (false, false) => result::print_tool(JsonRef::from_daemon(&raw.json)?),
        (false, true) => Err(result::tool_error(&tool, JsonRef::from_daemon(&raw.json)?)?),
    }
}

pub async fn prompt(context: &Context, args: PromptArgs) -> Result<()> {
    let label = format!("Getting {}", args.prompt);
    let arguments = arguments::for_prompt(&args.arguments)?;
    let request = GetPromptRequest { session: context.one_shot()?, prompt: args.prompt, arguments };
    let link = connect().await?;
    let raw = follow(&link, &label, clients::mcp(&link).get_prompt(request)).await?;
    print(context, &raw.json, result::print_prompt)
}

pub async fn read(context: &Context, server: String, uri: String) -> Result<()> {
    let label = format!("Reading from {server}");
    let request = ReadResourceRequest { session: context.one_shot()?, server, uri };
    let link = connect().await?;
    let raw = follow(&link, &label, clients::mcp(&link).read_resource(request)).await?;
    print(context, &raw.json, result::print_resource)
}

fn print(context: &Context, json: &[u8], readably: fn(JsonRef<'_>) -> Result<()>) -> Result<()> {
    if context.json { output::raw_json(json) } else { readably(JsonRef::from_daemon(json)?) }
}
