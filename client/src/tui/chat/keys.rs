//! The keys of the conversation.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::Draft;
use super::completion::Taken;
use crate::tui::app::{App, Effect};
use crate::tui::{commands, prompts};

impl App {
    pub fn chat_key(&mut self, key: KeyEvent) {
        // Keys that were typed ahead come with no frame between them.
        self.chat.update(&self.world);
        let chat = &mut self.chat;
        let leaving = std::mem::take(&mut chat.leaving);
        let control = key.modifiers == KeyModifiers::CONTROL;
        let choosing = chat.completion.has_choice();
        match key.code {
            KeyCode::Up if choosing => chat.completion.step(-1),
            KeyCode::Down if choosing => chat.completion.step(1),
            KeyCode::Tab if choosing => drop(chat.completion.take(&mut chat.composer)),
            KeyCode::Enter if key.modifiers.is_empty() => self.enter(),
            KeyCode::Esc if chat.completion.height() > 0 => chat.completion.dismiss(),
            KeyCode::Esc if chat.is_busy() => self.cancel_run(),
            KeyCode::Esc if chat.transcript.is_scrolled() => chat.transcript.follow(),
            KeyCode::Esc => self.notices.dismiss(),
            KeyCode::Char('c') if control && chat.is_busy() => self.cancel_run(),
            KeyCode::Char('c') if control && !chat.composer.is_empty() => {
                drop(chat.composer.take())
            }
            KeyCode::Char('c') if control && !leaving => chat.leaving = true,
            KeyCode::Char('c' | 'd') if control && chat.composer.is_empty() => {
                self.effects.push(Effect::Quit(Ok(())));
            }
            KeyCode::Char('o') if control => chat.transcript.toggle_all(),
            KeyCode::PageUp => chat.transcript.page(-1),
            KeyCode::PageDown => chat.transcript.page(1),
            KeyCode::Up if key.modifiers == KeyModifiers::SHIFT => chat.transcript.scroll(-1),
            KeyCode::Down if key.modifiers == KeyModifiers::SHIFT => chat.transcript.scroll(1),
            KeyCode::Home if control => chat.transcript.rewind(),
            KeyCode::End if control => chat.transcript.follow(),
            _ => chat.composer.key(key),
        }
    }

    fn enter(&mut self) {
        let chat = &mut self.chat;
        if chat.composer.continue_line() {
            return;
        }
        // A whole command is meant as typed, even if it also matches something to complete.
        let whole =
            chat.composer.before_cursor().strip_prefix('/').and_then(commands::find).is_some();
        if !whole && chat.completion.take(&mut chat.composer) == Some(Taken::Mention) {
            return;
        }
        let line = chat.composer.take();
        let Some(command) = line.strip_prefix('/') else {
            if !line.is_empty() {
                self.send(Draft::typed(line));
            }
            return;
        };
        let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        match commands::find(name) {
            Some(command) => (command.run)(self, rest.trim()),
            None => prompts::command(self, line),
        }
    }
}
