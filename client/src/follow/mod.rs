//! Shows what happens while a request is under way: progress, warnings, questions and logins.

mod question;
mod spinner;

use std::collections::VecDeque;
use std::future::pending;
use std::pin::pin;

use clarvis_proto::v1::activity::Kind;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{Activity, LoginPrompt, Question};
use futures::future::LocalBoxFuture;
use tonic::{Response, Status, Streaming};

use self::spinner::Spinner;
use crate::clients::Event;
use crate::connect::Link;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, paint};
use crate::{browser, escape};

/// Drives `request` to its result. `label` is shown beside a spinner if that takes a while.
pub async fn follow<E: Event>(
    link: &Link,
    label: &str,
    request: impl Future<Output = Result<Response<Streaming<E>>, Status>>,
) -> Result<E::Result> {
    let mut display = ActivityDisplay::new(link, label);
    let mut events = display.during(request).await?.into_inner();
    loop {
        let event = display.during(events.message()).await?.ok_or_else(Failure::cut_off)?;
        let (activity, result) = event.split();
        if let Some(activity) = activity {
            display.show(activity);
        }
        if let Some(result) = result {
            return Ok(result);
        }
    }
}

/// The parts of [`follow`], for a stream with events of its own. Dropping it clears the spinner.
pub struct ActivityDisplay {
    link: Link,
    spinner: Spinner,
    /// Each question's id and dialogue. Only the first is on the screen.
    questions: VecDeque<(String, LocalBoxFuture<'static, ()>)>,
}

impl ActivityDisplay {
    pub fn new(link: &Link, label: &str) -> Self {
        Self { link: link.clone(), spinner: Spinner::new(label), questions: VecDeque::new() }
    }

    /// Awaits `work`, and meanwhile turns the spinner or puts questions to the person.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let show = async {
                match self.questions.front_mut() {
                    Some((_, dialogue)) => dialogue.await,
                    None if self.spinner.is_wanted() => return self.spinner.turn().await,
                    None => pending().await,
                }
                self.questions.pop_front();
                self.spinner.clear();
            };
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                () = show => {}
            }
        }
    }

    /// Takes the spinner off the screen, so that something else can be printed. It returns when
    /// things are slow again, unless `label` is empty.
    pub fn relabel(&mut self, label: &str) {
        self.spinner = Spinner::new(label);
    }

    pub fn show(&mut self, activity: Activity) {
        match activity.kind {
            Some(Kind::Starting(server)) => self.spinner.starting(&server),
            Some(Kind::Progress(progress)) => self.spinner.progress(progress),
            Some(other) => {
                self.spinner.clear();
                self.interrupt(other);
            }
            None => {}
        }
    }

    fn interrupt(&mut self, kind: Kind) {
        match kind {
            Kind::Warning(problem) => output::warning(&problem),
            Kind::Question(question) => self.enqueue(question),
            Kind::QuestionWithdrawn(id) => {
                if self.questions.front().is_some_and(|(shown, _)| *shown == id) {
                    output::note("\nThe question was withdrawn.");
                }
                self.questions.retain(|(asked, _)| *asked != id);
            }
            Kind::Login(prompt) => send_to_login(&prompt),
            Kind::LoginFinished(finished) => match finished.problem {
                Some(problem) => output::warning(&problem),
                None => output::note(format!("Logged in to {}.", paint(BOLD, &finished.server))),
            },
            Kind::Starting(_) | Kind::Progress(_) => {}
        }
    }

    fn enqueue(&mut self, question: Question) {
        let (id, link) = (question.id.clone(), self.link.clone());
        let dialogue = async move {
            let request = question::put(question).await;
            // This fails only when the question or the daemon has gone, which the stream reports.
            let _ = SessionsClient::new(link).answer(request).await;
        };
        self.questions.push_back((id, Box::pin(dialogue)));
    }
}

/// Shows the address of a login, and opens it unless another frontend has.
pub fn send_to_login(prompt: &LoginPrompt) {
    let (server, url) = (paint(BOLD, &prompt.server), escape::line(&prompt.url));
    output::note(format!("{server} needs a login. Continue in your browser:\n  {url}"));
    if !prompt.already_open
        && let Err(failure) = browser::open(&prompt.url)
    {
        output::warning(failure.problem());
    }
}
