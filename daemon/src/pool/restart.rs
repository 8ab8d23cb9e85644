//! Replaces the instances of one entry, on `mcp reconnect` or when its watched files change.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::group::{Groups, LeaseGroup};
use super::instance::Instance;
use super::spec::{Key, ServerSpec};
use super::supervisor;
use super::watch::{FileWatch, WatchedFiles};
use crate::digest::Hasher;
use crate::error::Kind;

/// How long calls in flight get to finish before their process is replaced.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The groups that run the same entry as `spec` in the same workspace, in any session.
pub fn groups_of(groups: &Groups, spec: &ServerSpec) -> Vec<(Arc<LeaseGroup>, Arc<ServerSpec>)> {
    let with_specs = groups.all().into_iter().filter_map(|group| {
        let of_member = group.specs().pop();
        let spec = of_member.or_else(|| Some(group.instances().pop()?.spec.clone()))?;
        Some((group, spec))
    });
    with_specs.filter(|(_, other)| other.is_same_server(spec)).collect()
}

/// Waits until the processes are gone, since one may hold a port or a lock that the next needs.
pub async fn end(instances: &[Arc<Instance>]) {
    let all_gone = || join_all(instances.iter().map(|instance| instance.gone()));
    let reason = || Kind::Unreachable.error("it was restarted");
    for instance in instances {
        match instance.problem() {
            Some(_) => instance.kill(reason()),
            None => instance.drain(),
        }
    }
    if timeout(DRAIN_TIMEOUT, all_gone()).await.is_err() {
        instances.iter().for_each(|instance| instance.kill(reason()));
        all_gone().await;
    }
}

/// Lists the entry anew for each session that has a lease on it. Sessions with the same catalog
/// need only one start between them, and `listed` has the catalogs that need none.
fn list_again(affected: &[(Arc<LeaseGroup>, Arc<ServerSpec>)], mut listed: HashSet<Key>) {
    for (group, spec) in affected {
        group.context.failures.forget(group.crash_key(spec));
        supervisor::start_for_subscribers(group);
        if group.has_listed() && listed.insert(spec.catalog_key()) {
            supervisor::start_in_background(group, spec);
        }
    }
}

/// Ends the entry's instances in every session, and forgets its failures and cached catalogs. The
/// caller starts its own instance afterwards.
pub async fn reconnect(groups: &Groups, spec: &ServerSpec) {
    let affected = groups_of(groups, spec);
    end(&affected.iter().flat_map(|(group, _)| group.instances()).collect::<Vec<_>>()).await;
    groups.context.cache.invalidate(spec.entry_key);
    list_again(&affected, [spec.catalog_key()].into());
}

async fn after_file_change(groups: &Groups, spec: &ServerSpec, digest: Key) {
    groups.context.logs.of(&spec.launch).note("a watched file changed");
    let affected = groups_of(groups, spec);
    let mut outdated: Vec<_> = affected.iter().filter_map(|(group, _)| group.current()).collect();
    outdated.retain(|it| it.origin().is_some_and(|origin| origin.watched != Some(digest)));
    end(&outdated).await;
    list_again(&affected, HashSet::new());
}

/// Restarts the entry whenever its watched files change, for as long as the result is held.
pub fn watch_files(groups: &Arc<Groups>, spec: &Arc<ServerSpec>) -> Option<Arc<FileWatch>> {
    let files = WatchedFiles::of(spec)?;
    let mut key = Hasher::default();
    key.add(spec.entry_key).path(&spec.launch.workspace.clone().unwrap_or_default());
    for glob in &spec.declared.options.watch {
        key.add(glob);
    }
    let key = key.finish();
    let mut watches = groups.watches.lock();
    watches.retain(|_, watch| watch.strong_count() > 0);
    if let Some(watch) = watches.get(&key).and_then(Weak::upgrade) {
        return Some(watch);
    }
    let log = groups.context.logs.of(&spec.launch);
    let (groups, spec) = (groups.clone(), spec.clone());
    let watch = Arc::new(FileWatch::new(files, log, move |digest| {
        let (groups, spec) = (groups.clone(), spec.clone());
        async move { after_file_change(&groups, &spec, digest).await }
    }));
    watches.insert(key, Arc::downgrade(&watch));
    Some(watch)
}
