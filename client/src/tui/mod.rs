//! The TUI: a thin view over the daemon's API.
//!
//! One loop owns the state, [`App`]. Screens and requests change it only by sending a
//! [`message::Message`], so neither depends on it. A frame is drawn only after something changed,
//! and lays out only what is on the screen.

mod app;
mod browser;
mod chat;
mod command;
mod connection;
mod daemon;
mod execute;
mod external;
mod fetch;
mod input;
mod message;
mod notices;
mod prompts;
mod questions;
mod screen;
mod screens;
mod status;
mod tasks;
mod terminal;
mod widgets;

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::pin::pin;
use std::process::Command;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::{LocalBoxStream, SelectAll};

use self::app::App;
use self::input::Input;
use self::message::{Effect, Message};
use self::terminal::{Mouse, Terminal};
use crate::context::{Context, RunFlags};
use crate::failure::{Failure, Result};
use crate::output;
use crate::platform::job::{Request, Signals};

/// Messages from the daemon share a frame when they come faster than this. Keys never wait.
const FRAME_INTERVAL: Duration = Duration::from_millis(16);
/// A Ctrl-C that ends a pager or an editor reaches us too, and may arrive after that program's exit.
const LATE_INTERRUPT_WINDOW: Duration = Duration::from_secs(1);

pub async fn run(context: &Context, flags: RunFlags) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Failure::usage("the TUI needs a terminal")
            .hint("in a script, use `clarvis -p PROMPT` or `clarvis mcp`; see `clarvis --help`"));
    }
    let mut app = App::new(context.options("tui")?, flags);
    let (signals, terminal) = (Signals::listen()?, Terminal::enter()?);
    let (messages, program_ended) = (SelectAll::new(), None);
    let outcome =
        EventLoop { app: &mut app, signals, terminal, messages, program_ended }.run().await;
    if let Some(id) = app.conversation_id() {
        output::note(format!("To continue: clarvis --resume {}", crate::escape::line(id)));
    }
    outcome
}

struct EventLoop<'a> {
    app: &'a mut App,
    signals: Signals,
    terminal: Terminal,
    messages: SelectAll<LocalBoxStream<'static, Message>>,
    /// When another program last gave the terminal back.
    program_ended: Option<Instant>,
}

impl EventLoop<'_> {
    async fn run(mut self) -> Result<()> {
        let mut input = Input::start();
        loop {
            self.app.update();
            for effect in std::mem::take(&mut self.app.effects) {
                if self.apply(effect).await?.is_break() {
                    return Ok(());
                }
                self.app.update();
            }
            self.terminal.draw(|frame| self.app.draw(frame))?;
            if self.wait_for_change(&mut input).await?.is_break() {
                return Ok(());
            }
        }
    }

    /// Returns when the next frame is due, or with `Break` when the TUI is to end.
    async fn wait_for_change(&mut self, input: &mut Input) -> Result<ControlFlow<()>> {
        let drawn = Instant::now();
        let mut due = None;
        while self.app.effects.is_empty() {
            self.messages.extend(self.app.daemon.tasks.take_new());
            let wake = due.into_iter().chain(self.app.next_change(drawn)).min();
            tokio::select! {
                biased;
                request = self.signals.next() => match request {
                    Request::Interrupt if self.program_just_ended() => continue,
                    Request::Quit | Request::Interrupt => return Ok(ControlFlow::Break(())),
                    #[cfg(unix)]
                    Request::Suspend => self.terminal.suspend()?,
                    #[cfg(unix)]
                    Request::Continue => self.terminal.continued()?,
                },
                events = input.next() => {
                    let mut changed = false;
                    for event in events? {
                        changed |= self.app.input(event);
                    }
                    if !changed {
                        continue;
                    }
                }
                () = sleep_until(wake) => {}
                Some(message) = self.messages.next() => {
                    self.app.handle(message);
                    if drawn.elapsed() < FRAME_INTERVAL {
                        due = Some(drawn + FRAME_INTERVAL);
                        continue;
                    }
                }
            }
            break;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn program_just_ended(&self) -> bool {
        self.program_ended.is_some_and(|ended| ended.elapsed() < LATE_INTERRUPT_WINDOW)
    }

    async fn apply(&mut self, effect: Effect) -> Result<ControlFlow<()>> {
        match effect {
            Effect::Quit(outcome) => return outcome.map(ControlFlow::Break),
            Effect::Suspend => self.terminal.suspend()?,
            Effect::Repaint => self.terminal.forget_screen(),
            Effect::Copy(text) => self.terminal.copy(&crate::escape::block(&text))?,
            Effect::ToggleMouse => self.app.daemon.say(match self.terminal.toggle_mouse()? {
                Mouse::Released => "The mouse now selects text.",
                Mouse::Captured => "The mouse now scrolls. Hold Shift to select text.",
            }),
            Effect::Edit(location) => return self.hand_over(external::editor(&location)).await,
            Effect::Page(text) => match external::pager(&text) {
                Ok(pager) => return self.hand_over(pager).await,
                Err(failure) => self.app.daemon.report(&failure),
            },
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Lets another program use the terminal until it ends. Requests go on meanwhile.
    async fn hand_over(&mut self, command: Command) -> Result<ControlFlow<()>> {
        self.terminal.release();
        let mut program = pin!(external::run(command));
        let mut afterwards = ControlFlow::Continue(());
        let outcome = loop {
            self.messages.extend(self.app.daemon.tasks.take_new());
            tokio::select! {
                biased;
                request = self.signals.next() => match request {
                    Request::Quit => afterwards = ControlFlow::Break(()),
                    // The program shares our process group, and Ctrl-C was meant for it.
                    Request::Interrupt => {}
                    #[cfg(unix)]
                    Request::Suspend => _ = crate::platform::job::suspend(),
                    #[cfg(unix)]
                    Request::Continue => {}
                },
                outcome = &mut program => break outcome,
                Some(message) = self.messages.next() => self.app.handle(message),
            }
        };
        if let Err(failure) = outcome {
            self.app.daemon.report(&failure);
        }
        self.terminal.reclaim()?;
        self.program_ended = Some(Instant::now());
        Ok(afterwards)
    }
}

/// With no deadline there is no timer.
async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
