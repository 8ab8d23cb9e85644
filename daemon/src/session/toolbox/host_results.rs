//! Fits results to a host behind the bridge. A tool's result that is over the profile's
//! `max_result_tokens` is cut. Any result that is over the host's message size goes to a file,
//! which the host can read in parts as resources.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::long_results::{self, LongResults, PartLimit, READ_TOOL, READ_TOOL_DESCRIPTION};
use crate::error::{Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::wire::{self, Reply};
use crate::secret::random_id;
use crate::session::{Core, Session};
use crate::store::{excerpt, private};
use crate::work::blocking;

pub const SCHEME: &str = "clarvis://result/";

/// A model has to copy the id, and it is all that keeps one host from another's results.
const ID_DIGITS: usize = 20;
const MAX_FILES: usize = 256;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct HostResults<'a> {
    session: &'a Session,
    /// The longest result that fits in one of the host's messages.
    max_result: usize,
    max_message: usize,
}

fn directory(core: &Core) -> PathBuf {
    core.home.state().join("results")
}

fn new_id() -> String {
    random_id()[..ID_DIGITS].to_owned()
}

/// Deletes the oldest files, until those that stay are within the limits. Blocks.
fn prune(directory: &Path) {
    let entries = fs_err::read_dir(directory).into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
        Some((age, metadata.len(), entry.path()))
    }));
    files.sort();
    let mut total = 0;
    for (newer, (age, length, path)) in files.into_iter().enumerate() {
        total += length;
        if newer + 1 >= MAX_FILES || total > MAX_TOTAL_BYTES || age > MAX_AGE {
            // Another bridge may be deleting it too.
            let _ = fs_err::remove_file(path);
        }
    }
}

/// The text that a model would read in a content block. `None` for an image or other binary data.
fn block_text(block: &Json) -> Option<String> {
    let members = block.members()?;
    match &*members.text("type")? {
        "text" => Some(members.text("text")?.into_owned()),
        "image" | "audio" => None,
        "resource" => {
            let resource = members.get("resource")?.members()?;
            let uri = resource.text("uri").unwrap_or_default();
            Some(format!("[resource {uri}]\n{}", resource.text("text")?))
        }
        _ => Some(block.as_str().to_owned()),
    }
}

/// Whether `text` says the same as `structured`, as the protocol recommends. Some SDKs wrap a plain
/// text in an object of one member.
fn repeats(text: &str, structured: &Json) -> bool {
    let Ok(structured) = structured.parse::<Value>() else { return false };
    let wrapped = structured.as_object().filter(|members| members.len() == 1);
    wrapped.is_some_and(|members| members.values().all(|value| value == text))
        || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == structured)
}

/// A tool's result with its text cut to the limit. Binary blocks stay. Blocks.
fn cut(results: &LongResults, reply: Reply) -> Reply {
    let (mut texts, mut blocks) = (Vec::new(), Vec::new());
    for block in reply.members.get("content").and_then(Json::elements).unwrap_or_default() {
        match block_text(&block) {
            Some(text) => texts.push(text),
            None => blocks.push(block),
        }
    }
    if let Some(structured) = reply.members.get("structuredContent")
        && !texts.iter().any(|text| repeats(text, structured))
    {
        texts.push(structured.as_str().to_owned());
    }
    let text = texts.join("\n");
    if results.limit.allows(&text) {
        return reply;
    }
    prune(&results.directory);
    blocks.insert(0, wire::text_block(&results.cut(&new_id(), &text)));
    let mut members = reply.members;
    members.take("structuredContent");
    members.with("content", Json::array(&blocks)).into()
}

fn error_result(text: &str) -> Reply {
    wire::text_result(text).with("isError", Json::of(&true)).into()
}

impl<'a> HostResults<'a> {
    pub fn new(session: &'a Session, max_result: usize, max_message: usize) -> Self {
        Self { session, max_result, max_message }
    }

    /// Deletes expired results in the background.
    pub fn remove_old(core: &Core) {
        let directory = directory(core);
        tokio::spawn(blocking(move || {
            prune(&directory);
            Ok(())
        }));
    }

    /// Quoting JSON as a string at most doubles it.
    fn part_bytes(&self) -> usize {
        (self.max_result / 3).max(1)
    }

    fn limit(&self) -> PartLimit {
        PartLimit::new(self.session, self.part_bytes())
    }

    fn long_results(&self) -> LongResults {
        LongResults { directory: directory(self.session.core()), limit: self.limit() }
    }

    /// The descriptor of the tool that reads cut results, while the profile has a limit.
    pub fn read_tool(&self) -> Option<Json> {
        self.limit().tokens.map(|_| {
            Json::of(&json!({
                "name": READ_TOOL,
                "description": READ_TOOL_DESCRIPTION,
                "inputSchema": long_results::read_tool_schema(),
                "annotations": {"readOnlyHint": true},
            }))
        })
    }

    pub fn is_read_tool(&self, name: &str) -> bool {
        name == READ_TOOL && self.limit().tokens.is_some()
    }

    /// Answers a call of the read tool.
    pub async fn read(&self, arguments: Option<&Json>) -> Reply {
        let arguments = arguments.cloned().unwrap_or(Json::EMPTY_OBJECT);
        let results = self.long_results();
        let invalid = |error| Kind::InvalidArgument.error(format!("invalid arguments: {error}"));
        match blocking(move || results.read(arguments.parse().map_err(invalid)?)).await {
            Ok(text) => wire::text_result(&text).into(),
            Err(error) => error_result(&error.message),
        }
    }

    /// Applies the profile's limit to a tool's result, and then [`HostResults::fit_message`].
    pub async fn fit(&self, method: &str, mut reply: Reply) -> Result<Reply> {
        let limit = self.limit();
        if method == "tools/call"
            && limit.tokens.is_some()
            && !limit.surely_allows(reply.json.as_bytes().len())
        {
            let results = self.long_results();
            reply = Box::pin(blocking(move || Ok(cut(&results, reply)))).await?;
        }
        self.fit_message(method, reply).await
    }

    /// The reply itself if it fits in a message, and otherwise one that says where it is saved.
    pub async fn fit_message(&self, method: &str, reply: Reply) -> Result<Reply> {
        if reply.json.as_bytes().len() <= self.max_result {
            return Ok(reply);
        }
        let text = Box::pin(self.save(reply.json)).await?;
        match method {
            // As an error, so that a host does not look for the structured content it was promised.
            "tools/call" => Ok(error_result(&text)),
            _ => Err(Kind::LimitExceeded.error(text)),
        }
    }

    /// Saves a result, and returns the words that tell where it is.
    async fn save(&self, result: Json) -> Result<String> {
        let (id, bytes) = (new_id(), result.as_bytes().len());
        let directory = directory(self.session.core());
        let path = directory.join(format!("{id}.json"));
        let saved = blocking(move || {
            prune(&directory);
            private::write_cache(&path, result.as_bytes()).map(|()| path)
        });
        let ran = format!(
            "The request ran, but its result of {bytes} bytes is over this host's limit of {} bytes",
            self.max_message
        );
        let saved = saved.await;
        let path =
            saved.map_err(|error| error.context(format_args!("{ran}, and cannot be saved")))?;
        let (path, parts) = (path.display(), bytes.div_ceil(self.part_bytes()));
        Ok(format!(
            "{ran}. Its JSON is in the file {path}, and in the resources {SCHEME}{id}/1 to \
             {SCHEME}{id}/{parts}, to be joined in order."
        ))
    }

    /// Reads `clarvis://result/ID/PART`.
    pub async fn read_resource(&self, uri: &str) -> Result<Reply> {
        let gone = || {
            Kind::NotFound.error(format!("`{uri}` is not a part of a result that is still kept"))
        };
        let named = uri.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
        let named = named.filter(|(id, _)| id.chars().all(|c| c.is_ascii_hexdigit()));
        let (id, part) = named.ok_or_else(gone)?;
        let size = self.part_bytes();
        let start = part.parse::<usize>().ok().and_then(|n| n.checked_sub(1)?.checked_mul(size));
        let start = start.ok_or_else(gone)? as u64;
        let path = directory(self.session.core()).join(format!("{id}.json"));
        let part = blocking(move || Ok(excerpt::read(&path, start, size)?)).await.ok();
        let text = part.filter(|part| start < part.file_length).ok_or_else(gone)?.text;
        let contents = json!([{"uri": uri, "mimeType": "text/plain", "text": text}]);
        Ok(Members::default().with("contents", Json::of(&contents)).into())
    }
}
