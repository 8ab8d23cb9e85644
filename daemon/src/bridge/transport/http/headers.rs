//! The MCP headers of a request, which must agree with its body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, StatusCode};

use super::response::Refusal;
use crate::bridge::greeting::{missing_meta, unsupported_version};
use crate::bridge::{Bridge, lists};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::remote::add_headers;
use crate::mcp::transport::Outgoing;
use crate::mcp::wire::{self, HANDSHAKE_VERSIONS, STATELESS};

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// The methods that the stateless revision has dropped.
const REMOVED_METHODS: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

/// The text of a header, which may be in the revision's Base64 form.
fn decoded<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, str>> {
    let text = headers.get(name)?.to_str().ok()?.trim();
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

fn bad_request(error: Json) -> Refusal {
    Refusal::with_error(StatusCode::BAD_REQUEST, error)
}

fn require(headers: &HeaderMap, name: HeaderName, expected: &str) -> Result<(), Refusal> {
    if decoded(headers, &name).is_some_and(|text| text == expected) {
        return Ok(());
    }
    let message = format!("the `{name}` header is missing, or does not match the body");
    Err(bad_request(wire::error(wire::HEADER_MISMATCH, &message)))
}

/// Whether a message without a session is of the stateless revision, or of one that we do not know.
pub fn is_stateless(headers: &HeaderMap, params: &Members) -> bool {
    let is_newer = |version: Cow<'_, str>| !HANDSHAKE_VERSIONS.contains(&&*version);
    let in_body = params.get("_meta").and_then(|meta| meta.get(wire::META_VERSION));
    in_body.as_ref().and_then(Json::text).is_some_and(is_newer)
        || (decoded(headers, &VERSION).is_some_and(is_newer)
            && params.get("protocolVersion").is_none())
}

/// For a request in a session. Before 2025-06-18 it has no version header.
pub fn check_session_version(headers: &HeaderMap) -> Result<(), Refusal> {
    match decoded(headers, &VERSION) {
        Some(version) if !HANDSHAKE_VERSIONS.contains(&&*version) => {
            Err(bad_request(unsupported_version(Some(&version))))
        }
        _ => Ok(()),
    }
}

pub fn check_stateless(headers: &HeaderMap, method: &str, params: &Members) -> Result<(), Refusal> {
    let meta = params.get("_meta").and_then(Json::members).unwrap_or_default();
    let missing = |name| bad_request(missing_meta(name));
    let version = meta.text(wire::META_VERSION).ok_or_else(|| missing(wire::META_VERSION))?;
    require(headers, VERSION, &version)?;
    if version != STATELESS {
        return Err(bad_request(unsupported_version(Some(&version))));
    }
    if !meta.get(wire::META_CAPABILITIES).is_some_and(Json::is_object) {
        return Err(missing(wire::META_CAPABILITIES));
    }
    require(headers, METHOD, method)?;
    if let Some(name) = wire::name_member(method).and_then(|member| params.text(member)) {
        require(headers, NAME, &name)?;
    }
    if REMOVED_METHODS.contains(&method) {
        let error = wire::error(wire::METHOD_NOT_FOUND, "this revision has no such method");
        return Err(Refusal::with_error(StatusCode::NOT_FOUND, error));
    }
    Ok(())
}

/// A tool may want some arguments repeated as `Mcp-Param-*` headers, which a proxy in front of us
/// may have acted on. What is wrong with the call itself is left for the bridge to report.
pub async fn check_arguments(
    bridge: &Bridge,
    headers: &HeaderMap,
    params: &Members,
) -> Result<(), Refusal> {
    let Some(tool) = called_tool(bridge, params).await else { return Ok(()) };
    let call =
        Outgoing { tool: params.get("arguments").map(|it| (&tool, it)), ..Outgoing::default() };
    let mut expected = HeaderMap::new();
    if add_headers(&call, &mut expected).is_err() {
        return Ok(());
    }
    for name in expected.keys() {
        require(headers, name.clone(), &decoded(&expected, name).unwrap_or_default())?;
    }
    Ok(())
}

async fn called_tool(bridge: &Bridge, params: &Members) -> Option<Json> {
    let name = params.text("name").filter(|_| !bridge.options.search)?;
    let (server, name) = lists::known_route(bridge, ListKind::Tools, &name)?;
    let listed = bridge.session.cached(&server, ListKind::Tools).await?;
    Some(listed.catalog.list(ListKind::Tools)?.get(&name)?.json.clone())
}
