//! `clarvis mcp tools`, `prompts` and `resources`.

use clarvis_proto::v1::ListRequest;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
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

pub async fn tools(context: &Context, server: Option<String>, search: String) -> Result<()> {
    let none = match search.as_str() {
        "" => "No tools. `clarvis mcp list` shows the servers and their states.",
        _ => "No tool matches.",
    };
    let request = ListRequest { search, ..request(context, server)? };
    let link = connect().await?;
    let tools =
        follow(&link, "Listing tools", clients::mcp(&link).list_tools(request)).await?.tools;
    if context.json {
        let reports = tools.iter().map(|tool| ToolReport {
            id: &tool.id,
            server: &tool.server,
            model_name: &tool.model_name,
            tool: raw(&tool.json),
        });
        return output::json(&reports.collect::<Vec<_>>());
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
