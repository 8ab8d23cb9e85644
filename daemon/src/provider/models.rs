//! A provider's list of models.

use std::collections::BTreeSet;
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::ProviderClient;
use crate::error::{Kind, Result};
use crate::settings::ProviderKind;

const PAGE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 100;

/// The query parameter and its value that ask for the page after this one.
fn next_page(kind: ProviderKind, page: &Value) -> Option<(&'static str, String)> {
    let last_id = || {
        let last = page["data"].as_array().and_then(|models| models.last()?["id"].as_str());
        page["last_id"].as_str().or(last).filter(|_| page["has_more"] == true)
    };
    let (parameter, cursor) = match kind {
        ProviderKind::Google => ("pageToken", page["nextPageToken"].as_str()?),
        ProviderKind::Anthropic => ("after_id", last_id()?),
        ProviderKind::OpenAi | ProviderKind::OpenAiCompatible => ("after", last_id()?),
    };
    (!cursor.is_empty()).then(|| (parameter, cursor.to_owned()))
}

impl ProviderClient {
    /// The models on all pages, each as `provider/model`, sorted.
    pub async fn list_models(&self) -> Result<Vec<String>> {
        let (provider, kind) = (&self.access.name, self.access.kind);
        let (member, key, prefix) = match kind {
            ProviderKind::Google => ("models", "name", "models/"),
            _ => ("data", "id", ""),
        };
        let (mut names, mut cursor) = (BTreeSet::new(), None::<(&str, String)>);
        for _ in 0..MAX_PAGES {
            let mut url = self.url("models");
            if let Some((parameter, value)) = &cursor {
                url.query_pairs_mut().append_pair(parameter, value);
            }
            let page: Value = self.json(self.request(Method::GET, url), PAGE_TIMEOUT).await?;
            // Some compatible servers answer with the bare list.
            let models = page.get(member).unwrap_or(&page).as_array().into_iter().flatten();
            for name in models.filter_map(|model| model[key].as_str()) {
                names.insert(format!("{provider}/{}", name.strip_prefix(prefix).unwrap_or(name)));
            }
            let next = next_page(kind, &page);
            // A server that ignores the parameter gives the same page again.
            if next.is_none() || next == cursor {
                return Ok(names.into_iter().collect());
            }
            cursor = next;
        }
        let message = format!("provider `{provider}` lists more than {MAX_PAGES} pages of models");
        Err(Kind::LimitExceeded.error(message))
    }
}
