//! The one tool search, for the CLI, the bridge and runs. It ranks by keywords and, with
//! `search.embedding_model`, also by meaning.

mod keywords;
mod meaning;
mod terms;
mod vector_cache;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, OnceLock};

use lru::LruCache;
use parking_lot::Mutex;

use self::keywords::KeywordIndex;
use self::meaning::MeaningIndex;
use crate::error::Result;
use crate::frontend::{FrontendHandle, Notice};
use crate::mcp::catalog::CatalogEntry;
use crate::session::{ServerCatalog, Session, ToolFilter, resource_tools};
use crate::work::blocking;

/// How much of a description, of the argument names and of a query counts.
const MAX_TEXT_BYTES: usize = 2000;
/// The weight of the keywords' score, beside that of meaning.
const KEYWORD_WEIGHT: f32 = 0.3;
/// Every tool has some likeness in meaning, so only the best this many match without a keyword.
const MATCHES_BY_MEANING: usize = 10;
/// Clarvis adds the same two resource tools to many servers. Only this many keep their places.
const LEADING_RESOURCE_TOOLS: usize = 2;

/// The latest indexes, by a hash of their tools. Sessions that see the same tools share one.
static INDEXES: LazyLock<Mutex<LruCache<u64, Arc<Index>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(NonZeroUsize::new(8).expect("it is not zero"))));

pub struct IndexedTool {
    pub server: Arc<str>,
    pub entry: Arc<CatalogEntry>,
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl IndexedTool {
    /// `<server>.<tool>`
    pub fn id(&self) -> String {
        format!("{}.{}", self.server, self.entry.name)
    }

    fn has_id(&self, id: &str) -> bool {
        let name = id.strip_prefix(&*self.server).and_then(|rest| rest.strip_prefix('.'));
        name == Some(&self.entry.name)
    }

    /// The name is given twice, so that it counts for more than a word of the description.
    fn keyword_text(&self) -> String {
        let (name, descriptor) = (start_of(&self.entry.name), self.entry.json.borrowed());
        let title = descriptor.get("title").and_then(|title| title.text()).unwrap_or_default();
        let properties = descriptor.get("inputSchema").and_then(|schema| schema.get("properties"));
        let arguments = properties.into_iter().flat_map(|properties| properties.members());
        let arguments = Vec::from_iter(arguments.map(|(name, _)| name)).join(" ");
        let rest = [&*title, self.entry.description(), &arguments].map(start_of).join(" ");
        format!("{} {name} {name} {rest}", self.server)
    }

    fn meaning_text(&self) -> String {
        let name = terms::spaced(start_of(&self.entry.name));
        format!("{name}: {}", start_of(self.entry.description()))
    }
}

struct Index {
    tools: Vec<IndexedTool>,
    /// Built by the first search, off the runtime thread.
    keywords: OnceLock<KeywordIndex>,
    meaning: MeaningIndex,
}

struct Candidate {
    /// Counts through the tools of the searched servers, in their order.
    position: usize,
    has_keyword: bool,
}

/// The tools that may match a query, best first.
pub struct Ranking {
    index: Arc<Index>,
    candidates: Vec<Candidate>,
}

impl Ranking {
    /// The matches that `filter` shows, best first. Each comes with its position among the tools of
    /// the searched servers.
    pub fn matches<'a>(
        &'a self,
        filter: &'a ToolFilter,
    ) -> impl Iterator<Item = (usize, &'a IndexedTool)> {
        let mut shown = 0;
        self.candidates.iter().filter_map(move |candidate| {
            let tool = &self.index.tools[candidate.position];
            let is_match = candidate.has_keyword || shown < MATCHES_BY_MEANING;
            (is_match && filter.shows(&tool.id())).then(|| {
                shown += 1;
                (candidate.position, tool)
            })
        })
    }
}

/// Shifts and scales scores to a mean of 0 and a deviation of 1, so that two kinds can be added.
fn standardized(scores: &[f32]) -> impl Iterator<Item = f32> {
    let count = scores.len() as f32;
    let mean = scores.iter().sum::<f32>() / count;
    let variance = scores.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / count;
    let deviation = variance.sqrt().max(f32::EPSILON);
    scores.iter().map(move |score| (score - mean) / deviation)
}

impl Index {
    fn of(servers: &[ServerCatalog]) -> Arc<Self> {
        let mut hasher = DefaultHasher::new();
        for server in servers {
            (&server.declared.name, server.catalog.revision()).hash(&mut hasher);
            server.tools().for_each(|tool| tool.name.hash(&mut hasher));
        }
        let new_index = || {
            let tools = servers.iter().flat_map(|server| {
                let name = Arc::<str>::from(&*server.declared.name);
                server
                    .tools()
                    .map(move |entry| IndexedTool { server: name.clone(), entry: entry.clone() })
            });
            let (keywords, meaning) = Default::default();
            Arc::new(Self { tools: tools.collect(), keywords, meaning })
        };
        INDEXES.lock().get_or_insert(hasher.finish(), new_index).clone()
    }

    /// Best first. `likeness` is how near each tool is to the query in meaning. Blocks.
    fn rank(&self, query: &str, likeness: Option<&[f32]>) -> Vec<Candidate> {
        let build = || KeywordIndex::new(self.tools.iter().map(IndexedTool::keyword_text));
        let mut terms = terms::terms(query);
        terms.sort();
        terms.dedup();
        let keyword_scores = self.keywords.get_or_init(build).scores(&terms);
        let scores = match likeness {
            None => keyword_scores.clone(),
            Some(likeness) => (standardized(&keyword_scores).zip(standardized(likeness)))
                .map(|(words, meaning)| KEYWORD_WEIGHT * words + (1.0 - KEYWORD_WEIGHT) * meaning)
                .collect(),
        };
        let wants_resources = terms::terms("resource").iter().all(|term| terms.contains(term));
        let mut scored = Vec::new();
        for (position, (tool, score)) in self.tools.iter().zip(scores).enumerate() {
            if tool.has_id(query) {
                scored.push((f32::INFINITY, position));
            } else if resource_tools::is_resource_tool(&tool.entry) && !wants_resources {
                continue;
            } else if tool.entry.name == query {
                scored.push((f32::MAX, position));
            } else if likeness.is_some() || keyword_scores[position] > 0.0 {
                scored.push((score, position));
            }
        }
        scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));

        let (mut leading, mut trailing, mut resource_tools) = (Vec::new(), Vec::new(), 0);
        for (_, position) in scored {
            let is_resource_tool = resource_tools::is_resource_tool(&self.tools[position].entry);
            resource_tools += usize::from(is_resource_tool);
            let candidate = Candidate { position, has_keyword: keyword_scores[position] > 0.0 };
            if is_resource_tool && resource_tools > LEADING_RESOURCE_TOOLS {
                trailing.push(candidate);
            } else {
                leading.push(candidate);
            }
        }
        leading.append(&mut trailing);
        leading
    }
}

impl Session {
    /// Ranks the tools of `servers`. If the embedding model fails, `frontend` gets a warning.
    pub async fn search(
        &self,
        servers: &[ServerCatalog],
        query: &str,
        frontend: &FrontendHandle,
    ) -> Result<Ranking> {
        let (index, query) = (Index::of(servers), start_of(query.trim()).to_owned());
        let mut likeness = None;
        if let Some(model) = &self.settings().embedding_model
            && !index.tools.is_empty()
            && !query.is_empty()
        {
            match meaning::likeness(self, model, &index, &query).await {
                Ok(scores) => likeness = Some(scores),
                Err(error) => {
                    frontend.report(Notice::Warning(error.context("searching by keywords alone")));
                }
            }
        }
        blocking(move || Ok(Ranking { candidates: index.rank(&query, likeness.as_deref()), index }))
            .await
    }
}
