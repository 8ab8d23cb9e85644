//! Reads answers from the terminal, a line at a time.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use tokio::sync::{Mutex, oneshot};

/// Input that follows a line within this time belongs to the same paste.
const PASTE_GAP: Duration = Duration::from_millis(100);

/// A read of stdin cannot be cancelled, so one that was given up is taken over by the next question.
static UNFINISHED: Mutex<Option<oneshot::Receiver<Option<String>>>> = Mutex::const_new(None);

/// True when a person can see a question and answer it.
pub fn possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows `prompt` on stderr and reads a line, without its line break. `None` at the end of input.
/// Cancel-safe, and leaves the terminal's mode alone.
pub async fn line(prompt: &str) -> Option<String> {
    let mut unfinished = UNFINISHED.lock().await;
    // What was typed for a withdrawn question does not answer this one.
    unfinished.take_if(|read| read.try_recv().is_ok());
    let _ = write!(anstream::stderr(), "{prompt}");
    let line = unfinished.get_or_insert_with(read_line).await;
    *unfinished = None;
    line.ok().flatten()
}

fn read_line() -> oneshot::Receiver<Option<String>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || sender.send(io::stdin().lines().next().and_then(Result::ok)));
    receiver
}

/// Reads a line that decides something, trimmed and in lower case. What was typed before the prompt
/// appeared is dropped, and a line that is part of a longer paste is returned as empty.
pub async fn decision(prompt: &str) -> Option<String> {
    discard_input();
    let answer = line(prompt).await?;
    let mut pasted = false;
    while io::stdin().is_terminal() {
        tokio::time::sleep(PASTE_GAP).await;
        if !discard_input() {
            break;
        }
        pasted = true;
    }
    Some(if pasted { String::new() } else { answer.trim().to_lowercase() })
}

/// Asks a question whose default answer is no.
pub async fn confirm(question: &str) -> bool {
    matches!(decision(&format!("{question} [y/N] ")).await.as_deref(), Some("y" | "yes"))
}

/// Drops what has been typed at the terminal and not read yet. True if there was any.
#[cfg(unix)]
pub fn discard_input() -> bool {
    use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector};

    let stdin = io::stdin();
    let Ok(modes) = termios::tcgetattr(&stdin) else { return false };
    // A line that has no line break yet is counted only while line editing is off.
    let mut unedited = modes.clone();
    unedited.local_modes.remove(LocalModes::ICANON);
    let _ = termios::tcsetattr(&stdin, OptionalActions::Now, &unedited);
    let pending = rustix::io::ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0);
    let _ = termios::tcflush(&stdin, QueueSelector::IFlush);
    let _ = termios::tcsetattr(&stdin, OptionalActions::Now, &modes);
    pending
}

/// Drops what has been typed at the terminal and not read yet. True if there was any.
#[cfg(windows)]
pub fn discard_input() -> bool {
    let mut pending = false;
    while io::stdin().is_terminal() && crossterm::event::poll(Duration::ZERO).unwrap_or(false) {
        let Ok(event) = crossterm::event::read() else { break };
        pending |= event.is_key_press();
    }
    pending
}
