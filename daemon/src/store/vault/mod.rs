//! Logins and secrets at rest.
