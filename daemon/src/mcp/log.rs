//! The bounded log of what a server printed, and of its starts and exits.

use std::collections::VecDeque;

use tokio::sync::watch;

use super::trace::Trace;

/// How much is kept per server.
const CAPACITY: usize = 256 << 10;

/// One buffer for all lines. A block for each would scatter thousands over the heap, whose pages
/// could then not be given back.
#[derive(Default)]
struct Kept {
    /// Whole lines of UTF-8, each with its line break.
    text: VecDeque<u8>,
    /// How many bytes have been dropped from the front.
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
            kept.text.extend(line.as_bytes());
            kept.text.push_back(b'\n');
            while kept.text.len() > CAPACITY
                && let Some(end) = kept.text.iter().position(|byte| *byte == b'\n')
            {
                kept.text.drain(..=end);
                kept.dropped += end as u64 + 1;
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
        self.next = kept.dropped + kept.text.len() as u64;
        String::from_utf8_lossy(&Vec::from_iter(kept.text.range(seen..).copied())).into_owned()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_kept_line_once_and_whole() {
        let log = Log::default();
        let mut reader = log.reader();
        log.push("first");
        assert_eq!(reader.unread(), "first\n");
        (0..CAPACITY / 4).for_each(|_| log.push("é…"));
        assert_eq!(reader.unread(), "é…\n".repeat(CAPACITY / 6));
        log.push("last");
        assert_eq!(reader.unread(), "last\n");
    }
}
