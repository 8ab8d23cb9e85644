//! Requests in flight. They run on the loop's thread, and change the state only by posting to it.

use std::cell::RefCell;
use std::rc::Rc;

use clarvis_proto::v1::{Activity, SessionRef};
use futures::channel::mpsc;
use futures::stream::{self, AbortHandle, LocalBoxStream};
use futures::{FutureExt, SinkExt, StreamExt};
use tonic::{Response, Status, Streaming};

use super::app::App;
use crate::clients::{self, Event};
use crate::connect::Link;
use crate::context;
use crate::failure::Result;

pub type Update = Box<dyn FnOnce(&mut App)>;

/// The tasks that the loop has not picked up yet.
#[derive(Default)]
pub struct Tasks(RefCell<Vec<LocalBoxStream<'static, Update>>>);

impl Tasks {
    pub fn spawn(&self, job: impl AsyncFnOnce(Post) + 'static) -> Task {
        let (sender, updates) = mpsc::channel(0);
        let post = Post { sender, life: Rc::default() };
        let job = async move { job(post).await }.into_stream().filter_map(async |()| None);
        let (updates, handle) = stream::abortable(stream::select(updates, job));
        // Its end is worth a frame too, since its questions end with it.
        let updates = updates.chain(stream::iter([Box::new(|_: &mut App| {}) as Update]));
        self.0.borrow_mut().push(updates.boxed_local());
        Task(Some(handle))
    }

    pub fn started(&self) -> Vec<LocalBoxStream<'static, Update>> {
        self.0.take()
    }
}

/// Dropping it cancels the request, and nothing more of it reaches the state.
#[must_use]
#[derive(Default)]
pub struct Task(Option<AbortHandle>);

impl Task {
    /// Lets it run to its end.
    pub fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(handle) = &self.0 {
            handle.abort();
        }
    }
}

/// A task's way to the state. It waits for the loop, so a fast stream queues nothing here.
#[derive(Clone)]
pub struct Post {
    sender: mpsc::Sender<Update>,
    /// A question leaves the screen when the request that brought it ends.
    life: Rc<()>,
}

impl Post {
    pub async fn send(&mut self, update: impl FnOnce(&mut App) + 'static) {
        // The receiver lives as long as the task.
        let _ = self.sender.send(Box::new(update)).await;
    }

    pub async fn activity(&mut self, activity: Activity) {
        let life = Rc::downgrade(&self.life);
        self.send(|app| app.activity(activity, life)).await;
    }
}

/// An open session.
#[derive(Clone)]
pub struct Session {
    pub link: Link,
    pub id: String,
}

/// What a task needs to make requests.
#[derive(Clone)]
pub struct Call {
    pub link: Link,
    pub post: Post,
    id: String,
}

impl Call {
    pub fn new(Session { link, id }: Session, post: Post) -> Self {
        Self { link, post, id }
    }

    pub fn session(&self) -> Option<SessionRef> {
        context::by_id(&self.id)
    }

    /// The result of a stream, whose activity goes to the screen.
    pub async fn result<E: Event>(
        &self,
        request: impl Future<Output = Result<Response<Streaming<E>>, Status>>,
    ) -> Result<E::Result> {
        let mut post = self.post.clone();
        clients::result(request.await?, async |activity| post.activity(activity).await).await
    }
}
