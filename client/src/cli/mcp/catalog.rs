//! `clarvis mcp tools`, `prompts` and `resources`.

use clarvis_proto::v1::{ListRequest, ProblemKind, Tool};
use serde::Serialize;
use serde_json::value::RawValue;

use super::describe;
use crate::connect::{Link, connect};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::follow::follow;
use crate::json::JsonRef;
use crate::output::{self, ACCENT};
use crate::table::{Cell, Table};
use crate::{clients, form, words};

#[derive(Serialize)]
struct ToolReport<'a> {
    id: &'a str,
    server: &'a str,
    model_name: &'a str,
    tool: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct PromptReport<'a> {
    id: &'a str,
    server: &'a str,
    prompt: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct ResourceReport<'a> {
    server: &'a str,
    uri: &'a str,
    template: bool,
    resource: Option<&'a RawValue>,
}

fn raw(json: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(json).ok()
}

fn request(context: &Context, server: Option<String>) -> Result<ListRequest> {
    let server = server.unwrap_or_default();
    Ok(ListRequest { session: context.one_shot()?, server, ..ListRequest::default() })
}

/// Prints rows whose first cell is a name to copy, or says that there are none.
fn print(
    heading: [&str; 3],
    rows: impl ExactSizeIterator<Item = [String; 3]>,
    none: &str,
) -> Result<()> {
    if rows.len() == 0 {
        output::note(none);
        return Ok(());
    }
    let mut table = Table::new(&heading).fitted();
    for [name, detail, description] in rows {
        table.row([Cell::styled(ACCENT, name), detail.into(), words::summary(&description).into()]);
    }
    table.print()
}

pub async fn list_tools(link: &Link, request: ListRequest) -> Result<Vec<Tool>> {
    Ok(follow(link, "Listing tools", clients::mcp(link).list_tools(request)).await?.tools)
}

fn tool_report(tool: &Tool) -> ToolReport<'_> {
    let Tool { id, server, model_name, json, .. } = tool;
    ToolReport { id, server, model_name, tool: raw(json) }
}

/// Lists the tools of all servers or of the one that `name` names, or shows the tool that it names.
pub async fn tools(context: &Context, name: Option<String>, search: String) -> Result<()> {
    let none = match search.as_str() {
        "" => "No tools. `clarvis mcp list` shows the servers and their states.",
        _ => "No tool matches.",
    };
    let request = ListRequest { search, ..request(context, name)? };
    let link = connect().await?;
    match list_tools(&link, request.clone()).await {
        Ok(tools) => print_tools(context, tools, none),
        Err(unknown) if unknown.kind() == ProblemKind::NotFound => {
            let tool = find_tool(&link, request).await?.ok_or(unknown)?;
            print_tool(context, &tool, |words| format!("clarvis mcp call {words}"))
        }
        Err(failure) => Err(failure),
    }
}

/// The tool whose identity is in `request.server`. `None` if no server fits it. A server's name may
/// hold dots too, so each is tried as the one that ends it.
async fn find_tool(link: &Link, request: ListRequest) -> Result<Option<Tool>> {
    let (id, mut missing) = (&request.server, None);
    for (dot, _) in id.match_indices('.').filter(|(dot, _)| *dot > 0) {
        let server = id[..dot].to_owned();
        let request = ListRequest { server, search: String::new(), ..request.clone() };
        match list_tools(link, request).await {
            Ok(tools) => match pick_tool(tools, id) {
                Ok(tool) => return Ok(Some(tool)),
                Err(failure) => missing = Some(failure),
            },
            Err(failure) if failure.kind() == ProblemKind::NotFound => {}
            Err(failure) => return Err(failure),
        }
    }
    missing.map_or(Ok(None), Err)
}

pub fn pick_tool(tools: Vec<Tool>, id: &str) -> Result<Tool> {
    let closest = tools.into_iter().min_by_key(|tool| strsim::osa_distance(&tool.id, id));
    let missing = Failure::new(ProblemKind::NotFound, format!("there is no tool `{id}`"));
    match closest {
        Some(tool) if tool.id == id => Ok(tool),
        Some(tool) => Err(missing.hint(format!("the closest is `{}`", tool.id))),
        None => Err(missing),
    }
}

pub fn print_tool(context: &Context, tool: &Tool, command: impl Fn(&str) -> String) -> Result<()> {
    if context.json {
        return output::json(&[tool_report(tool)]);
    }
    describe::print(&tool.id, &tool.json, command)
}

pub fn print_tools(context: &Context, tools: Vec<Tool>, none: &str) -> Result<()> {
    if context.json {
        return output::json(&tools.iter().map(tool_report).collect::<Vec<_>>());
    }
    let rows = tools.into_iter().map(|tool| [tool.id, parameters(&tool.json), tool.description]);
    print(["TOOL", "ARGUMENTS", "DESCRIPTION"], rows, none)
}

fn parameters(tool: &[u8]) -> String {
    let schema = JsonRef::parse(tool).ok().and_then(|tool| tool.get("inputSchema"));
    let required = schema.map(form::required).unwrap_or_default();
    let properties = schema.and_then(|schema| schema.get("properties"));
    let names = properties.into_iter().flat_map(JsonRef::members).map(|(name, _)| name);
    words::signature(names.map(|name| (required.contains(&*name), name)))
}

pub async fn prompts(context: &Context, server: Option<String>) -> Result<()> {
    let (request, link) = (request(context, server)?, connect().await?);
    let list = follow(&link, "Listing prompts", clients::mcp(&link).list_prompts(request)).await?;
    if context.json {
        let reports = list.prompts.iter().map(|prompt| PromptReport {
            id: &prompt.id,
            server: &prompt.server,
            prompt: raw(&prompt.json),
        });
        return output::json(&reports.collect::<Vec<_>>());
    }
    let rows = list.prompts.into_iter().map(|prompt| {
        let fields = form::prompt_fields(&prompt.json).into_iter();
        let arguments = words::signature(fields.map(|field| (field.required, field.name)));
        [prompt.id, arguments, prompt.description]
    });
    print(["PROMPT", "ARGUMENTS", "DESCRIPTION"], rows, "No prompts.")
}

pub async fn resources(context: &Context, server: Option<String>) -> Result<()> {
    let (request, link) = (request(context, server)?, connect().await?);
    let list =
        follow(&link, "Listing resources", clients::mcp(&link).list_resources(request)).await?;
    if context.json {
        let reports = list.resources.iter().map(|resource| ResourceReport {
            server: &resource.server,
            uri: &resource.uri,
            template: resource.template,
            resource: raw(&resource.json),
        });
        return output::json(&reports.collect::<Vec<_>>());
    }
    let rows = list.resources.into_iter().map(|resource| {
        let about = words::resource(&resource);
        [resource.server, resource.uri, about]
    });
    print(["SERVER", "URI", "DESCRIPTION"], rows, "No resources.")
}
