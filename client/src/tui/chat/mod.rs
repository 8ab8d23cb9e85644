//! The main screen: the transcript, the composer, and their keys.

mod card;
mod completion;
mod composer;
pub mod conversation;
mod entry;
mod fold;
mod mention;
mod transcript;
mod welcome;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use self::completion::{Completion, WordKind};
use self::conversation::Conversation;
use self::welcome::Welcome;
use super::command;
use super::daemon::DaemonState;
use super::message::{ChatMessage, Draft, Effect, Message};
use super::widgets::line_editor::LineEditor;
use super::widgets::search::{self, Direction};
use super::widgets::{self, text, theme};
use crate::context::RunFlags;
use crate::words;

const MOST_QUEUED_SHOWN: usize = 3;
const SEARCH_BOX_ROWS: u16 = 3;

#[derive(Default)]
pub struct Chat {
    pub conversation: Conversation,
    completion: Completion,
    welcome: Welcome,
    /// Takes the composer's place during a search of the transcript.
    search: Option<Search>,
    /// The last key was a Ctrl-C that had nothing to cancel.
    leaving: bool,
}

struct Search {
    words: LineEditor,
    found: bool,
}

impl Chat {
    pub fn new(flags: RunFlags) -> Self {
        Self { conversation: Conversation::new(flags), ..Self::default() }
    }

    pub fn update(&mut self, daemon: &DaemonState) {
        self.completion.update(&self.conversation.composer, daemon);
        if self.conversation.is_new() {
            self.welcome.update(daemon);
        }
    }

    pub fn paste(&mut self, text: &str) {
        match self.search.take() {
            Some(Search { mut words, .. }) => {
                words.paste(text);
                self.search(&words.text);
            }
            None => self.conversation.composer.paste(text),
        }
    }

    /// Opens the search, and shows the latest match.
    pub fn search(&mut self, words: &str) {
        let found = words.is_empty() || self.conversation.transcript.find_latest(words);
        self.search = Some(Search { words: LineEditor { text: words.to_owned() }, found });
    }

    fn search_key(&mut self, mut search: Search, key: KeyEvent) {
        if search.words.key(key) {
            return self.search(&search.words.text);
        }
        let transcript = &mut self.conversation.transcript;
        let words = &search.words.text;
        match key.code {
            KeyCode::Esc => return,
            _ if widgets::is_control(key, 'c') => return,
            KeyCode::Enter | KeyCode::Up => {
                search.found = transcript.find_next(words, Direction::Up)
            }
            KeyCode::Down => search.found = transcript.find_next(words, Direction::Down),
            KeyCode::PageUp => transcript.page(-1),
            KeyCode::PageDown => transcript.page(1),
            _ => {}
        }
        self.search = Some(search);
    }

    /// Returns the slash command that the key ran, if it did.
    pub fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Option<String> {
        if let Some(search) = self.search.take() {
            self.search_key(search, key);
            return None;
        }
        // Keys that were typed ahead come with no frame between them.
        self.update(daemon);
        let leaving = std::mem::take(&mut self.leaving);
        let control = key.modifiers == KeyModifiers::CONTROL;
        let shift = key.modifiers == KeyModifiers::SHIFT;
        let (choosing, busy) = (self.completion.has_choice(), self.conversation.is_busy());
        let Conversation { composer, transcript, .. } = &mut self.conversation;
        match key.code {
            KeyCode::Up if choosing => self.completion.step(-1),
            KeyCode::Down if choosing => self.completion.step(1),
            KeyCode::Tab if choosing => _ = self.completion.accept(composer),
            KeyCode::Enter if key.modifiers.is_empty() => return self.enter(daemon),
            KeyCode::Esc if self.completion.height() > 0 => self.completion.dismiss(),
            KeyCode::Esc if busy => self.conversation.cancel_run(),
            KeyCode::Esc if transcript.is_scrolled() => transcript.follow(),
            KeyCode::Esc => daemon.post(Message::DismissNotices),
            KeyCode::Char('c') if control && busy => self.conversation.cancel_run(),
            KeyCode::Char('c') if control && !composer.is_empty() => drop(composer.take()),
            KeyCode::Char('c') if control && !leaving => self.leaving = true,
            KeyCode::Char('c' | 'd') if control && composer.is_empty() => {
                daemon.post(Effect::Quit(Ok(())))
            }
            KeyCode::Char('o') if control => transcript.toggle_all(),
            KeyCode::Char('f') if control => self.search(""),
            KeyCode::PageUp => transcript.page(-1),
            KeyCode::PageDown => transcript.page(1),
            KeyCode::Up if shift => transcript.scroll(-1),
            KeyCode::Down if shift => transcript.scroll(1),
            KeyCode::Home if control => transcript.rewind(),
            KeyCode::End if control => transcript.follow(),
            _ => composer.key(key),
        }
        None
    }

    fn enter(&mut self, daemon: &DaemonState) -> Option<String> {
        let composer = &mut self.conversation.composer;
        if composer.continue_line() {
            return None;
        }
        // A whole command is meant as typed, even if it also matches something to complete.
        let whole = composer.before_cursor().strip_prefix('/').and_then(command::find).is_some();
        if !whole && self.completion.accept(composer) == Some(WordKind::Mention) {
            return None;
        }
        let line = composer.take();
        if line.starts_with('/') {
            return Some(line);
        }
        if !line.is_empty() {
            daemon.post(ChatMessage::Send(Draft::typed(line)));
        }
        None
    }

    pub fn draw_body(&mut self, frame: &mut Frame<'_>, area: Rect, daemon: &DaemonState) {
        if self.conversation.is_new() {
            return self.welcome.draw(
                frame,
                area,
                daemon,
                self.conversation.model(daemon).is_some(),
            );
        }
        self.conversation.transcript.draw(frame, area);
        if let Some(search) = &self.search {
            search::highlight(frame, area, &search.words.text.to_lowercase());
        }
    }

    /// What is under way, and what waits for it.
    fn progress(&self) -> Vec<Line<'static>> {
        let working = self.conversation.running_time().map(|elapsed| {
            let mut line = Line::from(vec![
                Span::styled(format!("{} ", theme::spinner(elapsed)), theme::ACCENT),
                Span::raw(format!("Working, {}  ", words::duration(elapsed.as_secs()))),
            ]);
            line.extend(widgets::hints(&[("Esc", "cancel")]).spans);
            line
        });
        let queued = self.conversation.queued().take(MOST_QUEUED_SHOWN);
        let queued = queued
            .map(|text| Line::styled(format!("  next: {}", words::summary(text)), theme::DIM));
        working.into_iter().chain(queued).collect()
    }

    fn foot_parts(&self, screen: Rect) -> [u16; 3] {
        let progress = self.progress().len() as u16;
        let menu = self.completion.height().min(screen.height / 3);
        match self.search {
            Some(_) => [progress, 0, SEARCH_BOX_ROWS],
            None => [progress, menu, self.conversation.composer.height(screen)],
        }
    }

    pub fn foot_height(&self, screen: Rect) -> u16 {
        self.foot_parts(screen).iter().sum()
    }

    pub fn draw_foot(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let heights = self.foot_parts(frame.area()).map(Constraint::Length);
        let [progress, completion, composer] = Layout::vertical(heights).areas(area);
        let progress = progress.inner(Margin::new(1, 0));
        let rows: Vec<_> =
            self.progress().iter().map(|line| text::fit(line, progress.width.into())).collect();
        widgets::put(frame, progress, &rows);
        if let Some(Search { words, found }) = &self.search {
            let hints = [("↑", "earlier"), ("↓", "later"), ("Esc", "close")];
            let inner = widgets::boxed(frame, composer, "Search this conversation", &hints);
            let outcome =
                Line::styled(if *found { "" } else { "no further match" }, theme::CAUTION);
            let width = usize::from(inner.width);
            return widgets::put(
                frame,
                inner,
                [&text::spread(words.row("", width * 2 / 3), outcome, width)],
            );
        }
        self.completion.draw(frame, completion.inner(Margin::new(2, 0)));
        let hints: &[_] = if self.leaving {
            &[("Ctrl-C", "again to leave")]
        } else if self.completion.has_choice() {
            &[("↑↓", "choose"), ("Tab", "complete"), ("Enter", "use"), ("Esc", "close")]
        } else if self.conversation.transcript.is_scrolled() {
            &[("Ctrl-End", "back to the latest")]
        } else {
            &[]
        };
        self.conversation.composer.draw(frame, composer, hints);
    }
}
