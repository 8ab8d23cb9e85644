//! The lockfile, which freezes the package trees of one scope's servers.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::error::{Error, Kind, Location, Result};
use crate::settings::Lockfile;

const VERSION: u32 = 1;
const MAX_SIZE: u64 = 16 << 20;

/// One version of a package, with everything that it depends on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    pub version: String,
    /// Compact JSON: npm's `package-lock.json`, or the lines of a Python requirements file.
    pub tree: String,
}

pub struct LockedPackage {
    /// The [summary](super::PackageRequest::summary) of what the entry asked for when it was locked.
    pub request: String,
    pub resolution: Resolution,
}

#[derive(Serialize, Deserialize)]
struct Document<T> {
    version: u32,
    servers: BTreeMap<String, T>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    request: String,
    version: String,
    tree: Value,
}

/// What `file` has for `server`. Blocks.
pub fn locked_package(file: &Lockfile, server: &str) -> Result<Option<Arc<LockedPackage>>> {
    let Some(raw) = read(file)?.remove(server) else { return Ok(None) };
    let Item { request, version, tree } =
        serde_json::from_str(raw.get()).map_err(|error| damaged(file, &error))?;
    let resolution = Resolution { version, tree: tree.to_string() };
    Ok(Some(Arc::new(LockedPackage { request, resolution })))
}

/// The bytes of `file` with these servers locked, or unlocked for `None`. Returns `None` when no
/// server is left in it. Blocks.
pub fn edited(
    file: &Lockfile,
    changes: Vec<(String, Option<Arc<LockedPackage>>)>,
) -> Result<Option<Vec<u8>>> {
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(|e| damaged(file, &e));
    let mut servers = BTreeMap::new();
    for (name, raw) in read(file)? {
        servers.insert(name, parse(raw.get())?);
    }
    for (name, lock) in changes {
        let Some(LockedPackage { request, resolution }) = lock.as_deref() else {
            servers.remove(&name);
            continue;
        };
        let item = Item {
            request: request.clone(),
            version: resolution.version.clone(),
            tree: parse(&resolution.tree)?,
        };
        servers.insert(name, serde_json::json!(item));
    }
    let document = Document { version: VERSION, servers };
    let text = format!("{:#}\n", serde_json::json!(document));
    Ok((!document.servers.is_empty()).then(|| text.into_bytes()))
}

/// Reads exactly the bytes that the settings saw, since those are what an approval covers.
fn read(file: &Lockfile) -> Result<BTreeMap<String, Box<RawValue>>> {
    let Some(expected) = file.sha256 else { return Ok(BTreeMap::new()) };
    let mut bytes = Vec::new();
    fs_err::File::open(&file.path)?.take(MAX_SIZE).read_to_end(&mut bytes)?;
    if Sha256::digest(&bytes)[..] != expected {
        let error = Kind::Unreachable.error("the lockfile changed while it was being read");
        return Err(error.at(Location::whole(&file.path)).hint("try again"));
    }
    // An editor, or git's line-ending and encoding filters, may have saved it in another form.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let document: Document<_> =
        serde_json::from_str(&text).map_err(|error| damaged(file, &error))?;
    if document.version != VERSION {
        let message = format!("the lockfile has version {}, and not {VERSION}", document.version);
        let error = Kind::InvalidSettings.error(message).at(Location::whole(&file.path));
        return Err(error.hint("upgrade Clarvis"));
    }
    Ok(document.servers)
}

fn damaged(file: &Lockfile, error: &serde_json::Error) -> Error {
    Kind::InvalidSettings
        .error(format!("the lockfile is damaged: {error}"))
        .at(Location::whole(&file.path))
        .hint("restore it from version control, or delete it and run `clarvis mcp lock`")
}
