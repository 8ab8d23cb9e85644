//! Properties of the OAuth callback.

use super::callback::Callbacks;

/// An address completes only the login whose `state` it carries, and only once.
pub fn callback(address: &str) {
    let callbacks = Callbacks::default();
    let mut ours = callbacks.expect("state-a".into(), "ours".into());
    let mut other = callbacks.expect("state-b".into(), "other".into());
    let taken = callbacks.submit("ours", address).is_ok();
    let redirect = ours.try_recv().ok();
    assert_eq!(taken, redirect.is_some());
    if let Some(redirect) = redirect {
        assert_eq!(redirect.get("state"), Some("state-a"));
        assert!(redirect.get("code").or(redirect.get("error")).is_some());
    }
    assert!(other.try_recv().is_err() && callbacks.submit("ours", address).is_err());
}
