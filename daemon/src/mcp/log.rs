//! The bounded log of what a server printed, and of its starts and exits.

use std::collections::VecDeque;

use tokio::sync::watch;

use super::trace::Trace;

/// How much is kept per server.
const CAPACITY: usize = 256 << 10;

#[derive(Default)]
struct Kept {
    lines: VecDeque<Box<str>>,
    bytes: usize,
    /// How many lines have been dropped from the front.
    dropped: u64,
}

/// Takes text that is already redacted. A writer never waits for a reader.
#[derive(Default)]
pub struct Log {
    kept: watch::Sender<Kept>,
    /// The server's messages, for whoever is watching them now.
    pub trace: Trace,
}

impl Log {
    pub fn push(&self, line: &str) {
        self.kept.send_modify(|kept| {
            kept.bytes += line.len() + 1;
            kept.lines.push_back(line.into());
            while kept.bytes > CAPACITY
                && let Some(oldest) = kept.lines.pop_front()
            {
                kept.bytes -= oldest.len() + 1;
                kept.dropped += 1;
            }
        });
    }

    /// Adds a line of the daemon's own, with the time.
    pub fn note(&self, note: &str) {
        self.push(&format!("[clarvis {:.0}] {note}", jiff::Timestamp::now()));
    }

    pub fn reader(&self) -> Reader {
        Reader { kept: self.kept.subscribe(), next: 0 }
    }

    pub fn has_readers(&self) -> bool {
        self.kept.receiver_count() > 0 || self.trace.is_active()
    }
}

pub struct Reader {
    kept: watch::Receiver<Kept>,
    next: u64,
}

impl Reader {
    /// The lines that this reader has not seen and that are still kept.
    pub fn unread(&mut self) -> String {
        let kept = self.kept.borrow_and_update();
        let seen = self.next.saturating_sub(kept.dropped) as usize;
        self.next = kept.dropped + kept.lines.len() as u64;
        kept.lines.iter().skip(seen).flat_map(|line| [line, "\n"]).collect()
    }

    /// Waits for new lines. `None` when the log is gone.
    pub async fn more(&mut self) -> Option<String> {
        self.kept.changed().await.ok()?;
        Some(self.unread())
    }
}

/// The longest line that is redacted whole.
pub const MAX_LINE: usize = 64 << 10;

/// Makes a line fit for a log. A line of [`MAX_LINE`] bytes or more loses its second half, where a
/// secret may have been cut in two and so would not be recognised.
pub fn printable(line: &[u8], redactor: &crate::secret::Redactor) -> String {
    let text = String::from_utf8_lossy(&line[..line.len().min(MAX_LINE)]);
    let mut text = redactor.redact(&text).into_owned();
    if line.len() >= MAX_LINE {
        text.truncate(text.floor_char_boundary(text.len().saturating_sub(MAX_LINE / 2)));
        text.push_str(" [cut]");
    }
    text
}
