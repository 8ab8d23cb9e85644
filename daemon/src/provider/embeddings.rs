//! A provider's embeddings API, which turns texts into vectors that are near when their meanings are.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{ProviderClient, split_model_name};
use crate::env::Env;
use crate::error::{Kind, Result};
use crate::net;
use crate::settings::{ProviderKind, Settings};
use crate::store::vault::Secrets;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Its length is 1, so the product of two is their cosine.
pub type Vector = Arc<[f32]>;

#[derive(Clone)]
pub struct EmbeddingModel {
    client: ProviderClient,
    /// Without the provider's name.
    model: String,
}

/// OpenAI's answer, or Google's under the aliases.
#[derive(Deserialize)]
struct Answer {
    #[serde(alias = "embeddings")]
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    #[serde(alias = "values")]
    embedding: Vec<f32>,
}

fn normalized(numbers: &[f32]) -> Option<Vector> {
    let length = numbers.iter().map(|number| number * number).sum::<f32>().sqrt();
    let scale = if length > 0.0 { 1.0 / length } else { 0.0 };
    (length.is_finite() && !numbers.is_empty())
        .then(|| numbers.iter().map(|number| number * scale).collect())
}

impl EmbeddingModel {
    /// `name` is `provider/model`. Sends nothing yet.
    pub async fn find(
        name: &str,
        settings: &Settings,
        env: &Env,
        secrets: &Secrets,
        clients: &net::Clients,
    ) -> Result<Self> {
        let (provider, model) = split_model_name(name, settings)?;
        let client = ProviderClient::find(provider, settings, env, secrets, clients).await?;
        if client.access.kind == ProviderKind::Anthropic {
            return Err(Kind::InvalidSettings
                .error(format!("provider `{provider}` has no embeddings API"))
                .hint("name another provider in `search.embedding_model`"));
        }
        Ok(Self { client, model: model.to_owned() })
    }

    /// Equal for models whose vectors can be compared.
    pub fn fingerprint(&self, dimensions: usize) -> [u8; 32] {
        Sha256::digest(format!("{}\n{}\n{dimensions}", self.client.access.url, self.model)).into()
    }

    /// One vector for each text, in their order.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vector>> {
        let (client, model) = (&self.client, &self.model);
        let (path, body) = if client.access.kind == ProviderKind::Google {
            let name = format!("models/{model}");
            let request = |text| json!({"model": name, "content": {"parts": [{"text": text}]}});
            let requests = Vec::from_iter(texts.iter().map(request));
            (format!("{name}:batchEmbedContents"), json!({"requests": requests}))
        } else {
            ("embeddings".to_owned(), json!({"model": model, "input": texts}))
        };
        let request = client.request(Method::POST, client.url(&path)).json(&body);
        let Answer { mut data } = client.json(request, TIMEOUT).await?;
        data.sort_by_key(|item| item.index);
        let vectors: Option<Vec<_>> = data.iter().map(|item| normalized(&item.embedding)).collect();
        let vectors = vectors.filter(|vectors| vectors.len() == texts.len());
        vectors.ok_or_else(|| client.access.unreadable_answer())
    }
}
