//! Remote servers and logins against programs that others wrote.

mod assertions;
mod conformance;
mod keyring;
mod oidc_provider;
mod servers;
mod typescript_sdk;

use std::path::PathBuf;

use clarvis_tests::installed;

fn beside(name: &str) -> PathBuf {
    installed::source("tests/interop/remote").join(name)
}
