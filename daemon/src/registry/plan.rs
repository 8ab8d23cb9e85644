//! Choosing one of a server's ways to run, and making an entry of it.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::document::{Input, Listing, Package, Remote};
use super::inputs::{Inputs, PlanInput, Undeclared};
use super::listening;
use super::package::{self, unusable};
use crate::error::{Kind, Result};
use crate::net::is_secure;
use crate::settings::{Entry, Format, Node, Spot};

/// The methods that need the least to be installed come first.
const PREFERENCE: [&str; 6] = ["npm", "pypi", "http", "sse", "oci", "nuget"];

/// Names that say nothing without their publisher's.
const GENERIC_NAMES: [&str; 4] = ["", "mcp", "server", "mcp-server"];

#[derive(Default)]
pub struct PlanRequest {
    pub method: Option<String>,
    pub entry_name: Option<String>,
    /// By the key of their input. For a secret, an empty text means that its value will be stored.
    pub values: HashMap<String, String>,
}

pub struct Plan {
    pub method: String,
    pub entry_name: String,
    pub inputs: Vec<PlanInput>,
    pub entry: Value,
    /// The command line or URL.
    pub summary: String,
    pub cautions: Vec<String>,
}

enum Way<'a> {
    Package(&'a Package),
    Remote(&'a Remote),
}

impl Way<'_> {
    fn method(&self) -> &str {
        match self {
            Self::Package(package) => &package.registry_type,
            Self::Remote(remote) => remote.method(),
        }
    }

    fn check(&self) -> Result<()> {
        match (self, self.method()) {
            (Self::Package(package), _) => match package.endpoint() {
                Some(Remote { url: None, .. }) => Err(unusable(
                    "its package listens on a port that it does not name; start it yourself, and \
                     add its URL"
                        .to_owned(),
                )),
                Some(endpoint) => Way::Remote(endpoint).check(),
                None => package::check(package),
            },
            (Self::Remote(Remote { url: None, .. }), _) => {
                Err(unusable("its remote has no URL".to_owned()))
            }
            (Self::Remote(_), "http" | "sse") => Ok(()),
            (Self::Remote(_), other) => {
                Err(unusable(format!("Clarvis does not know the transport `{other}`")))
            }
        }
    }
}

impl Plan {
    pub fn of(listing: &Listing, request: &PlanRequest) -> Result<Self> {
        Self::make(listing, request)
            .map_err(|error| error.context(format!("`{}` cannot be added", listing.name)))
    }

    fn make(listing: &Listing, request: &PlanRequest) -> Result<Self> {
        if listing.is_deleted() {
            return Err(Kind::Denied
                .error("its registry has deleted it, which is done to spam and malware"));
        }
        let way = choose(listing, request.method.as_deref())?;
        let entry_name = request.entry_name.clone().unwrap_or_else(|| entry_name(&listing.name));
        let mut inputs = Inputs::new(&entry_name, &request.values);
        let mut cautions = Vec::new();
        if listing.status == "deprecated" {
            cautions.push("is deprecated".to_owned());
        }
        let entry = match way {
            Way::Package(package) => match package.endpoint() {
                Some(endpoint) => {
                    listening::add_cautions(package, request, &mut cautions);
                    let endpoint = listening::with_variables(endpoint, package);
                    remote_entry(&endpoint, &mut inputs, &mut cautions)?
                }
                None => package::entry(package, &mut inputs, &mut cautions)?,
            },
            Way::Remote(remote) => remote_entry(remote, &mut inputs, &mut cautions)?,
        };
        if let Some(unknown) = request.values.keys().find(|key| !inputs.found.contains_key(*key)) {
            let keys = || inputs.found.keys().map(String::as_str);
            let error = Kind::InvalidArgument.error(format!("it has no input `{unknown}`"));
            return Err(error.hint("`--dry-run` lists its inputs").suggest(unknown, keys()));
        }
        let inputs: Vec<PlanInput> = inputs.found.into_values().collect();
        let node = Node::from_json(&entry, &Spot::of(Path::new("")));
        let summary =
            match (Entry::parse(&node, Format::Clarvis, &mut Vec::new()), entry["url"].as_str()) {
                (Ok(parsed), _) => parsed.target(),
                // A URL is not yet one while a part of it is missing.
                (Err(_), Some(url)) if inputs.iter().any(|input| input.is_missing) => {
                    url.to_owned()
                }
                (Err(error), _) => return Err(error),
            };
        Ok(Self { method: way.method().to_owned(), entry_name, inputs, entry, summary, cautions })
    }
}

fn choose<'a>(listing: &'a Listing, method: Option<&str>) -> Result<Way<'a>> {
    let ways =
        listing.packages.iter().map(Way::Package).chain(listing.remotes.iter().map(Way::Remote));
    let mut ways: Vec<Way<'_>> =
        ways.filter(|way| method.is_none_or(|method| way.method() == method)).collect();
    ways.sort_by_key(|way| {
        let is_started_by_hand = matches!(way, Way::Package(it) if it.endpoint().is_some());
        let rank = PREFERENCE.iter().position(|method| *method == way.method());
        (is_started_by_hand, rank.unwrap_or(usize::MAX))
    });
    let mut reasons = indexmap::IndexSet::new();
    for way in ways {
        match way.check() {
            Ok(()) => return Ok(way),
            Err(error) => reasons.insert(error.message),
        };
    }
    Err(match method {
        _ if !reasons.is_empty() => unusable(Vec::from_iter(reasons).join("; ")),
        Some(method) => unusable(format!("it has no method `{method}`"))
            .hint(format!("it has: {}", listing.methods().join(", "))),
        None => unusable("it lists no package and no URL".to_owned())
            .hint("follow its own instructions, with `clarvis mcp add`"),
    })
}

fn remote_entry(
    remote: &Remote,
    inputs: &mut Inputs<'_>,
    cautions: &mut Vec<String>,
) -> Result<Value> {
    let pattern = Input {
        value: remote.url.clone(),
        variables: remote.variables.clone(),
        is_required: true,
        ..Input::default()
    };
    let url = inputs.text("url", &pattern, Undeclared::Input)?.unwrap_or_default();
    if url::Url::parse(&url).is_ok_and(|url| !is_secure(&url)) {
        cautions.push("is reached without encryption".to_owned());
    }
    let mut headers = Map::new();
    for header in &remote.headers {
        let Some(name) = &header.name else { continue };
        headers.extend(
            inputs.text(name, header, Undeclared::Input)?.map(|text| (name.clone(), text.into())),
        );
    }
    let mut entry = json!({"type": remote.method(), "url": url});
    if !headers.is_empty() {
        entry["headers"] = headers.into();
    }
    Ok(entry)
}

/// A short name for the entry: `weather` for `io.github.octocat/weather`, and `example` for
/// `com.example/mcp`.
fn entry_name(name: &str) -> String {
    let (publisher, own) = name.rsplit_once('/').unwrap_or(("", name));
    let chosen =
        [own].into_iter().chain(publisher.rsplit('.')).find(|name| !GENERIC_NAMES.contains(name));
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    chosen.unwrap_or("server").chars().map(plain).take(64).collect()
}
