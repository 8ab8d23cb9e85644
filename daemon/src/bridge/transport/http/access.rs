//! Who may use an endpoint: the `Host` and `Origin` of a request, and its token.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, StatusCode, Uri};

use super::Endpoint;
use super::response::Refusal;
use crate::tokens::Token;

/// A web page can point a name of its own at our address, and then read our answers. So a request
/// must name us by an address, or by a name that the user has allowed.
pub struct AllowedHosts {
    names: Vec<String>,
    listens_on_loopback: bool,
}

fn address_of(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address_of(host).is_some_and(|ip| ip.is_loopback())
}

/// The value of a header that occurs exactly once.
fn single(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

impl AllowedHosts {
    pub fn new(address: SocketAddr, names: &[String]) -> Self {
        let without_port =
            |name: &String| name.parse::<Authority>().map_or(name.clone(), |it| it.host().into());
        let names = names.iter().map(without_port).collect();
        Self { names, listens_on_loopback: address.ip().is_loopback() }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let is_allowed = |authority: &Authority| {
            let host = authority.host();
            !authority.as_str().contains('@')
                && (is_loopback(host)
                    || (!self.listens_on_loopback && address_of(host).is_some())
                    || self.names.iter().any(|name| name.eq_ignore_ascii_case(host)))
        };
        let host = single(headers, HOST).and_then(|host| host.parse().ok()).filter(is_allowed);
        let Some(host) = host else {
            let message = "this endpoint does not answer to that `Host`; \
                           `clarvis mcp serve --allow-host NAME` adds a name";
            return Err(Refusal::new(StatusCode::FORBIDDEN, message));
        };
        if !headers.contains_key(ORIGIN) {
            return Ok(());
        }
        let origin = single(headers, ORIGIN).and_then(|origin| origin.parse::<Uri>().ok());
        let origin = origin.filter(|origin| matches!(origin.scheme_str(), Some("http" | "https")));
        match origin.as_ref().and_then(Uri::authority) {
            Some(origin) if *origin == host || is_loopback(origin.host()) => Ok(()),
            _ => {
                Err(Refusal::new(StatusCode::FORBIDDEN, "requests from that `Origin` are refused"))
            }
        }
    }
}

/// The token of a request that may go on.
pub async fn admit(endpoint: &Endpoint, headers: &HeaderMap) -> Result<Arc<Token>, Refusal> {
    endpoint.allowed_hosts.check(headers)?;
    let credentials = single(headers, AUTHORIZATION).and_then(|value| value.split_once(' '));
    let secret = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let found = match secret {
        Some((_, secret)) => endpoint.core.tokens.authenticate(secret.trim()).await,
        None => Ok(None),
    };
    let found = found.map_err(|error| {
        // The error names a file, which a caller without a token need not know.
        let _ = endpoint.notices.try_send(crate::frontend::Notice::Warning(error));
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the tokens cannot be read")
    })?;
    found.ok_or_else(|| {
        let message = match secret {
            Some(_) => "the token is unknown or revoked; `clarvis token create` makes a new one",
            None => "send `Authorization: Bearer TOKEN` with a token from `clarvis token create`",
        };
        Refusal::new(StatusCode::UNAUTHORIZED, message)
    })
}
