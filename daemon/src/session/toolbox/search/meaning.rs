//! Scores tools by how near their embeddings are to a query's.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::vector_cache::VectorCache;
use super::{Index, IndexedTool};
use crate::error::{Kind, Result};
use crate::provider::{EmbeddingModel, Vector};
use crate::session::Session;
use crate::session::toolbox::tokens;
use crate::work::blocking;

/// Searches wait this long after the tools' embedding began. Then it goes on without them.
const TOOLS_WAIT: Duration = Duration::from_secs(20);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
/// Within every provider's limit on the texts of one request.
const BATCH_SIZE: usize = 32;
/// Most embedding models read 512 tokens at most, and some servers refuse more.
const MAX_TEXT_TOKENS: usize = 300;

/// The embedding of an index's tools with one model. It runs once, for all who wait.
#[derive(Clone)]
struct Job {
    model: [u8; 32],
    wait_until: Instant,
    vectors: Shared<BoxFuture<'static, Result<Arc<[Vector]>>>>,
}

#[derive(Default)]
pub struct MeaningIndex(Mutex<Option<Job>>);

fn within_limit(text: &str) -> String {
    tokens::prefix(text, MAX_TEXT_TOKENS).to_owned()
}

/// A vector for each tool. The provider is asked only for those that are not in the cache on disk.
async fn embed_tools(
    model: EmbeddingModel,
    index: Arc<Index>,
    cache_path: PathBuf,
    dimensions: usize,
) -> Result<Arc<[Vector]>> {
    let (texts, missing, mut cache) = blocking(move || {
        let texts = index.tools.iter().map(IndexedTool::meaning_text);
        let texts = Vec::from_iter(texts.map(|text| within_limit(&text)));
        let (mut cache, mut seen) = (VectorCache::load(cache_path, dimensions), HashSet::new());
        let missing = texts.iter().filter(|text| cache.get(text).is_none() && seen.insert(*text));
        let missing = Vec::from_iter(missing.cloned());
        Ok((texts, missing, cache))
    })
    .await?;
    let mut fetched = Ok(());
    for batch in missing.chunks(BATCH_SIZE) {
        match model.embed(batch).await {
            Ok(vectors) => batch.iter().zip(vectors).for_each(|(text, new)| cache.put(text, new)),
            Err(error) => {
                fetched = Err(error);
                break;
            }
        }
    }
    blocking(move || {
        let vectors: Option<Arc<[_]>> = texts.iter().map(|text| cache.get(text)).collect();
        // What was fetched before a failure is kept too.
        if !missing.is_empty()
            && let Err(error) = cache.save()
        {
            tracing::warn!("cannot save embeddings: {error}");
        }
        fetched?;
        vectors.ok_or_else(|| Kind::Failed.error("the embedding model's vectors differ in length"))
    })
    .await
}

/// The job for this model, which is started unless it is under way or has succeeded.
fn job(session: &Session, model: &EmbeddingModel, index: &Arc<Index>, dimensions: usize) -> Job {
    let (key, mut current) = (model.fingerprint(dimensions), index.meaning.0.lock());
    let has_failed = |job: &Job| matches!(job.vectors.clone().now_or_never(), Some(Err(_)));
    if let Some(job) = current.as_ref().filter(|job| job.model == key && !has_failed(job)) {
        return job.clone();
    }
    let path = session.core().home.state().join("embeddings").join(hex::encode(&key[..12]));
    let task = tokio::spawn(embed_tools(model.clone(), index.clone(), path, dimensions));
    let vectors = async { task.await.map_err(std::io::Error::from)? }.boxed().shared();
    current.insert(Job { model: key, wait_until: Instant::now() + TOOLS_WAIT, vectors }).clone()
}

/// Each tool's cosine similarity to the query.
pub async fn likeness(
    session: &Session,
    model_name: &str,
    index: &Arc<Index>,
    query: &str,
) -> Result<Vec<f32>> {
    let (core, caller) = (session.core(), session.caller());
    let (settings, secrets) = (session.settings(), &core.secrets);
    let model = EmbeddingModel::find(model_name, &settings, &caller.env, secrets, &core.clients);
    let model = model.await?;
    let timed_out = |what: &str| Kind::TimedOut.error(format!("`{model_name}` {what}"));
    let query = timeout(QUERY_TIMEOUT, model.embed(&[within_limit(query)])).await;
    let query = query.map_err(|_| timed_out("did not answer in time"))??.remove(0);
    let job = job(session, &model, index, query.len());
    let vectors = timeout_at(job.wait_until, job.vectors).await;
    let vectors = vectors.map_err(|_| timed_out("is still embedding the tools"))??;
    blocking(move || {
        let cosine = |tool: &Vector| tool.iter().zip(&*query).map(|(a, b)| a * b).sum();
        Ok(vectors.iter().map(cosine).collect())
    })
    .await
}
