//! The read-only part of the MCP registry API, version 0.1.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, StatusCode};
use serde_json::Value;
use url::Url;

use super::document::{Listing, MAX_DOCUMENT};
use crate::error::{Error, Kind, Result};
use crate::net::{self, BodyError};
use crate::settings::Settings;
use crate::work::blocking;

const OFFICIAL: &str = "https://registry.modelcontextprotocol.io";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: &str = "100";
const MAX_PAGE_BYTES: usize = 8 << 20;
/// For one word of a search.
const MAX_PAGES: usize = 20;
const MAX_WORDS: usize = 8;

pub struct Registry {
    base: Url,
    client: Client,
}

pub struct Matches {
    pub servers: Vec<Listing>,
    pub has_more: bool,
}

impl Registry {
    /// The registry that the managed or else the user's settings name, or else the official one.
    pub fn new(settings: &Settings, client: Client) -> Result<Self> {
        // A file that does not parse may name a private registry, whose searches must stay there.
        settings.broken.clone().map_or(Ok(()), Err)?;
        let named =
            settings.snapshot.sources.files().find_map(|source| source.settings.registry.clone());
        let base = named.unwrap_or_else(|| Ok(Url::parse(OFFICIAL).expect("a valid URL")))?;
        Ok(Self { base, client })
    }

    /// The address without any credentials that the setting may hold.
    pub fn address(&self) -> String {
        self.base.origin().ascii_serialization() + self.base.path().trim_end_matches('/')
    }

    /// A registry matches one piece of text against names only. So it is asked about each word in
    /// turn, and the servers that have every word in their name or description are kept.
    pub async fn search(&self, words: &[String], limit: usize) -> Result<Matches> {
        let words: Vec<String> =
            words.iter().flat_map(|text| text.split_whitespace()).map(str::to_lowercase).collect();
        if words.is_empty() || words.len() > MAX_WORDS {
            return Err(
                Kind::InvalidArgument.error(format!("give 1 to {MAX_WORDS} words to search for"))
            );
        }
        let has_words = |server: &Listing| {
            let text = format!("{} {}", server.name, server.description).to_lowercase();
            words.iter().all(|word| text.contains(word))
        };
        let (mut servers, mut seen, mut has_more) = (Vec::<Listing>::new(), HashSet::new(), false);
        for word in &words {
            let (mut cursor, mut cursors) = (None::<String>, HashSet::new());
            loop {
                let (page, next) = self.page(word, cursor.as_deref()).await?;
                let page =
                    page.into_iter().filter(|server| !server.is_deleted() && has_words(server));
                servers.extend(page.filter(|server| seen.insert(server.name.clone())));
                let Some(next) = next else { break };
                if !cursors.insert(next.clone()) || cursors.len() >= MAX_PAGES {
                    has_more = true;
                    break;
                }
                cursor = Some(next);
            }
        }
        servers.sort_by_cached_key(|server| rank(server, &words));
        has_more |= servers.len() > limit;
        servers.truncate(limit);
        Ok(Matches { servers, has_more })
    }

    /// The servers of one page, and the cursor of the next.
    async fn page(
        &self,
        word: &str,
        cursor: Option<&str>,
    ) -> Result<(Vec<Listing>, Option<String>)> {
        let mut url = self.url(&["servers"]);
        let query = [("search", word), ("version", "latest"), ("limit", PAGE_SIZE)];
        url.query_pairs_mut()
            .extend_pairs(query)
            .extend_pairs(cursor.map(|cursor| ("cursor", cursor)));
        let not_a_registry = self
            .error(Kind::Failed, "did not answer with a list of servers")
            .hint("check `registry` in your settings");
        let body = self.get(url, MAX_PAGE_BYTES).await?.ok_or_else(|| not_a_registry.clone())?;
        blocking(move || {
            let mut page: Value = serde_json::from_slice(&body).unwrap_or_default();
            let next = page["metadata"]["nextCursor"].as_str().filter(|next| !next.is_empty());
            let next = next.map(str::to_owned);
            let servers = match page.get_mut("servers").map(Value::take) {
                Some(Value::Array(servers)) => servers,
                Some(Value::Null) => Vec::new(),
                _ => return Err(not_a_registry),
            };
            // One publisher's broken document must not hide the others.
            Ok((
                servers.into_iter().filter_map(|server| Listing::from_json(server).ok()).collect(),
                next,
            ))
        })
        .await
    }

    /// The document of `NAME` or `NAME@VERSION`.
    pub async fn fetch(&self, name: &str) -> Result<Bytes> {
        let (server, version) = name.split_once('@').unwrap_or((name, "latest"));
        let document =
            self.get(self.url(&["servers", server, "versions", version]), MAX_DOCUMENT).await?;
        document.ok_or_else(|| {
            self.error(Kind::NotFound, format!("has no server `{name}`"))
                .hint("`clarvis mcp search WORDS` shows full names, such as io.github.OWNER/SERVER")
        })
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        let mut path = url.path_segments_mut().expect("an HTTP URL has a path");
        path.pop_if_empty();
        if !self.address().ends_with("/v0.1") && !self.address().ends_with("/v0") {
            path.push("v0.1");
        }
        path.extend(segments);
        drop(path);
        url
    }

    /// `None` for status 404.
    async fn get(&self, url: Url, limit: usize) -> Result<Option<Bytes>> {
        let unreachable = |error: reqwest::Error| {
            self.error(Kind::Unreachable, format!("cannot be reached: {}", net::reason(&error)))
                .hint(net::connect_hint(&error))
        };
        let request = self.client.get(url).header(http::header::ACCEPT, "application/json");
        let response = request.timeout(REQUEST_TIMEOUT).send().await.map_err(unreachable)?;
        let (status, wait) = (response.status(), net::retry_after(response.headers()));
        let body = net::read_body(response, limit).await.map_err(|error| match error {
            BodyError::Broken(error) => unreachable(error),
            BodyError::TooLarge => self.error(
                Kind::LimitExceeded,
                format!("sent more than the limit of {} MiB", limit >> 20),
            ),
        })?;
        match status {
            StatusCode::OK => Ok(Some(body)),
            StatusCode::NOT_FOUND => Ok(None),
            _ => {
                let said: Value =
                    serde_json::from_slice(&body[..body.len().min(4096)]).unwrap_or_default();
                let said = said["error"].as_str().or(said["detail"].as_str());
                let said = said.map(|said| format!(": {}", net::excerpt(said))).unwrap_or_default();
                Err(self.error(Kind::Failed, format!("answered {status}{said}")).hint(match wait {
                    Some(wait) => format!("try again in {} s", wait.as_secs()),
                    None if status.is_server_error() => "try again later".to_owned(),
                    None => "check `registry` in your settings".to_owned(),
                }))
            }
        }
    }

    fn error(&self, kind: Kind, what: impl std::fmt::Display) -> Error {
        kind.error(format!("the registry {} {what}", self.address()))
    }
}

/// Servers with the words in their own name come first. Most names start with `io.github`, so a
/// word in the publisher's part says less.
fn rank(server: &Listing, words: &[String]) -> (bool, usize, usize) {
    let own = server.name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let absent = words.iter().filter(|word| !own.contains(*word)).count();
    (server.status == "deprecated", absent, own.len())
}
