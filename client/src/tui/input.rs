//! Keys, pastes, clicks and resizes.
//!
//! A read of the terminal cannot be cancelled. So a thread reads only when it is asked to, and a
//! program that a key starts, such as an editor, has the terminal to itself until the next request.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event};
use tokio::sync::mpsc;

const MOST_EVENTS_PER_FRAME: usize = 1024;
/// With a timeout of zero, crossterm does not look at the input that it has already buffered.
const TYPE_AHEAD_TIMEOUT: Duration = Duration::from_micros(100);

pub struct Input {
    requests: std::sync::mpsc::Sender<()>,
    batches: mpsc::Receiver<io::Result<Vec<Event>>>,
    reading: bool,
}

impl Input {
    pub fn start() -> Self {
        let (requests, requested) = std::sync::mpsc::channel();
        let (sender, batches) = mpsc::channel(1);
        std::thread::spawn(move || {
            while requested.recv().is_ok() && sender.blocking_send(read_batch()).is_ok() {}
        });
        Self { requests, batches, reading: false }
    }

    /// The next event, and those that were typed ahead of the screen. Cancel-safe.
    pub async fn next(&mut self) -> io::Result<Vec<Event>> {
        if !std::mem::replace(&mut self.reading, true) {
            // If the thread has ended, the receiver says so.
            let _ = self.requests.send(());
        }
        let batch = self.batches.recv().await;
        self.reading = false;
        batch.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    }
}

fn read_batch() -> io::Result<Vec<Event>> {
    let mut events = vec![event::read()?];
    while events.len() < MOST_EVENTS_PER_FRAME && event::poll(TYPE_AHEAD_TIMEOUT)? {
        events.push(event::read()?);
    }
    Ok(events)
}
