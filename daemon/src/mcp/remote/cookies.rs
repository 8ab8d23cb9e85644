//! The cookies of one connection. A load balancer uses them to keep a session on one node.

use cookie_store::CookieStore;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use url::Url;

/// The least that RFC 6265 asks a client to keep for a domain.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_LENGTH: usize = 4096;

/// They are never saved, and never go to another connection or on an OAuth request.
#[derive(Default)]
pub struct Cookies(Mutex<CookieStore>);

impl Cookies {
    /// Adds the cookies for `url` after any that the entry configures.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let store = self.0.lock();
        let pairs = store.get_request_values(url).map(|(name, value)| format!("{name}={value}"));
        let mut pairs = Vec::from_iter(pairs);
        if pairs.is_empty() {
            return;
        }
        if let Some(Ok(configured)) = headers.get(COOKIE).map(HeaderValue::to_str) {
            pairs.insert(0, configured.to_owned());
        }
        if let Ok(mut value) = HeaderValue::try_from(pairs.join("; ")) {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }

    pub fn store(&self, response: &HeaderMap, url: &Url) {
        let cookies = response.get_all(SET_COOKIE).iter().filter_map(|value| value.to_str().ok());
        let mut store = self.0.lock();
        for cookie in cookies.filter(|cookie| cookie.len() <= MAX_COOKIE_LENGTH) {
            // A server that keeps inventing names must not make the store grow.
            if store.iter_any().count() > MAX_COOKIES {
                store.clear();
            }
            // One that is malformed, or for another domain, is ignored.
            let _ = store.parse(cookie, url);
        }
    }
}
