//! Finds the third-party programs that `tests/interop/install` put in its cache.

use std::env;
use std::path::{Path, PathBuf};

use crate::Sandbox;

/// The cache, where each area's `setup` also keeps what it installs.
pub fn cache() -> PathBuf {
    if let Some(cache) = env::var_os("CLARVIS_TEST_CACHE") {
        return cache.into();
    }
    let caches = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    caches.unwrap_or_else(|| env::home_dir().expect("a home").join(".cache")).join("clarvis-tests")
}

/// A path in the cache. A test fails, and is never skipped, when it is not there.
#[track_caller]
pub fn path(relative: &str) -> PathBuf {
    let path = cache().join(relative);
    assert!(path.exists(), "{} is missing: use tests/interop/run", path.display());
    path
}

pub fn node() -> PathBuf {
    path("conda/bin/node")
}

pub fn grpcurl() -> PathBuf {
    path("conda/bin/grpcurl")
}

/// A Python with `mcp` 2.x, `grpcio` and `grpcio-tools`.
pub fn python() -> PathBuf {
    path("python/bin/python")
}

/// A Python with `mcp` 1.x.
pub fn python_mcp1() -> PathBuf {
    path("python-mcp1/bin/python")
}

pub fn node_modules() -> PathBuf {
    path("npm/node_modules")
}

/// A program of an npm package, such as `mcp-server-everything`, `mcp-server-filesystem`,
/// `mcp-inspector`, `conformance` or `codex`. It looks for `node` on `PATH`.
pub fn npm_program(name: &str) -> PathBuf {
    path(&format!("npm/node_modules/.bin/{name}"))
}

/// A file of this repository, from its root.
pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the repository").join(relative)
}

/// A sandbox with the pinned Node first on `PATH`, where `require` finds the npm packages.
pub fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let search = format!("{}:{}", path("conda/bin").display(), sandbox.env()["PATH"]);
    sandbox.set_env("PATH", search);
    sandbox.set_env("NODE_PATH", node_modules());
    sandbox
}
