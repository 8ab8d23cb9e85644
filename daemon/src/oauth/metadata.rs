//! The documents that describe a protected server (RFC 9728) and its issuer (RFC 8414), and where
//! they are published.

use serde::{Deserialize, Deserializer};
use url::Url;

/// The part of multi-tenant Entra's issuer that stands for any tenant.
pub const ANY_TENANT: &str = "{tenantid}";

const OAUTH_DOCUMENT: &str = "/.well-known/oauth-authorization-server";
const OPENID_DOCUMENT: &str = "/.well-known/openid-configuration";
const RESOURCE_DOCUMENT: &str = "/.well-known/oauth-protected-resource";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceMetadata {
    pub resource: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub authorization_servers: Vec<String>,
    /// The spelling of an early draft.
    pub authorization_server: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub scopes_supported: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IssuerMetadata {
    pub issuer: Option<String>,
    /// An issuer that serves only machines has none.
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub scopes_supported: Vec<String>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    #[serde(deserialize_with = "null_as_default")]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub authorization_response_iss_parameter_supported: bool,
    #[serde(deserialize_with = "null_as_default")]
    pub client_id_metadata_document_supported: bool,
    /// Only an OpenID provider publishes this.
    pub id_token_signing_alg_values_supported: Option<Vec<String>>,
    /// Only Microsoft Entra publishes this.
    pub cloud_instance_name: Option<String>,
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    value: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or_default())
}

impl IssuerMetadata {
    /// What revision 2025-03-26 assumes of a server that publishes nothing.
    pub fn default_endpoints(server: &Url) -> Self {
        let endpoint = |path| with_path(server, path).to_string();
        Self {
            authorization_endpoint: Some(endpoint("/authorize")),
            token_endpoint: endpoint("/token"),
            registration_endpoint: Some(endpoint("/register")),
            ..Self::default()
        }
    }

    pub fn supports_scope(&self, scope: &str) -> bool {
        self.scopes_supported.iter().any(|known| known == scope)
    }

    pub fn supports_authentication(&self, method: &str) -> bool {
        self.token_endpoint_auth_methods_supported.iter().any(|known| known == method)
    }
}

fn with_path(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// Where a server's metadata may be, in the order in which to look.
pub fn resource_metadata_urls(server: &Url) -> Vec<Url> {
    let path = server.path().trim_end_matches('/');
    let mut paths = vec![
        format!("{RESOURCE_DOCUMENT}{path}"),
        format!("{path}{RESOURCE_DOCUMENT}"),
        RESOURCE_DOCUMENT.to_owned(),
    ];
    paths.dedup();
    paths.iter().map(|path| with_path(server, path)).collect()
}

/// Where an issuer's metadata may be, in the order in which to look.
pub fn issuer_metadata_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    // Some servers name the document where they should name the issuer.
    if path.contains("/.well-known/") {
        return vec![issuer.clone()];
    }
    let mut paths = vec![format!("{OAUTH_DOCUMENT}{path}"), format!("{OPENID_DOCUMENT}{path}")];
    if !path.is_empty() {
        paths.push(format!("{path}{OPENID_DOCUMENT}"));
        paths.extend([OAUTH_DOCUMENT, OPENID_DOCUMENT].map(str::to_owned));
    }
    paths.iter().map(|path| with_path(issuer, path)).collect()
}

/// The issuer that a server means, even if it names the issuer's document.
pub fn issuer_named_by(reference: &str) -> String {
    reference.replace(OAUTH_DOCUMENT, "").replace(OPENID_DOCUMENT, "")
}

/// Issuers are compared as text, except that a slash right after the host is optional.
pub fn is_same_issuer(a: &str, b: &str) -> bool {
    let has_no_path = Url::parse(a).is_ok_and(|url| url.path() == "/");
    a == b || (has_no_path && a.trim_end_matches('/') == b.trim_end_matches('/'))
}

/// Whether `template` has [`ANY_TENANT`] where `issuer` has one path segment.
pub fn is_tenant_of(template: &str, issuer: &str) -> bool {
    let tenant = template
        .split_once(ANY_TENANT)
        .and_then(|(before, after)| issuer.strip_prefix(before)?.strip_suffix(after));
    tenant.is_some_and(|tenant| !tenant.is_empty() && !tenant.contains('/'))
}

/// Whether a published `resource` is the server's URL or a parent of it.
pub fn resource_covers(resource: &str, server: &Url) -> bool {
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|resource| {
        resource.origin() == server.origin()
            && resource.fragment().is_none()
            && as_folder(server).starts_with(&as_folder(&resource))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_its_own_url_and_those_below_it() {
        let server = Url::parse("https://a.test/v1/mcp").unwrap();
        for own in ["https://a.test", "https://a.test:443/v1/", "https://a.test/v1/mcp/"] {
            assert!(resource_covers(own, &server), "{own}");
        }
        for other in ["https://a.test/v", "http://a.test", "https://a.test/#x", "api://a.test"] {
            assert!(!resource_covers(other, &server), "{other}");
        }
    }

    #[test]
    fn issuers_match_exactly_but_for_a_root_slash_or_a_tenant() {
        assert!(is_same_issuer("https://a.test/", "https://a.test"));
        assert!(!is_same_issuer("https://a.test/x/", "https://a.test/x"));
        let template = "https://a.test/{tenantid}/v2.0";
        assert!(is_tenant_of(template, "https://a.test/1234/v2.0"));
        assert!(!is_tenant_of(template, "https://a.test/1/2/v2.0"));
        assert!(!is_tenant_of(template, "https://b.test/1234/v2.0"));
    }
}
