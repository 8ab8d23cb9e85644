//! Notices when a server's tools or instructions change, and withholds them where that is wanted.
//!
//! Each entry has one record on disk. Memory holds only the verdict on each tool list that is in
//! use, so a list is compared with the record once, on a blocking thread.

mod definition;
mod record;

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;

use self::definition::{Definition, INSTRUCTIONS};
use self::record::{Difference, Record};
use super::logs::Logs;
use super::spec::{Key, ServerSpec};
use crate::digest::Hasher;
use crate::error::{Error, Kind, Result, shell_word};
use crate::events::{EventBus, ServerChange};
use crate::mcp::catalog::{Catalog, Hello, List, ListKind};
use crate::secret::Redactor;
use crate::store::private;
use crate::work::blocking;

const MAX_ENTRIES_IN_MEMORY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// How many tools a one-line summary names.
const MAX_NAMED: usize = 5;

/// One changed tool. An empty name stands for the server's instructions.
pub struct ToolChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Every change that has not been accepted, in full.
pub struct ChangeReport {
    pub changes: Vec<ToolChange>,
    pub digest: String,
}

/// The changes that have not been accepted, in brief.
#[derive(Clone, Default)]
pub struct PendingChanges {
    /// One line. Empty when nothing has changed.
    pub summary: String,
    /// The tools that are withheld because of them.
    pub withheld: Vec<String>,
}

/// What is withheld from one tool list and the instructions that came with it.
struct Verdict {
    tools: Weak<List>,
    hello: Weak<Hello>,
    /// The digest of each definition that has not been accepted, by name.
    unaccepted: HashMap<String, String>,
    /// The list and the greeting without those, once somebody has needed them.
    visible: Option<(Arc<List>, Arc<Hello>)>,
}

#[derive(Default)]
struct EntryState {
    verdicts: Vec<Verdict>,
    /// `None` until the record has been read.
    pending: Option<BTreeSet<Difference>>,
    /// A change that no frontend has shown yet.
    notice: Option<Error>,
}

pub struct ToolChanges {
    directory: PathBuf,
    events: EventBus,
    logs: Arc<Logs>,
    entries: Mutex<LruCache<Key, EntryState>>,
    /// Held while a record is read and written. It keeps those that the disk would not take.
    unsaved: Mutex<HashMap<Key, Record>>,
}

fn summary<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    let describe = |Difference { name, before, after }: &Difference| match (before, after) {
        _ if name == INSTRUCTIONS => "the instructions changed".to_owned(),
        (None, _) => format!("`{name}` is new"),
        (_, None) => format!("`{name}` was removed"),
        _ => format!("`{name}` changed"),
    };
    let mut parts: Vec<_> = differences.into_iter().map(describe).collect();
    parts.dedup();
    let more = parts.len().saturating_sub(MAX_NAMED);
    parts.truncate(MAX_NAMED);
    parts.extend((more > 0).then(|| format!("and {more} more")));
    parts.join(", ")
}

pub fn review_hint(server: &str) -> String {
    let name = shell_word(server);
    format!(
        "`clarvis mcp diff {name}` shows the change, and `clarvis mcp accept {name}` accepts it"
    )
}

impl PendingChanges {
    /// What to tell the user.
    pub fn warning(&self, server: &str) -> Error {
        let consequence = match self.withheld.len() {
            0 => "",
            _ => "; what is new or changed is withheld",
        };
        Kind::Failed
            .error(format!(
                "the tools of server `{server}` have changed: {}{consequence}",
                self.summary
            ))
            .hint(review_hint(server))
            .about(server)
    }

    fn of<'a>(
        spec: &ServerSpec,
        differences: impl Iterator<Item = &'a Difference> + Clone,
    ) -> Self {
        let offered =
            differences.clone().filter(|it| it.after.is_some() && it.name != INSTRUCTIONS);
        let withheld = offered.filter(|_| spec.needs_review()).map(|it| it.name.clone());
        let mut withheld: Vec<_> = withheld.collect();
        withheld.dedup();
        Self { summary: spec.launch.redactor.redact(&summary(differences)).into_owned(), withheld }
    }
}

/// Which variant of a server's tools this session sees. It covers nothing secret.
fn variant_id(spec: &ServerSpec, login: Option<&str>) -> String {
    let mut id = Hasher::default();
    id.path(&spec.launch.workspace.clone().unwrap_or_default()).add(&spec.declared.target);
    id.add(spec.offer.capabilities().as_bytes()).add(login.unwrap_or_default());
    hex::encode(&id.finish()[..16])
}

impl Verdict {
    fn is_for(&self, tools: &Arc<List>, hello: &Arc<Hello>) -> bool {
        self.tools.as_ptr() == Arc::as_ptr(tools) && self.hello.as_ptr() == Arc::as_ptr(hello)
    }

    fn apply(&mut self, catalog: &Arc<Catalog>, tools: &List) -> Arc<Catalog> {
        if self.unaccepted.is_empty() {
            return catalog.clone();
        }
        let (list, hello) = self.visible.get_or_insert_with(|| {
            let kept = tools.entries().iter().filter(|it| !self.unaccepted.contains_key(&it.name));
            let mut hello = Hello::clone(&catalog.hello);
            hello.instructions.take_if(|_| self.unaccepted.contains_key(INSTRUCTIONS));
            (Arc::new(List::new(kept.cloned().collect())), Arc::new(hello))
        });
        let mut visible = Catalog { hello: hello.clone(), ..Catalog::clone(catalog) };
        if let Some(fetched) = &mut visible.lists[ListKind::Tools as usize] {
            fetched.list = list.clone();
        }
        Arc::new(visible)
    }
}

impl ToolChanges {
    pub fn new(directory: PathBuf, events: EventBus, logs: Arc<Logs>) -> Self {
        let entries = Mutex::new(LruCache::sparse(MAX_ENTRIES_IN_MEMORY));
        Self { directory, events, logs, entries, unsaved: Mutex::default() }
    }

    fn with_state<T>(&self, entry: Key, act: impl FnOnce(&mut EntryState) -> T) -> T {
        act(self.entries.lock().get_or_insert_mut(entry, EntryState::default))
    }

    /// Reads an entry's record, lets `change` work on it, and saves it if it differs. Blocks.
    ///
    /// A record that cannot be saved stays in memory, so that a full disk stops no call. The
    /// second result is that failure.
    fn update<T>(
        &self,
        entry: Key,
        change: impl FnOnce(&mut Record) -> T,
    ) -> Result<(T, Result<()>)> {
        let mut unsaved = self.unsaved.lock();
        let path = self.directory.join(format!("{}.json", hex::encode(&entry[..16])));
        let (saved, is_newer) = match fs_err::read(&path) {
            Ok(bytes) => match serde_json::from_slice::<Record>(&bytes) {
                Ok(record) if record.version == record::VERSION => (record, false),
                _ => (Record::damaged(), record::is_newer(&bytes)),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => (Record::new(), false),
            Err(error) => return Err(error.into()),
        };
        let mut record = unsaved.remove(&entry).unwrap_or_else(|| saved.clone());
        let outcome = change(&mut record);
        let accepted = record.accepted_digests();
        self.with_state(entry, |state| {
            state.pending = Some(record.differences());
            state.verdicts.retain(|verdict| verdict.tools.strong_count() > 0);
            for verdict in state.verdicts.iter_mut().filter(|it| !it.unaccepted.is_empty()) {
                verdict.unaccepted.retain(|_, digest| !accepted.contains(digest));
                verdict.visible = None;
            }
        });
        let mut written = Ok(());
        if is_newer {
            written = Err(Kind::Failed
                .error(format!("a newer Clarvis wrote {}", path.display()))
                .hint("upgrade Clarvis"));
        } else if record != saved {
            written = private::write(&path, &serde_json::to_vec(&record).expect("plain data"));
        }
        if let Err(error) = &written {
            tracing::warn!("cannot record a server's tools: {}", error.message);
            unsaved.insert(entry, record);
        }
        Ok((outcome, written))
    }

    /// Compares a catalog with the record, keeps the verdict, and announces what is new. Blocks.
    fn compare(
        &self,
        spec: &ServerSpec,
        login: Option<&str>,
        catalog: &Catalog,
        tools: &Arc<List>,
    ) -> Result<()> {
        let (entry, definitions) = (spec.entry_key, Definition::all_of(catalog));
        let (id, redactor) = (variant_id(spec, login), &spec.launch.redactor);
        let observe = |record: &mut Record| {
            let news = record.observe(&id, &definitions, spec.needs_review(), redactor);
            let changes = PendingChanges::of(spec, news.iter());
            let accepted = record.accepted_digests();
            let unaccepted = definitions.iter().filter(|it| !accepted.contains(&it.digest));
            let verdict = Verdict {
                tools: Arc::downgrade(tools),
                hello: Arc::downgrade(&catalog.hello),
                unaccepted: unaccepted.map(|it| (it.name.clone(), it.digest.clone())).collect(),
                visible: None,
            };
            let notice = (!news.is_empty()).then(|| changes.warning(&spec.declared.name));
            if let Some(notice) = &notice {
                self.logs.of(&spec.launch).note(&notice.message);
                self.events.publish(spec.event(
                    ServerChange::ToolsChanged,
                    &changes.summary,
                    false,
                ));
            }
            self.with_state(entry, |state| {
                state.verdicts.retain(|old| !old.is_for(tools, &catalog.hello));
                state.verdicts.push(verdict);
                state.notice = notice.or(state.notice.take());
            });
        };
        self.update(entry, observe).map(drop)
    }

    /// Records the catalog's tools, and gives the catalog without what is withheld.
    pub async fn review(
        self: &Arc<Self>,
        spec: &Arc<ServerSpec>,
        catalog: &Arc<Catalog>,
        login: impl Future<Output = Option<String>>,
    ) -> Result<Arc<Catalog>> {
        let Some(tools) = catalog.list(ListKind::Tools) else {
            // The instructions are reviewed together with the tools, and wait for them.
            let mut catalog = catalog.clone();
            if spec.needs_review() {
                Arc::make_mut(&mut Arc::make_mut(&mut catalog).hello).instructions = None;
            }
            return Ok(catalog);
        };
        let entry = spec.entry_key;
        let visible = || {
            self.with_state(entry, |state| {
                let verdict =
                    state.verdicts.iter_mut().find(|it| it.is_for(tools, &catalog.hello))?;
                Some(if spec.needs_review() {
                    verdict.apply(catalog, tools)
                } else {
                    catalog.clone()
                })
            })
        };
        if let Some(visible) = visible() {
            return Ok(visible);
        }
        let login = login.await;
        let owned = (self.clone(), spec.clone(), catalog.clone(), tools.clone());
        let compared = blocking(move || {
            let (this, spec, catalog, tools) = owned;
            this.compare(&spec, login.as_deref(), &catalog, &tools)
        });
        match (compared.await, visible()) {
            (_, Some(visible)) => Ok(visible),
            _ if !spec.needs_review() => Ok(catalog.clone()),
            (compared, None) => {
                let cause = compared.err().unwrap_or(Kind::Failed.error("the daemon is too busy"));
                Err(cause.context("cannot check its tools for changes"))
            }
        }
    }

    /// The warning about a change, for the first frontend that asks.
    pub fn take_notice(&self, spec: &ServerSpec) -> Option<Error> {
        self.with_state(spec.entry_key, |state| state.notice.take())
    }

    pub async fn pending(self: &Arc<Self>, spec: &ServerSpec) -> PendingChanges {
        let (this, entry) = (self.clone(), spec.entry_key);
        if self.with_state(entry, |state| state.pending.is_none()) {
            // A failure shows when the tools are listed.
            let _ = blocking(move || this.update(entry, |_| ())).await;
        }
        self.with_state(entry, |state| PendingChanges::of(spec, state.pending.iter().flatten()))
    }

    pub async fn report(self: &Arc<Self>, spec: &ServerSpec) -> Result<ChangeReport> {
        let (this, entry) = (self.clone(), spec.entry_key);
        blocking(move || Ok(this.update(entry, |record| report_of(record))?.0)).await
    }

    /// Accepts the pending changes, provided that they have this `digest` if one is given.
    pub async fn accept(
        self: &Arc<Self>,
        spec: &ServerSpec,
        digest: Option<String>,
    ) -> Result<ChangeReport> {
        let (this, entry, server) = (self.clone(), spec.entry_key, spec.declared.name.clone());
        let accept = move |record: &mut Record| {
            let report = report_of(record);
            if digest.is_some_and(|digest| digest != report.digest) {
                return Err(Kind::Denied
                    .error(format!("nothing was accepted: that is not the digest of the changes to server `{server}` as they are now"))
                    .hint(review_hint(&server)));
            }
            record.accept(None);
            Ok(report)
        };
        let (report, saved) = blocking(move || this.update(entry, accept)).await?;
        let report = report?;
        self.with_state(entry, |state| state.notice = None);
        saved.map_err(|error| {
            error.context("the changes are accepted only until the daemon stops")
        })?;
        Ok(report)
    }

    /// Accepts the tools of one catalog, which no session may have seen yet.
    pub async fn accept_catalog(
        self: &Arc<Self>,
        spec: &ServerSpec,
        catalog: &Catalog,
    ) -> Result<()> {
        let (this, entry, catalog) = (self.clone(), spec.entry_key, catalog.clone());
        let (id, redactor) = (variant_id(spec, None), spec.launch.redactor.clone());
        blocking(move || {
            let definitions = Definition::all_of(&catalog);
            let accept = |record: &mut Record| {
                record.observe(&id, &definitions, true, &redactor);
                record.accept(Some(&id));
            };
            this.update(entry, accept)?.1
        })
        .await
    }
}

fn report_of(record: &Record) -> ChangeReport {
    let differences = record.differences();
    let text = |digest: &Option<String>| digest.as_ref().map(|digest| record.text(digest));
    let changes = differences.iter().map(|Difference { name, before, after }| ToolChange {
        name: name.clone(),
        before: text(before),
        after: text(after),
    });
    ChangeReport { changes: changes.collect(), digest: Difference::digest_of(&differences) }
}

/// How the tools and instructions of two catalogs differ. Takes time in proportion to their size.
pub fn changes_between(before: &Catalog, after: &Catalog, redactor: &Redactor) -> Vec<ToolChange> {
    let mut record = Record::new();
    for catalog in [before, after] {
        record.observe("", &Definition::all_of(catalog), false, redactor);
    }
    report_of(&record).changes
}
