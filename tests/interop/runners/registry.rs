//! An npm registry and a Python index on loopback, which serve the files of one directory.
//!
//! `npm/` holds `NAME/VERSION.tgz`, each beside its manifest in `NAME/VERSION.json`, with the
//! archive's hash in `dist.integrity`. `pypi/` holds wheels, each beside its hash in `WHEEL.sha256`.

use std::fs;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use clarvis_tests::remote::Web;
use clarvis_tests::{Sandbox, installed};
use serde_json::{Value, json};

/// Serves `directory`.
pub fn serve(directory: &Path) -> Web {
    let directory = directory.to_owned();
    Web::start(Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        let path = uri.path().replace("%2f", "/").replace("%2F", "/").replace("%40", "@");
        let host = headers["host"].to_str().unwrap();
        answer(&directory, path.trim_matches('/'), host)
            .unwrap_or(StatusCode::NOT_FOUND.into_response())
    }))
}

/// A sandbox with the pinned Node, uv and Python on its `PATH`, and `registry` as their mirror.
pub fn sandbox(registry: &Web) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let (node, uv) = (installed::path("conda/bin"), installed::path("uv/bin"));
    sandbox
        .set_env("PATH", format!("{}:{}:{}", uv.display(), node.display(), sandbox.env()["PATH"]));
    sandbox.set_env("npm_config_registry", registry.url("/npm/"));
    sandbox.set_env("npm_config_fetch_retries", "0");
    sandbox.set_env("npm_config_update_notifier", "false");
    sandbox.set_env("npm_config_audit", "false");
    sandbox.set_env("UV_DEFAULT_INDEX", registry.url("/simple/"));
    sandbox.set_env("UV_HTTP_RETRIES", "0");
    sandbox.set_env("UV_PYTHON_DOWNLOADS", "never");
    sandbox
}

fn files_in(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|e| e == extension)).collect();
    files.sort();
    files
}

fn answer(directory: &Path, path: &str, host: &str) -> Option<Response> {
    if let Ok(bytes) = fs::read(directory.join(path)) {
        // As the public registries do, this lets a client keep an archive without asking again.
        return Some(([("cache-control", "max-age=31536000, immutable")], bytes).into_response());
    }
    if let Some(name) = path.strip_prefix("simple/") {
        let links: String = files_in(&directory.join("pypi"), "whl")
            .iter()
            .filter_map(|wheel| {
                let file = wheel.file_name()?.to_str()?;
                let project = file.split('-').next()?.to_lowercase().replace(['_', '.'], "-");
                let hash = fs::read_to_string(wheel.with_added_extension("sha256")).ok()?;
                (project == name)
                    .then(|| format!(r#"<a href="/pypi/{file}#sha256={hash}">{file}</a>"#))
            })
            .collect();
        return Some(([("cache-control", "max-age=600")], Html(links)).into_response());
    }
    let mut packument = json!({"name": path.strip_prefix("npm/")?});
    for file in files_in(&directory.join(path), "json") {
        let mut manifest: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let version = manifest["version"].as_str()?.to_owned();
        manifest["dist"]["tarball"] = json!(format!("http://{host}/{path}/{version}.tgz"));
        packument["dist-tags"]["latest"] = json!(version);
        packument["versions"][version] = manifest;
    }
    packument.get("versions")?;
    Some(([("cache-control", "max-age=300")], axum::Json(packument)).into_response())
}
