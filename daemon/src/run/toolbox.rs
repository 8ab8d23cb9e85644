//! The tools of one run: which of them the model is offered, and in what form.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use genai::chat;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::conversation::History;
use super::model::schema;
use crate::error::{Error, Kind, Result, closest};
use crate::frontend::{FrontendHandle, Notice};
use crate::session::toolbox::long_results::{READ_TOOL, READ_TOOL_DESCRIPTION, read_tool_schema};
use crate::session::{Initiator, Listing, Session, Tool, ToolFilter, Wanted};
use crate::settings::{ProviderKind, Settings};
use crate::work::blocking;

pub const SEARCH_TOOL: &str = "clarvis_search_tools";

/// Past either of these, the model gets the search tool instead of all the tools.
const MAX_TOOLS: usize = 100;
const MAX_TOOL_BYTES: usize = 128 << 10;

const SEARCH_RESULTS: usize = 8;
const MAX_INSTRUCTIONS: usize = 16 << 10;

/// How many tools a provider may refuse in one run, before its refusal is taken as final.
const MAX_REFUSED: usize = 8;

#[derive(Deserialize)]
pub struct Search {
    query: String,
}

pub struct Toolbox {
    initiator: Initiator,
    filter: ToolFilter,
    provider: ProviderKind,
    settings: Arc<Settings>,
    listing: Arc<Listing>,
    /// Why each server that could not be listed is missing.
    failures: Vec<Error>,
    /// Servers that wait for a login.
    inactive: HashSet<String>,
    /// The position in `listing` of each tool that the model may use, by its model name.
    visible: IndexMap<String, usize>,
    searching: bool,
    instructions: String,
    adapted: HashMap<usize, chat::Tool>,
    /// The model names of the tools that the provider cannot take.
    left_out: HashSet<String>,
    refusals: usize,
    /// The model names of the servers' tools in the last request.
    offered: Vec<String>,
}

impl Toolbox {
    /// Waits for servers whose tools are not known yet. One that fails is one warning.
    pub async fn open(
        session: &Session,
        initiator: Initiator,
        provider: ProviderKind,
        frontend: &FrontendHandle,
    ) -> Result<Self> {
        let listing = session.listing(Wanted::All, frontend).await?;
        let failures = listing.failures.clone();
        failures.iter().for_each(|failure| frontend.report(Notice::Warning(failure.clone())));
        let mut this = Self {
            filter: session.tool_filter(initiator.clone()),
            initiator,
            provider,
            settings: session.settings(),
            listing,
            failures,
            inactive: HashSet::new(),
            visible: IndexMap::new(),
            searching: false,
            instructions: String::new(),
            adapted: HashMap::new(),
            left_out: HashSet::new(),
            refusals: 0,
            offered: Vec::new(),
        };
        this.select_tools();
        Ok(this)
    }

    /// Picks up changed tools and rules between two model requests. Connects to nothing.
    pub async fn refresh(&mut self, session: &Session, frontend: &FrontendHandle) -> Result<()> {
        let settings = session.refresh().await?;
        let listing = session.listing(Wanted::Cached, frontend).await?;
        if !Arc::ptr_eq(&settings, &self.settings) || !Arc::ptr_eq(&listing, &self.listing) {
            (self.settings, self.listing) = (settings, listing);
            self.filter = session.tool_filter(self.initiator.clone());
            self.select_tools();
        }
        Ok(())
    }

    pub fn deactivate(&mut self, servers: Vec<String>) {
        if !servers.is_empty() {
            self.inactive.extend(servers);
            self.select_tools();
        }
    }

    /// Works out which tools the model may use, and whether it has to search for them.
    fn select_tools(&mut self) {
        let tools = self.listing.tools.iter().enumerate().filter(|(_, tool)| {
            !self.inactive.contains(&tool.server) && self.filter.shows(&tool.id)
        });
        self.visible = tools.map(|(index, tool)| (tool.model_name.clone(), index)).collect();
        self.adapted.clear();
        let bytes: usize = self.tools().map(|tool| tool.json.as_bytes().len()).sum();
        self.searching = self.visible.len() > MAX_TOOLS || bytes > MAX_TOOL_BYTES;

        let servers: HashSet<&str> = self.tools().map(|tool| &*tool.server).collect();
        let mut instructions = String::new();
        for (server, text) in self.listing.instructions() {
            if servers.contains(server) {
                let text = &text[..text.floor_char_boundary(MAX_INSTRUCTIONS)];
                let _ = write!(
                    instructions,
                    "\n\n<instructions server={server:?}>\n{text}\n</instructions>"
                );
            }
        }
        self.instructions = instructions;
    }

    fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.visible.values().map(|index| &self.listing.tools[*index])
    }

    pub fn initiator(&self) -> &Initiator {
        &self.initiator
    }

    /// What the servers with visible tools say about using them, to end a system prompt with.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The tools for the next request. Their order is stable, and loaded ones follow in the order
    /// in which they were found.
    pub async fn offer(
        &mut self,
        history: &History,
        frontend: &FrontendHandle,
    ) -> Result<Vec<chat::Tool>> {
        let wanted = if self.searching {
            history.loaded.iter().filter_map(|name| self.visible.get(name)).copied().collect()
        } else {
            Vec::from_iter(self.visible.values().copied())
        };
        self.adapt(&wanted, frontend).await?;
        let mut tools = Vec::from_iter(self.searching.then(|| self.search_tool()));
        let usable = wanted.iter().filter(|index| !self.is_left_out(**index));
        tools.extend(usable.filter_map(|index| self.adapted.get(index)).cloned());
        self.offered = tools.iter().map(|tool| tool.name.to_string()).collect();
        tools.extend(history.has_cut_results.then(|| {
            let tool = chat::Tool::new(READ_TOOL).with_description(READ_TOOL_DESCRIPTION);
            tool.with_schema(read_tool_schema())
        }));
        Ok(tools)
    }

    fn is_left_out(&self, index: usize) -> bool {
        self.left_out.contains(&self.listing.tools[index].model_name)
    }

    /// Adapts those of the tools that have not been yet. A small schema can grow large, so that is
    /// done on another thread.
    async fn adapt(&mut self, wanted: &[usize], frontend: &FrontendHandle) -> Result<()> {
        let mut missing = wanted.to_vec();
        missing.retain(|index| !self.adapted.contains_key(index) && !self.is_left_out(*index));
        if missing.is_empty() {
            return Ok(());
        }
        let (listing, provider) = (self.listing.clone(), self.provider);
        let adapt = move |index: usize| (index, for_provider(&listing.tools[index], provider));
        for (index, outcome) in
            blocking(|| Ok(Vec::from_iter(missing.into_iter().map(adapt)))).await?
        {
            match outcome {
                Ok(tool) => drop(self.adapted.insert(index, tool)),
                Err(why) => self.leave_out(index, &why, frontend),
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, index: usize, why: &str, frontend: &FrontendHandle) {
        let tool = &self.listing.tools[index];
        self.left_out.insert(tool.model_name.clone());
        let warning = Kind::Failed.error(format!("`{}` is left out: {why}", tool.id));
        frontend.report(Notice::Warning(warning.about(&*tool.server)));
    }

    /// Leaves out the tool that a provider's refusal points at, if it does. `words` is lower case.
    pub fn withdraw(&mut self, words: &str, refusal: &Error, frontend: &FrontendHandle) -> bool {
        let refused_tool =
            refused_tool(words, &self.offered).and_then(|name| self.visible.get(name));
        let Some(&index) = refused_tool.filter(|_| self.refusals < MAX_REFUSED) else {
            return false;
        };
        self.refusals += 1;
        self.leave_out(index, &refusal.message, frontend);
        true
    }

    /// The tool with this model name, whether or not it has been loaded. A hidden tool is as
    /// unknown as one that does not exist.
    pub fn find(&self, name: &str) -> Result<&Tool> {
        if let Some(index) = self.visible.get(name) {
            return Ok(&self.listing.tools[*index]);
        }
        let server_of =
            |error: &Error| error.server.as_deref().is_some_and(|s| has_server_prefix(name, s));
        if let Some(failure) = self.failures.iter().find(|failure| server_of(failure)) {
            return Err(failure.clone());
        }
        let advice = match closest(name, self.visible.keys().map(String::as_str)) {
            Some(close) => format!("; did you mean `{close}`?"),
            None if self.searching => format!("; find tools with {SEARCH_TOOL}"),
            None => String::new(),
        };
        Err(Kind::NotFound.error(format!("there is no tool named `{name}`{advice}")))
    }

    /// The server and identity of the tool with this model name.
    pub fn target(&self, name: &str) -> Option<(String, String)> {
        let tool = &self.listing.tools[*self.visible.get(name)?];
        Some((tool.server.clone(), tool.id.clone()))
    }

    fn search_tool(&self) -> chat::Tool {
        let mut servers = Vec::from_iter(self.tools().map(|tool| &*tool.server));
        servers.dedup();
        let description = format!(
            "Finds tools by keywords and loads them, after which they can be called. \
             There are {} tools, of these servers: {}.",
            self.visible.len(),
            servers.join(", ")
        );
        let query = json!({"type": "string", "description": "Words for what the tool should do"});
        let schema =
            json!({"type": "object", "properties": {"query": query}, "required": ["query"]});
        chat::Tool::new(SEARCH_TOOL).with_description(description).with_schema(schema)
    }

    /// What to tell the model, and the model names to load.
    pub async fn search(
        &self,
        session: &Session,
        search: Search,
        frontend: &FrontendHandle,
    ) -> Result<(String, Vec<String>)> {
        let ranking = session.search(&self.listing.servers, &search.query, frontend).await?;
        let names = ranking.matches(&self.filter).map(|(at, _)| &self.listing.tools[at].model_name);
        let usable =
            |name: &&String| self.visible.contains_key(*name) && !self.left_out.contains(*name);
        let found = Vec::from_iter(names.filter(usable).take(SEARCH_RESULTS).cloned());
        let mut text = String::from(match found.len() {
            0 => "No tool matches. Try other words.",
            _ => "These tools are now loaded:",
        });
        for name in &found {
            let summary = self.find(name)?.description.trim().lines().next().unwrap_or_default();
            let _ = write!(text, "\n- {name}: {}", &summary[..summary.floor_char_boundary(200)]);
        }
        Ok((text, found))
    }
}

/// The tool in the form that the provider takes, or why there is none.
fn for_provider(tool: &Tool, provider: ProviderKind) -> Result<chat::Tool, String> {
    let schema = tool.json.get("inputSchema").map_or(Ok(Value::Null), |schema| schema.parse());
    let schema = schema.map_err(|error| format!("its schema cannot be read: {error}"))?;
    let adapted = chat::Tool::new(&*tool.model_name).with_description(&tool.description);
    Ok(adapted.with_schema(schema::adapt(&schema, provider)?))
}

/// Whether a model name looks like one of this server's.
fn has_server_prefix(name: &str, server: &str) -> bool {
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    plain(name).starts_with(&(plain(server) + "_"))
}

/// OpenAI names the tool that it refuses. Anthropic and Google give its position.
fn refused_tool<'a>(words: &str, offered: &'a [String]) -> Option<&'a String> {
    let named = offered.iter().find(|name| words.contains(&format!("'{}'", name.to_lowercase())));
    named.or_else(|| {
        let mut markers = ["function_declarations[", "tools[", "tools."].into_iter();
        let (_, rest) = markers.find_map(|marker| words.split_once(marker))?;
        offered.get(rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_s_refusal_points_at_its_tool() {
        let offered = ["a".to_owned(), "Bb".to_owned()];
        for words in [
            "invalid schema for function 'bb': array schema missing items",
            "tools.1.custom.input_schema: json schema is invalid",
            "generatecontentrequest.tools[0].function_declarations[1].parameters",
        ] {
            assert_eq!(refused_tool(words, &offered), Some(&offered[1]), "{words}");
        }
        assert_eq!(refused_tool("invalid parameters in tools.7", &offered), None);
    }
}
