//! The CA certificates that a session's variables add to the OS trust store.

use std::path::PathBuf;
use std::time::SystemTime;

use reqwest::Certificate;

use super::settings::NetworkSettings;
use crate::error::{Kind, Result};
use crate::work::blocking;

const FILE_VARIABLES: &[&str] =
    &["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// When each bundle was last changed, so that an edit counts without a restart.
pub(super) type ModificationTimes = Vec<Option<SystemTime>>;

fn files(settings: &NetworkSettings) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let set = FILE_VARIABLES.iter().filter_map(|name| settings.get(name));
    set.map(|(name, path)| (name, path.into()))
}

fn directories(settings: &NetworkSettings) -> impl Iterator<Item = PathBuf> {
    let lists = settings.get("SSL_CERT_DIR").into_iter();
    lists.flat_map(|(_, list)| std::env::split_paths(list)).filter(|path| path.is_absolute())
}

pub(super) async fn modification_times(settings: &NetworkSettings) -> Result<ModificationTimes> {
    let paths = Vec::from_iter(files(settings).map(|(_, path)| path).chain(directories(settings)));
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let modified = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    blocking(move || Ok(paths.iter().map(modified).collect())).await
}

/// Blocks. A directory may hold anything, so what is unreadable there is passed over.
pub(super) fn load(settings: &NetworkSettings) -> Result<Vec<Certificate>> {
    let mut roots = Vec::new();
    for (name, path) in files(settings) {
        roots.extend(bundle(path).map_err(|why| {
            Kind::InvalidSettings
                .error(format!("variable {name} names no CA bundle: {why}"))
                .hint(format!("set {name} to the absolute path of a PEM file, or unset it"))
        })?);
    }
    let entries = directories(settings).flat_map(fs_err::read_dir).flatten().flatten();
    roots.extend(entries.flat_map(|entry| bundle(entry.path())).flatten());
    Ok(roots)
}

fn bundle(path: PathBuf) -> Result<Vec<Certificate>, String> {
    if !path.is_absolute() || !path.is_file() {
        return Err(format!("{} is not the absolute path of a file", path.display()));
    }
    let text = fs_err::read(&path).map_err(|error| error.to_string())?;
    Certificate::from_pem_bundle(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&text))
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}
