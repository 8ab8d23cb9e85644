//! OAuth logins: discovery, the callback, and refresh.
