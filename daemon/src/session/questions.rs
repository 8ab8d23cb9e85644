//! The questions that frontends have been shown and have not answered yet.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::error::{Kind, Result};
use crate::frontend::Approval;
use crate::json::Json;
use crate::secret::random_id;

pub enum Answer {
    Elicitation(Json),
    Approval(Approval),
}

#[derive(Default)]
pub struct Questions(Mutex<HashMap<String, oneshot::Sender<Answer>>>);

/// A question that waits for its answer. Dropping it withdraws the question.
pub struct Open<'a> {
    pub id: String,
    answer: oneshot::Receiver<Answer>,
    questions: &'a Questions,
}

impl Questions {
    pub fn open(&self) -> Open<'_> {
        let (id, (sender, answer)) = (random_id(), oneshot::channel());
        self.0.lock().insert(id.clone(), sender);
        Open { id, answer, questions: self }
    }

    pub fn answer(&self, id: &str, answer: Answer) -> Result<()> {
        let delivered = self.0.lock().remove(id).and_then(|asker| asker.send(answer).ok());
        delivered.ok_or_else(|| Kind::NotFound.error("the question has been withdrawn or answered"))
    }
}

impl Open<'_> {
    pub async fn answer(&mut self) -> Option<Answer> {
        (&mut self.answer).await.ok()
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.questions.0.lock().remove(&self.id);
    }
}
