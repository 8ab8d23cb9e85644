//! A server's log, as it grows.

use std::cell::RefCell;
use std::rc::Rc;

use clarvis_proto::v1::ServerLogRequest;
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{Screen, Step};
use crate::clients;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::{self, text, theme};
use crate::tui::world::{Fetch, World};

/// As much as the daemon keeps.
const MOST_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Tail {
    text: String,
    changed: bool,
}

pub struct Log {
    server: String,
    tail: Rc<RefCell<Tail>>,
    stream: Fetch<()>,
    document: Document,
}

impl Log {
    pub fn new(server: String) -> Self {
        let document = Document::new(vec![Line::styled("The log is empty so far.", theme::DIM)]);
        Self { server, tail: Rc::default(), stream: Fetch::default(), document }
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
    fn update(&mut self, world: &World) {
        let (server, tail) = (self.server.clone(), Rc::clone(&self.tail));
        let ended = self.stream.poll(world, (), async move |mut call| {
            let request = ServerLogRequest { session: call.session(), server, follow: true };
            let mut chunks = clients::mcp(&call.link).server_log(request).await?.into_inner();
            tail.take();
            while let Some(chunk) = chunks.message().await? {
                tail.borrow_mut().push(&chunk.text);
                call.post.send(|_| {}).await;
            }
            Ok(())
        });
        let mut tail = self.tail.borrow_mut();
        if let Some(Err(failure)) = ended {
            tail.push(&format!("{failure}\n"));
        }
        // The text holds still while the person reads further up.
        if tail.changed && self.document.is_at_end() {
            tail.changed = false;
            self.document.set(text::lines("", &tail.text, theme::PLAIN));
            self.document.scroll_to_end();
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &World) {
        let title = format!("MCP › {} › log", self.server);
        let inner = widgets::boxed(
            frame,
            area,
            &title,
            &[("↑↓", "scroll"), ("End", "follow"), ("Esc", "back")],
        );
        self.document.draw(frame, inner);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
        if matches!(key.code, KeyCode::Esc | KeyCode::Char('q')) {
            return Step::Close;
        }
        self.document.key(key);
        Step::Stay
    }
}
