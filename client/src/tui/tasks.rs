//! Requests in flight. They run on the loop's thread, and reach the TUI's state only by messages.

use std::cell::RefCell;
use std::rc::Rc;

use clarvis_proto::v1::{Activity, SessionRef};
use futures::channel::mpsc;
use futures::stream::{self, AbortHandle, LocalBoxStream};
use futures::{FutureExt, SinkExt, StreamExt};
use tonic::{Response, Status, Streaming};

use super::message::{Message, Session};
use crate::clients::{self, Event};
use crate::connect::Link;
use crate::context;
use crate::failure::Result;

/// The tasks that the loop has not picked up yet, each as the stream of its messages.
#[derive(Default)]
pub struct Tasks(RefCell<Vec<LocalBoxStream<'static, Message>>>);

impl Tasks {
    pub fn spawn(&self, job: impl AsyncFnOnce(Outbox) + 'static) -> Task {
        let (sender, messages) = mpsc::channel(0);
        let outbox = Outbox { sender, alive: Rc::default() };
        let job = async move { job(outbox).await }.into_stream().filter_map(async |()| None);
        let (messages, handle) = stream::abortable(stream::select(messages, job));
        // Its end needs a frame too, since its questions leave the screen with it.
        self.0.borrow_mut().push(messages.chain(stream::iter([Message::Redraw])).boxed_local());
        Task(Some(handle))
    }

    pub fn take_new(&self) -> Vec<LocalBoxStream<'static, Message>> {
        self.0.take()
    }
}

/// Dropping it cancels the request, and none of its messages arrives after that.
#[must_use]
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

/// Sends a task's messages. Sending waits for the loop, so a fast stream queues nothing here.
#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::Sender<Message>,
    /// Dropped when the task ends, which withdraws the questions that it brought.
    alive: Rc<()>,
}

impl Outbox {
    pub async fn send(&mut self, message: impl Into<Message>) {
        // The receiver lives as long as the task.
        let _ = self.sender.send(message.into()).await;
    }

    pub async fn activity(&mut self, activity: Activity) {
        self.send(Message::Activity(activity, Rc::downgrade(&self.alive))).await;
    }
}

/// What a task needs to make requests in the open session.
#[derive(Clone)]
pub struct Client {
    pub link: Link,
    pub outbox: Outbox,
    session_id: String,
}

impl Client {
    pub fn new(Session { link, id }: Session, outbox: Outbox) -> Self {
        Self { link, outbox, session_id: id }
    }

    pub fn session(&self) -> Option<SessionRef> {
        context::by_id(&self.session_id)
    }

    /// The result of a stream, whose activity goes to the screen.
    pub async fn result<E: Event>(
        &self,
        request: impl Future<Output = Result<Response<Streaming<E>>, Status>>,
    ) -> Result<E::Result> {
        let mut outbox = self.outbox.clone();
        clients::result(request.await?, async |activity| outbox.activity(activity).await).await
    }
}
