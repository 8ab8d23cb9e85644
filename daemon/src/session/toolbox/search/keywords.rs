//! Scores documents by the terms that they share with a query, with BM25.

use std::collections::BTreeMap;
use std::ops::Bound;

use bm25::{EmbedderBuilder, Embedding, Scorer, TokenEmbedder, Tokenizer};

use super::terms::terms;

/// A query term that no document has still matches the terms that it begins, at this weight.
const PREFIX_WEIGHT: f32 = 0.5;
const MIN_PREFIX_BYTES: usize = 3;

/// Tells `bm25` that documents are terms with spaces between them, and that a term is its own key.
struct SpacedTerms;

impl Tokenizer for SpacedTerms {
    fn tokenize(&self, text: &str) -> Vec<String> {
        text.split_ascii_whitespace().map(str::to_owned).collect()
    }
}

impl TokenEmbedder for SpacedTerms {
    type EmbeddingSpace = String;

    fn embed(term: &str) -> String {
        term.to_owned()
    }
}

/// A document's BM25 score is a sum over the query's terms. So each term's share is computed once,
/// and a query only adds them up.
pub struct KeywordIndex {
    /// For each term: the documents that have it, and what it adds to their scores.
    shares: BTreeMap<String, Vec<(u32, f32)>>,
    documents: usize,
}

impl KeywordIndex {
    pub fn new(documents: impl Iterator<Item = String>) -> Self {
        let documents = Vec::from_iter(documents.map(|text| terms(&text).join(" ")));
        let corpus = Vec::from_iter(documents.iter().map(String::as_str));
        let embedder = EmbedderBuilder::<SpacedTerms, _>::with_tokenizer_and_fit_to_corpus(
            SpacedTerms,
            &corpus,
        )
        .build();
        let (mut scorer, mut shares) = (Scorer::new(), BTreeMap::<_, Vec<_>>::new());
        for (document, text) in (0u32..).zip(&corpus) {
            let Embedding(mut weights) = embedder.embed(text);
            weights.sort_by(|a, b| a.index.cmp(&b.index));
            weights.dedup_by(|a, b| a.index == b.index);
            for weight in &weights {
                shares.entry(weight.index.clone()).or_default().push((document, 0.0));
            }
            scorer.upsert(&document, Embedding(weights));
        }
        for (term, holders) in &mut shares {
            let query = embedder.embed(term);
            holders.shrink_to_fit();
            for (document, share) in holders {
                *share = scorer.score(document, &query).unwrap_or_default();
            }
        }
        Self { shares, documents: corpus.len() }
    }

    /// Each document's score for these distinct terms. It is 0 for one that matches none.
    pub fn scores(&self, query: &[String]) -> Vec<f32> {
        let mut scores = vec![0.0; self.documents];
        let mut add = |holders: &[(u32, f32)], weight: f32| {
            for (document, share) in holders {
                scores[*document as usize] += weight * share;
            }
        };
        for term in query {
            if let Some(holders) = self.shares.get(term) {
                add(holders, 1.0);
            } else if term.len() >= MIN_PREFIX_BYTES {
                let later =
                    self.shares.range::<str, _>((Bound::Excluded(&**term), Bound::Unbounded));
                for (_, holders) in later.take_while(|(longer, _)| longer.starts_with(term)) {
                    add(holders, PREFIX_WEIGHT);
                }
            }
        }
        scores
    }
}
