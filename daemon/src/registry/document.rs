//! A `server.json`, as far as it says how to run the server. Unknown keys are ignored.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Kind, Result};
use crate::settings::parse::document::SYNTAX;
use crate::settings::{Node, decode};

pub const MAX_DOCUMENT: usize = 1 << 20;

/// The key in `_meta` under which a registry says whether a server is deprecated or deleted.
const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";

/// Documents from before September 2025 spell their keys in snake case.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listing {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub version: String,
    #[serde(deserialize_with = "or_default")]
    pub description: String,
    #[serde(deserialize_with = "or_default")]
    pub repository: Repository,
    #[serde(deserialize_with = "or_default")]
    pub status: String,
    #[serde(deserialize_with = "or_default")]
    pub(super) packages: Vec<Package>,
    #[serde(deserialize_with = "or_default")]
    pub(super) remotes: Vec<Remote>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Repository {
    pub url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Package {
    #[serde(alias = "registry_type")]
    pub registry_type: String,
    #[serde(alias = "registry_base_url")]
    pub registry_base_url: Option<String>,
    pub identifier: String,
    pub version: Option<String>,
    #[serde(alias = "file_sha256")]
    pub file_sha256: Option<String>,
    #[serde(alias = "runtime_hint")]
    pub runtime_hint: Option<String>,
    pub transport: Option<Remote>,
    #[serde(alias = "runtime_arguments", deserialize_with = "or_default")]
    pub runtime_arguments: Vec<Input>,
    #[serde(alias = "package_arguments", deserialize_with = "or_default")]
    pub package_arguments: Vec<Input>,
    #[serde(alias = "environment_variables", deserialize_with = "or_default")]
    pub environment_variables: Vec<Input>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Remote {
    #[serde(rename = "type", alias = "transport_type")]
    pub kind: String,
    pub url: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub headers: Vec<Input>,
    #[serde(deserialize_with = "or_default")]
    pub variables: IndexMap<String, Input>,
}

/// An argument, a variable, a header, or a `{name}` inside one of those.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Input {
    /// `positional` or `named`, for an argument.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub name: Option<String>,
    #[serde(alias = "value_hint")]
    pub value_hint: Option<String>,
    pub description: Option<String>,
    pub format: Option<String>,
    #[serde(deserialize_with = "scalar")]
    pub value: Option<String>,
    #[serde(deserialize_with = "scalar")]
    pub default: Option<String>,
    #[serde(alias = "is_required", deserialize_with = "or_default")]
    pub is_required: bool,
    #[serde(alias = "is_secret", deserialize_with = "or_default")]
    pub is_secret: bool,
    #[serde(deserialize_with = "or_default")]
    pub choices: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub variables: IndexMap<String, Input>,
}

/// Go programs write `null` for an empty list.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A string, or the text of a number or boolean. An empty string counts as absent.
fn scalar<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::Null => None,
        Value::String(text) => Some(text).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    })
}

impl Listing {
    /// Reads a `server.json`, or a registry's answer that has one under `server`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_DOCUMENT {
            let message =
                format!("the server.json is over the limit of {} MiB", MAX_DOCUMENT >> 20);
            return Err(Kind::LimitExceeded.error(message));
        }
        let text = decode(bytes)?.text;
        // This explains a syntax error, and limits the depth.
        Node::parse(Path::new(""), &text)?;
        Self::from_json(jsonc_parser::parse_to_serde_value(&text, &SYNTAX).unwrap_or_default())
    }

    pub(super) fn from_json(mut json: Value) -> Result<Self> {
        let status = json["_meta"][OFFICIAL]["status"].as_str().map(str::to_owned);
        let invalid = |reason: String| {
            Kind::InvalidArgument
                .error(format!("this is not a server.json: {reason}"))
                .hint("for a host's settings file, use `clarvis mcp import FILE`")
        };
        let server = if json["server"].is_object() { json["server"].take() } else { json };
        if server["name"].as_str().is_none_or(|name| name.trim().is_empty()) {
            return Err(invalid("it has no `name`".to_owned()));
        }
        let mut listing: Self =
            serde_json::from_value(server).map_err(|error| invalid(error.to_string()))?;
        listing.status = status.unwrap_or(listing.status);
        Ok(listing)
    }

    /// The namespace of the name. The official registry checks that the publisher controls it.
    pub fn publisher(&self) -> &str {
        self.name.split_once('/').map_or("", |(publisher, _)| publisher)
    }

    pub fn is_deleted(&self) -> bool {
        self.status == "deleted"
    }

    /// The ways to run it, whether or not Clarvis can use them.
    pub fn methods(&self) -> Vec<String> {
        let packages = self.packages.iter().map(|package| package.registry_type.as_str());
        let methods: indexmap::IndexSet<&str> =
            packages.chain(self.remotes.iter().map(Remote::method)).collect();
        methods.into_iter().map(str::to_owned).collect()
    }
}

impl Package {
    /// Where the package listens once it runs, unless it uses stdio.
    pub fn endpoint(&self) -> Option<&Remote> {
        self.transport.as_ref().filter(|transport| transport.kind != "stdio")
    }
}

impl Remote {
    pub fn method(&self) -> &str {
        match self.kind.as_str() {
            "streamable-http" | "streamable" => "http",
            other => other,
        }
    }
}
