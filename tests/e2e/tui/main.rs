//! The TUI, driven in a pseudo-terminal.
//!
//! With `CLARVIS_TEST_PICTURES` set to a directory, each snapshot is also saved there as a picture,
//! in a dark and a light theme, and at 160 by 45.
#![cfg(unix)]

mod activity;
mod browser;
mod calls;
mod commands;
mod conversation;
mod login;
mod questions;
mod robustness;
mod trust;

use std::path::Path;

use clarvis_tests::Sandbox;
use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::terminal::{self, DARK, LIGHT, Terminal, desk, key};
use regex::Regex;
use serde_json::json;

/// A sandbox whose one server, `fx`, is the fixture, and whose default model is scripted.
struct Scene {
    sandbox: Sandbox,
    model: Model,
}

impl Scene {
    fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with(Model::script(replies))
    }

    fn with(model: Model) -> Self {
        let mut sandbox = desk::sandbox();
        // The model picker asks the built-in local provider too.
        sandbox.set_env("OLLAMA_HOST", model.address().to_string());
        sandbox.user_settings(model.settings(Api::Chat));
        sandbox.add_server("fx", json!({"command": "fixture"}));
        Self { sandbox, model }
    }

    fn without_model() -> Self {
        let scene = Self::new([]);
        scene.forget("default_model");
        scene
    }

    fn forget(&self, key: &str) {
        self.sandbox.edit_user_settings(|settings| {
            drop(settings.as_object_mut().unwrap().shift_remove(key))
        });
    }

    /// Returns once the first screen is complete.
    #[track_caller]
    fn open(&self, flags: &[&str]) -> Terminal {
        self.open_sized(flags, 80, 24)
    }

    #[track_caller]
    fn open_sized(&self, flags: &[&str], columns: u16, rows: u16) -> Terminal {
        let terminal = Terminal::sized(self.sandbox.clarvis(flags), columns, rows);
        terminal.wait("keys and commands");
        terminal
    }

    /// The same, with every tool allowed.
    #[track_caller]
    fn open_allowing(&self) -> Terminal {
        self.open(&["--allow", "*"])
    }

    /// For a screen whose figures differ from run to run, and so has no snapshot.
    fn picture(&self, name: &str, terminal: &Terminal) {
        let screen = terminal.screen();
        if let Some(directory) = std::env::var_os("CLARVIS_TEST_PICTURES") {
            for (suffix, palette) in [("", &DARK), ("-light", &LIGHT)] {
                let path = Path::new(&directory).join(format!("{name}{suffix}.svg"));
                std::fs::write(path, terminal::svg(&screen, palette)).unwrap();
            }
            terminal.resize(160, 45).time_to_frame(key::CTRL_L);
            let path = Path::new(&directory).join(format!("{name}-wide.svg"));
            std::fs::write(path, terminal::svg(&terminal.screen(), &DARK)).unwrap();
            let (rows, columns) = screen.size();
            terminal.resize(columns.get(), rows.get()).time_to_frame(key::CTRL_L);
        }
    }

    #[track_caller]
    fn snapshot(&self, name: &str, terminal: &Terminal) {
        let screen = terminal.screen();
        self.picture(name, terminal);
        let rows: Vec<_> = terminal::text(&screen).lines().map(|row| self.steady(row)).collect();
        insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(name, rows.join("\n"));
        });
    }

    /// Replaces what differs from run to run, and keeps the row's length.
    fn steady(&self, row: &str) -> String {
        let mut steady = row.to_owned();
        for (pattern, stand_in) in [
            (&*regex::escape(self.sandbox.root().to_str().unwrap()), "[ROOT]"),
            ("[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]", "*"),
            (r"ago  \S+", "ago  [ID]"),
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[CLOCK]"),
            (r"\b(\d+m )?\d+(\.\d+)?( ms| ?s)\b", "[TIME]"),
            (r"process \d+", "process [PID]"),
            // A server that was only listed stops after a while.
            (r"\d+(/\d+ connected)$", "n$1"),
            (r"(Tab switch) +(● connected|◐ connecting|○ declared)", "$1"),
            ("[0-9a-f]{32,}", "[FINGERPRINT]"),
        ] {
            steady = Regex::new(pattern).unwrap().replace_all(&steady, stand_in).into_owned();
        }
        let (before, after) = (row.chars().count(), steady.chars().count());
        let Some(padding) = Regex::new(" {2,}│$|─{3,} ").unwrap().find(&steady) else {
            return steady;
        };
        let filler = padding.as_str().chars().next().unwrap();
        let rest: String = padding.as_str().chars().skip(after.saturating_sub(before)).collect();
        let added = filler.to_string().repeat(before.saturating_sub(after));
        format!("{}{added}{rest}{}", &steady[..padding.start()], &steady[padding.end()..])
    }
}

/// Sends a prompt, and waits for the end of the run whose answer holds `answer`.
#[track_caller]
fn ask(terminal: &Terminal, prompt: &str, answer: &str) {
    terminal.enter(prompt).wait(answer).wait_gone("Working,");
}

/// The colour of the first character of `wanted`.
#[track_caller]
fn colour_of(terminal: &Terminal, wanted: &str) -> vt100::Color {
    let screen = terminal.screen();
    let text = terminal::text(&screen);
    let place =
        |(row, line): (usize, &str)| Some((row, line[..line.find(wanted)?].chars().count()));
    let (row, column) = text.lines().enumerate().find_map(place).expect(&text);
    screen.cell(row as u16, column as u16).unwrap().fgcolor()
}

/// What the program last asked the terminal to copy.
#[track_caller]
fn clipboard(terminal: &Terminal) -> String {
    use base64::Engine;
    let received = terminal.received();
    let (_, rest) = received.rsplit_once("\x1b]52;c;").expect("a copy");
    let encoded = rest.split('\x07').next().unwrap();
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).unwrap()).unwrap()
}
