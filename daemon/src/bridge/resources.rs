//! Finds the server behind a URI. URIs pass through unchanged, since results and app metadata
//! refer to them, unless two servers offer the same one.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::asked::Asked;
use super::{Bridge, Route, spill};
use crate::error::{Kind, Result};
use crate::json::Json;
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::Reply;
use crate::session::ServerCatalog;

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

/// How strongly a server's catalog suggests that `uri` is its own. `None` for not at all.
fn claim(offered: &ServerCatalog, uri: &str, connected: &[String]) -> Option<(u8, usize)> {
    let lists = |kind| offered.catalog.list(kind).is_some_and(|list| list.get(uri).is_some());
    let stems =
        offered.own(ListKind::Templates).filter_map(|template| template.name.split('{').next());
    let quoted = Json::of(uri);
    if lists(ListKind::Resources) || lists(ListKind::Templates) {
        Some((4, 0))
    } else if offered.own(ListKind::Tools).any(|tool| tool.json.as_str().contains(quoted.as_str()))
    {
        // An app's `ui://` resource need not be listed.
        Some((3, 0))
    } else if let Some(longest) = stems.filter(|stem| uri.starts_with(stem)).map(str::len).max() {
        Some((2, longest))
    } else {
        // A link in a result comes from a server that has been called.
        offered
            .catalog
            .hello
            .announces("resources")
            .then(|| (u8::from(connected.contains(&offered.declared.name)), 0))
    }
}

impl Bridge {
    /// The server of a URI or a template, and the URI as that server knows it.
    pub(super) async fn locate(self: &Arc<Self>, uri: &str) -> Result<Route> {
        if let Some(server) = &self.server {
            return Ok((server.clone(), uri.to_owned()));
        }
        if let Some((server, own)) = uri.strip_prefix(VIA).and_then(|rest| rest.split_once('/')) {
            return Ok((
                percent_decode_str(server).decode_utf8_lossy().into_owned(),
                own.to_owned(),
            ));
        }
        if !self.unlisted(ListKind::Resources).await.is_empty() {
            self.discover(ListKind::Resources).await;
        }
        let (servers, connected) = (self.known(ListKind::Tools).await, self.session.connected());
        let claims: Vec<_> = (servers.iter())
            .filter_map(|offered| {
                Some((claim(offered, uri, &connected)?, offered.declared.name.as_str()))
            })
            .collect();
        let strongest = claims.iter().map(|(claim, _)| *claim).max();
        let mut claimants =
            claims.iter().filter(|(claim, _)| Some(*claim) == strongest).map(|(_, server)| *server);
        match (claimants.next(), claimants.next()) {
            (Some(server), None) => Ok((server.to_owned(), uri.to_owned())),
            (None, _) => Err(Kind::NotFound.error(format!("no server offers `{uri}`"))),
            (Some(first), Some(second)) => Err(Kind::InvalidArgument
                .error(format!("`{uri}` may belong to server `{first}` or `{second}`"))
                .hint(format!("name the server, as in {}", via(first, uri)))),
        }
    }
}

pub async fn read(mut asked: Asked) -> Result<Reply> {
    let (bridge, uri) = (asked.exchange.bridge.clone(), asked.text("uri")?);
    if uri.starts_with(spill::SCHEME) {
        return bridge.read_spilled(&uri).await;
    }
    let (server, own) = bridge.locate(&uri).await?;
    asked.params.set("uri", Json::of(&own));
    asked.forward(&server, "resources/read").await
}
