//! Reads answers from the terminal, a line at a time.

use std::io::{self, IsTerminal, Write};

use tokio::sync::{Mutex, oneshot};

type Line = Option<String>;

/// A read of stdin cannot be cancelled, so one that was given up is taken over by the next question.
static UNFINISHED: Mutex<Option<oneshot::Receiver<Line>>> = Mutex::const_new(None);

/// True when a person can see a question and answer it.
pub fn possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows `prompt` on stderr and reads a line, without its line break. `None` at the end of input.
/// Cancel-safe, and leaves the terminal's mode alone.
pub async fn line(prompt: &str) -> Line {
    let mut unfinished = UNFINISHED.lock().await;
    // What was typed for a withdrawn question does not answer this one.
    unfinished.take_if(|read| read.try_recv().is_ok());
    let _ = write!(anstream::stderr(), "{prompt}");
    let line = unfinished.get_or_insert_with(read_line).await;
    *unfinished = None;
    line.ok().flatten()
}

fn read_line() -> oneshot::Receiver<Line> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || sender.send(io::stdin().lines().next().and_then(Result::ok)));
    receiver
}

/// Asks a question whose default answer is no.
pub async fn confirm(question: &str) -> bool {
    let answer = line(&format!("{question} [y/N] ")).await.unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
