//! Takes over the terminal, and gives it back on exit, panic and suspend.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
    KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::Colored;
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;

use crate::platform::job;

/// Whether there is anything to give back. The panic hook needs to know, too.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// Who gets the mouse: we scroll with it, and the terminal selects text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mouse {
    Captured,
    Released,
}

type Canvas = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

pub struct Terminal {
    canvas: Canvas,
    mouse: Mouse,
    /// The terminal has been taken again for the next `Continue` already.
    #[cfg_attr(not(unix), allow(dead_code))]
    resumed: bool,
    /// Something else may have written on the screen.
    stale: bool,
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let mut terminal =
            Self { resumed: false, stale: true, canvas: canvas()?, mouse: Mouse::Captured };
        terminal.take()?;
        Ok(terminal)
    }

    fn take(&mut self) -> io::Result<()> {
        TAKEN.store(true, Ordering::SeqCst);
        enable_raw_mode()?;
        let out = self.canvas.backend_mut();
        queue!(out, EnterAlternateScreen)?;
        // Consoles that lack these work without them. The flag tells Shift-Enter from Enter.
        let _ = queue!(out, EnableBracketedPaste);
        let _ = queue!(
            out,
            PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES)
        );
        self.set_mouse(self.mouse)
    }

    /// Makes the next frame be drawn in full.
    pub fn forget_screen(&mut self) {
        self.stale = true;
    }

    /// Leaves the terminal to another program until [`Terminal::reclaim`].
    pub fn release(&mut self) {
        let _ = self.canvas.backend_mut().flush();
        give_back();
    }

    pub fn reclaim(&mut self) -> io::Result<()> {
        give_back();
        self.forget_screen();
        self.take()
    }

    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        self.resumed = job::suspend();
        self.reclaim()
    }

    /// Takes the terminal again after a stop that was not ours. Doing so twice would leave raw mode
    /// for a moment, and lose a key typed just then.
    #[cfg(unix)]
    pub fn continued(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.resumed) { Ok(()) } else { self.reclaim() }
    }

    /// Returns who has the mouse now.
    pub fn toggle_mouse(&mut self) -> io::Result<Mouse> {
        self.set_mouse(if self.mouse == Mouse::Captured {
            Mouse::Released
        } else {
            Mouse::Captured
        })?;
        Ok(self.mouse)
    }

    fn set_mouse(&mut self, mouse: Mouse) -> io::Result<()> {
        self.mouse = mouse;
        match mouse {
            Mouse::Captured => queue!(self.canvas.backend_mut(), EnableMouseCapture),
            Mouse::Released => queue!(self.canvas.backend_mut(), DisableMouseCapture),
        }
    }

    /// Asks the terminal to put `text` on the clipboard, which also works over SSH.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        let encoded = base64::engine::general_purpose::STANDARD.encode(text);
        write!(self.canvas.backend_mut(), "\x1b]52;c;{encoded}\x07")
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        queue!(self.canvas.backend_mut(), BeginSynchronizedUpdate)?;
        if std::mem::take(&mut self.stale) {
            // ratatui's own `clear` would wait for the terminal to report its cursor.
            execute!(self.canvas.backend_mut(), Clear(ClearType::All))?;
            self.canvas = canvas()?;
        }
        self.canvas.draw(|frame| {
            draw(frame);
            // crossterm honours NO_COLOR with an empty sequence, which would also reset bold and
            // reverse video. So it must never see a colour.
            if Colored::ansi_color_disabled_memoized() {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        execute!(self.canvas.backend_mut(), EndSynchronizedUpdate)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
    }
}

fn canvas() -> io::Result<Canvas> {
    Canvas::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 15, io::stdout())))
}

/// Tries every step, since the terminal may be half gone.
fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let mut out = io::stdout();
        let _ = queue!(out, PopKeyboardEnhancementFlags);
        let _ = queue!(out, DisableBracketedPaste);
        let _ = queue!(out, DisableMouseCapture);
        let _ = execute!(out, EndSynchronizedUpdate, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
}
