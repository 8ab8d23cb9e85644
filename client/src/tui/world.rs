//! What every screen may read: the session, and the servers as the daemon last reported them.

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::rc::Rc;

use clarvis_proto::v1::{RunOptions, Server, ServerList};

use super::tasks::{Call, Session, Task, Tasks};
use crate::failure::Result;

#[derive(Default)]
pub struct World {
    pub tasks: Tasks,
    /// Unset until the daemon answers, and while it is away.
    pub session: Option<Session>,
    pub servers: ServerList,
    /// Counts the reports of `servers`. The daemon also sends one when settings or trust change.
    pub revision: u64,
    /// Counts the reconnections that the person asked for.
    pub reconnections: u64,
    pub options: Option<RunOptions>,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl World {
    pub fn server(&self, name: &str) -> Option<&Server> {
        self.servers.servers.iter().find(|server| server.name == name)
    }

    /// Changes when the catalog of the named server does, or of any server for an empty name.
    pub fn catalog_stamp(&self, name: &str) -> u64 {
        let servers =
            self.servers.servers.iter().filter(|server| name.is_empty() || server.name == name);
        let revisions: Vec<_> =
            servers.map(|server| (&server.name, server.catalog_revision)).collect();
        hash((revisions, self.servers.trust, self.reconnections))
    }

    /// Starts `job`, unless the daemon is away.
    pub fn request(&self, job: impl AsyncFnOnce(Call) + 'static) -> Option<Task> {
        let session = self.session.clone()?;
        Some(self.tasks.spawn(async move |post| job(Call::new(session, post)).await))
    }
}

/// A value that is asked for again when what it depends on changes. Dropping it cancels that.
pub struct Fetch<T> {
    answer: Rc<Cell<Option<Result<T>>>>,
    asked: Option<(u64, Task)>,
    waiting: bool,
}

impl<T> Default for Fetch<T> {
    fn default() -> Self {
        Self { answer: Rc::default(), asked: None, waiting: true }
    }
}

impl<T: 'static> Fetch<T> {
    /// Returns each answer once. Starts `request` if `stamp` or the session is new.
    pub fn poll(
        &mut self,
        world: &World,
        stamp: impl Hash,
        request: impl AsyncFnOnce(Call) -> Result<T> + 'static,
    ) -> Option<Result<T>> {
        let answer = self.answer.take();
        self.waiting &= answer.is_none();
        let Some(session) = &world.session else { return answer };
        let stamp = hash((&session.id, stamp));
        if self.asked.as_ref().is_none_or(|(asked, _)| *asked != stamp) {
            let slot = Rc::clone(&self.answer);
            let task = world.request(async move |call| slot.set(Some(request(call).await)));
            (self.asked, self.waiting) = (task.map(|task| (stamp, task)), true);
        }
        answer
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting
    }
}
