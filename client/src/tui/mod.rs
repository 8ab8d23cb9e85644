//! The TUI: a thin view over the daemon's API.
//!
//! One loop owns the state, [`App`]. Requests run as tasks that post updates to it. A frame is
//! drawn only after something changed, and lays out only what is on the screen.

mod app;
mod chat;
mod commands;
mod connection;
mod notices;
mod prompts;
mod screens;
mod status;
mod tasks;
mod terminal;
mod widgets;
mod world;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::SelectAll;

use self::app::{App, Effect};
use self::terminal::Terminal;
use crate::context::{Context, RunFlags};
use crate::failure::{Failure, Result};
use crate::output;
use crate::platform::job::{Request, Signals};

/// Updates from the daemon share a frame when they come faster than this. Keys never wait.
const FRAME_INTERVAL: Duration = Duration::from_millis(16);

pub async fn run(context: &Context, flags: RunFlags) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Failure::usage("the TUI needs a terminal")
            .hint("in a script, use `clarvis -p PROMPT` or `clarvis mcp`; see `clarvis --help`"));
    }
    let mut app = App::new(context.options("tui")?, flags);
    let outcome = interact(&mut app).await;
    if let Some(id) = app.chat.conversation() {
        output::note(format!("To continue: clarvis --resume {}", crate::escape::line(id)));
    }
    outcome
}

async fn interact(app: &mut App) -> Result<()> {
    let mut signals = Signals::listen()?;
    let mut terminal = Terminal::enter()?;
    terminal.draw(|frame| app.draw(frame))?;
    let mut events = terminal::events();
    let mut updates = SelectAll::new();
    let mut drawn = Instant::now();
    let mut due: Option<Instant> = None;
    loop {
        updates.extend(app.world.tasks.started());
        let wake = due.into_iter().chain(app.next_change(drawn)).min();
        tokio::select! {
            biased;
            request = signals.next() => match request {
                Request::Quit => return Ok(()),
                #[cfg(unix)]
                Request::Suspend => terminal.suspend()?,
                #[cfg(unix)]
                Request::Continue => terminal.continued()?,
            },
            event = events.recv() => {
                let Some(event) = event else { return Ok(()) };
                let mut changed = app.input(event?);
                // Type-ahead shares a frame.
                while let Ok(event) = events.try_recv() {
                    changed |= app.input(event?);
                }
                if !changed {
                    continue;
                }
            }
            () = sleep_until(wake) => {}
            Some(update) = updates.next() => {
                update(app);
                if app.effects.is_empty() && drawn.elapsed() < FRAME_INTERVAL {
                    due = Some(drawn + FRAME_INTERVAL);
                    continue;
                }
            }
        }
        for effect in std::mem::take(&mut app.effects) {
            match effect {
                Effect::Quit(outcome) => return outcome,
                Effect::Suspend => terminal.suspend()?,
                Effect::Redraw => terminal.forget_screen(),
                Effect::Copy(text) => terminal.copy(&text)?,
                Effect::Mouse(mouse) => terminal.set_mouse(mouse)?,
            }
        }
        terminal.draw(|frame| app.draw(frame))?;
        (drawn, due) = (Instant::now(), None);
    }
}

/// With no deadline there is no timer.
async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
