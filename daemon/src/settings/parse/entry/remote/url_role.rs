//! The rules for each kind of URL in a remote entry.

use url::Url;

use crate::error::Result;
use crate::net::is_secure;
use crate::settings::parse::entry::{Spots, TransportKind};

/// What a URL in an entry is for. Each use has its own rules.
#[derive(Clone, Copy)]
pub enum UrlRole {
    Server(TransportKind),
    Callback,
    RegisteredRedirect,
    ClientMetadata,
    Issuer,
    IssuerMetadata,
    Resource,
}

impl UrlRole {
    pub fn key(self) -> &'static str {
        match self {
            Self::Server(_) => "url",
            Self::Callback => "oauth.callback_url",
            Self::RegisteredRedirect => "oauth.registered_redirect",
            Self::ClientMetadata => "oauth.client_metadata_url",
            Self::Issuer => "oauth.issuer",
            Self::IssuerMetadata => "oauth.metadata_url",
            Self::Resource => "oauth.resource",
        }
    }

    /// The error does not quote `text`, which may have been expanded.
    pub fn parse(self, text: &str, spots: &Spots) -> Result<Url> {
        Url::parse(text).ok().filter(|url| self.allows(url)).ok_or_else(|| {
            let rule = match self {
                Self::Server(TransportKind::Ws) => "a URL that starts with ws:// or wss://",
                Self::Server(_) => "a URL that starts with http:// or https://",
                Self::Callback => {
                    "an HTTPS or loopback HTTP URL, with a path and with no query or fragment"
                }
                Self::ClientMetadata => "an HTTPS URL with a path",
                Self::RegisteredRedirect | Self::Issuer | Self::IssuerMetadata => {
                    "an HTTPS or loopback HTTP URL with no fragment"
                }
                Self::Resource => "false, or a URL with no fragment",
            };
            spots.get(self.key()).error(format!("`{}` must be {rule}", self.key()))
        })
    }

    pub(super) fn allows(self, url: &Url) -> bool {
        let is_plain = url.fragment().is_none() && url.username().is_empty();
        let has_path = url.path() != "/";
        match self {
            Self::Server(TransportKind::Ws) => matches!(url.scheme(), "ws" | "wss"),
            Self::Server(_) => matches!(url.scheme(), "http" | "https"),
            Self::Callback => is_secure(url) && is_plain && has_path && url.query().is_none(),
            Self::ClientMetadata => url.scheme() == "https" && is_plain && has_path,
            Self::RegisteredRedirect | Self::Issuer | Self::IssuerMetadata => {
                is_secure(url) && is_plain
            }
            Self::Resource => is_plain,
        }
    }
}
