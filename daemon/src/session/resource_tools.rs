//! `list_resources` and `read_resource`: a server's resources, for callers that only have tools.

use std::sync::{Arc, LazyLock};

use serde_json::json;

use crate::error::{Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::{Json, Members};
use crate::mcp::catalog::{Catalog, CatalogEntry, ListKind};
use crate::mcp::wire::{self, Reply};
use crate::pool::Lease;
use crate::settings::DeclaredServer;
use crate::work::blocking_if_large;

const LIST: &str = "list_resources";
const READ: &str = "read_resource";

static TOOLS: LazyLock<[Arc<CatalogEntry>; 2]> = LazyLock::new(|| {
    let uri = json!({ "type": "string", "description": "The URI of the resource" });
    [
        (LIST, "List this server's resources and resource templates", json!({ "type": "object", "properties": {} })),
        (READ, "Read one of this server's resources", json!({ "type": "object", "properties": { "uri": uri }, "required": ["uri"] })),
    ]
    .map(|(name, description, schema)| {
        let hints = json!({ "readOnlyHint": true });
        let tool = json!({ "name": name, "description": description, "inputSchema": schema, "annotations": hints });
        Arc::new(CatalogEntry::new(name.to_owned(), Json::of(&tool)))
    })
});

/// The resource tools that Clarvis adds to a server, unless it has its own of the same name.
pub fn gained<'a>(
    declared: &DeclaredServer,
    catalog: &'a Catalog,
) -> impl Iterator<Item = &'static Arc<CatalogEntry>> + use<'a> {
    let gains = declared.options.resources && catalog.hello.announces("resources");
    let own = catalog.list(ListKind::Tools);
    TOOLS.iter().filter(move |tool| gains && own.is_none_or(|own| own.get(&tool.name).is_none()))
}

/// Whether Clarvis added this tool.
pub fn is_resource_tool(entry: &Arc<CatalogEntry>) -> bool {
    matches!(&*entry.name, LIST | READ) && TOOLS.iter().any(|tool| Arc::ptr_eq(tool, entry))
}

async fn list(lease: &Lease, frontend: &FrontendHandle) -> Result<Reply> {
    let mut lists = Members::default();
    for kind in [ListKind::Resources, ListKind::Templates] {
        let catalog = match lease.listed(kind, frontend).await {
            Err(error) if kind == ListKind::Templates && error.kind == Kind::Failed => continue,
            catalog => catalog?,
        };
        let entries = catalog.list(kind).into_iter().flat_map(|list| list.entries());
        lists.set(kind.member(), Json::array(entries.map(|entry| &entry.json)));
    }
    let bytes = lists.written_length();
    blocking_if_large(bytes, move || Ok(wire::text_result(lists.to_json().as_str()).into())).await
}

async fn read(lease: &Lease, arguments: &Json, frontend: &FrontendHandle) -> Result<Reply> {
    let uri = arguments.get("uri").filter(|uri| uri.text().is_some());
    let uri =
        uri.ok_or_else(|| Kind::InvalidArgument.error("`uri` is missing, or not a string"))?;
    let params = Members::default().with("uri", uri);
    let reply = lease.ask("resources/read", params, Members::default(), frontend).await?;
    blocking_if_large(reply.json.as_bytes().len(), move || Ok(as_tool_result(&reply))).await
}

fn as_tool_result(reply: &Reply) -> Reply {
    let contents = reply.members.get("contents").and_then(Json::elements).unwrap_or_default();
    let block = |resource| {
        Members::default().with("type", Json::of("resource")).with("resource", resource).to_json()
    };
    let blocks: Vec<_> = contents.into_iter().map(block).collect();
    Members::default().with("content", Json::array(&blocks)).into()
}

pub async fn call(
    lease: &Lease,
    tool: &str,
    arguments: &Json,
    frontend: &FrontendHandle,
) -> Result<Reply> {
    if tool == LIST { list(lease, frontend).await } else { read(lease, arguments, frontend).await }
}
