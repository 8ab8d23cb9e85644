//! Why a request failed, and what to try.

use std::error::Error as _;

/// Why a request failed, without its URL, which may hold a secret.
pub fn reason(error: &reqwest::Error) -> String {
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        _ if error.is_timeout() => "timed out".to_owned(),
        Some(root) => root.to_string(),
        None => "the request failed".to_owned(),
    }
}

/// What to try when a connection could not be made.
pub fn connect_hint(error: &reqwest::Error) -> &'static str {
    if reason(error).contains("certificate") {
        "if the server uses a private CA, set SSL_CERT_FILE to that CA's PEM file"
    } else if error.proxy_url().is_some() {
        "the request went to a proxy: check HTTPS_PROXY and HTTP_PROXY, or add the host to NO_PROXY"
    } else {
        "check the URL, and that the server is running"
    }
}
