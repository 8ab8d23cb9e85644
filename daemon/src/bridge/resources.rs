//! Finds the server behind a URI. URIs pass through unchanged, since results and app metadata
//! refer to them, unless two servers offer the same one.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::request::HostRequest;
use super::{Bridge, Route, lists};
use crate::error::{Kind, Result};
use crate::json::Json;
use crate::mcp::catalog::{Catalog, ListKind};
use crate::mcp::wire::Reply;
use crate::session::Outcome;
use crate::session::toolbox::host_results;

const VIA: &str = "clarvis://via/";

/// A URI that names its server.
fn via(server: &str, uri: &str) -> String {
    format!("{VIA}{}/{uri}", utf8_percent_encode(server, NON_ALPHANUMERIC))
}

/// For each server and URI, the URI that a host sees.
pub fn distinct_uris(identities: &[(&str, &str)]) -> Vec<String> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    identities.iter().for_each(|(_, uri)| *counts.entry(uri).or_default() += 1);
    let shown = |(server, uri): &(&str, &str)| {
        if counts[uri] > 1 { via(server, uri) } else { (*uri).to_owned() }
    };
    identities.iter().map(shown).collect()
}

/// What suggests that a URI is a server's own, from the weakest sign to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    HasResources,
    /// A link in a result comes from a server that has been called.
    IsConnected,
    /// With the length of the template's fixed text.
    MatchesTemplate(usize),
    /// An app's `ui://` resource need not be listed.
    InToolMetadata,
    Listed,
}

/// The length of the template's fixed text, if `uri` has that text in the same order.
fn match_template(template: &str, uri: &str) -> Option<usize> {
    let mut parts = template.split('{');
    let start = parts.next()?;
    let mut rest = uri.strip_prefix(start)?;
    let mut length = start.len();
    for fixed in parts.filter_map(|part| Some(part.split_once('}')?.1)) {
        rest = &rest[rest.find(fixed)? + fixed.len()..];
        length += fixed.len();
    }
    Some(length)
}

fn evidence(catalog: &Catalog, uri: &str, is_connected: bool) -> Option<Evidence> {
    let entries = |kind| catalog.list(kind).into_iter().flat_map(|list| list.entries());
    let lists = |kind| catalog.list(kind).is_some_and(|list| list.get(uri).is_some());
    let quoted = Json::of(uri);
    let mentions = |json: &Json| json.as_str().contains(quoted.as_str());
    let in_metadata =
        |tool: &Json| mentions(tool) && tool.get("_meta").is_some_and(|it| mentions(&it));
    let templates = entries(ListKind::Templates).filter_map(|it| match_template(&it.name, uri));
    if lists(ListKind::Resources) || lists(ListKind::Templates) {
        Some(Evidence::Listed)
    } else if entries(ListKind::Tools).any(|tool| in_metadata(&tool.json)) {
        Some(Evidence::InToolMetadata)
    } else if let Some(length) = templates.max() {
        Some(Evidence::MatchesTemplate(length))
    } else {
        let sign = if is_connected { Evidence::IsConnected } else { Evidence::HasResources };
        catalog.hello.announces("resources").then_some(sign)
    }
}

/// The server of a URI or a template, and the URI as that server knows it.
pub async fn route(bridge: &Arc<Bridge>, uri: &str) -> Result<Route> {
    if let Some(server) = &bridge.options.server {
        return Ok((server.clone(), uri.to_owned()));
    }
    if let Some((server, own)) = uri.strip_prefix(VIA).and_then(|rest| rest.split_once('/')) {
        return Ok((percent_decode_str(server).decode_utf8_lossy().into_owned(), own.to_owned()));
    }
    for kind in [ListKind::Resources, ListKind::Templates] {
        if !lists::unlisted(bridge, kind).await.is_empty() {
            lists::discover(bridge, kind).await?;
        }
    }
    let (mut candidates, connected) = (Vec::new(), bridge.session.connected());
    for entry in lists::visible_servers(bridge) {
        // Whichever of its lists are known count, so one that fails hides no other.
        if let Ok(lease) = bridge.session.lease(&entry.name).await
            && let Some(catalog) = lease.known().await
            && let Some(evidence) = evidence(&catalog, uri, connected.contains(&entry.name))
        {
            candidates.push((evidence, entry.name.clone()));
        }
    }
    let strongest = candidates.iter().map(|(evidence, _)| *evidence).max();
    candidates.retain(|(evidence, _)| Some(*evidence) == strongest);
    match &candidates[..] {
        [] => Err(Kind::NotFound.error(format!("no server offers `{uri}`"))),
        [(_, server)] => Ok((server.clone(), uri.to_owned())),
        [(_, first), (_, second), ..] => Err(Kind::InvalidArgument
            .error(format!("`{uri}` may belong to server `{first}` or `{second}`"))
            .hint(format!("name the server, as in {}", via(first, uri)))),
    }
}

pub async fn read(mut request: HostRequest) -> Result<Reply> {
    let (bridge, uri) = (request.bridge().clone(), request.text("uri")?);
    if uri.starts_with(host_results::SCHEME) {
        return bridge.results().read_resource(&uri).await;
    }
    let (server, own) = route(&bridge, &uri).await?;
    request.params.set("uri", Json::of(&own));
    request.send(&server).await.map(Outcome::into_reply)
}
