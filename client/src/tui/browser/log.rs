//! A server's log, as it grows.

use clarvis_proto::v1::ServerLogRequest;
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::clients;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::document::Document;
use crate::tui::widgets::{self, text, theme};

/// As much as the daemon keeps.
const MOST_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Tail {
    text: String,
    changed: bool,
}

pub struct Log {
    server: String,
    tail: Tail,
    /// `None` when the log starts again from its beginning, and then its lines.
    stream: Fetch<Option<String>>,
    document: Document,
}

impl Log {
    pub fn new(server: String) -> Self {
        let document = Document::new(vec![Line::styled("The log is empty so far.", theme::DIM)]);
        Self { server, tail: Tail::default(), stream: Fetch::default(), document }
    }
}

impl Tail {
    fn push(&mut self, lines: &str) {
        self.text.push_str(lines);
        if self.text.len() > MOST_BYTES {
            self.text.drain(..self.text.ceil_char_boundary(self.text.len() - MOST_BYTES));
        }
        self.changed |= !lines.is_empty();
    }
}

impl Screen for Log {
    fn update(&mut self, daemon: &DaemonState) {
        let server = self.server.clone();
        let chunks = self.stream.poll_stream(daemon, (), async move |client, mut sink| {
            let request = ServerLogRequest { session: client.session(), server, follow: true };
            let mut chunks = clients::mcp(&client.link).server_log(request).await?.into_inner();
            sink.send(None).await;
            while let Some(chunk) = chunks.message().await? {
                sink.send(Some(chunk.text)).await;
            }
            Ok(())
        });
        let tail = &mut self.tail;
        for chunk in chunks {
            match chunk {
                Ok(Some(text)) => tail.push(&text),
                Ok(None) => *tail = Tail::default(),
                Err(failure) => tail.push(&format!("{failure}\n")),
            }
        }
        // The text holds still while the person reads further up.
        if tail.changed && self.document.is_at_end() {
            tail.changed = false;
            self.document.set(text::lines("", &tail.text, theme::PLAIN));
            self.document.scroll_to_end();
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let title = format!("MCP › {} › log", self.server);
        let inner = widgets::boxed(
            frame,
            area,
            &title,
            &[("↑↓", "scroll"), ("End", "follow"), ("Esc", "back")],
        );
        self.document.draw(frame, inner);
    }

    fn key(&mut self, key: KeyEvent, _: &DaemonState) -> Step {
        if matches!(key.code, KeyCode::Esc | KeyCode::Char('q')) {
            return Step::Close;
        }
        self.document.key(key);
        Step::Stay
    }
}
