//! A program in a pseudo-terminal, and the screen that a terminal would show for it.

pub mod desk;
mod picture;

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
pub use vt100::Screen;

pub use self::picture::{DARK, LIGHT, Palette, svg};
use crate::{Cmd, DEADLINE, wait_for};

/// What keys send.
pub mod key {
    pub const ENTER: &str = "\r";
    pub const ALT_ENTER: &str = "\x1b\r";
    pub const SHIFT_ENTER: &str = "\x1b[13;2u";
    /// In the form that the next key cannot turn into an Alt chord.
    pub const ESC: &str = "\x1b[27u";
    pub const TAB: &str = "\t";
    pub const BACKSPACE: &str = "\x7f";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const RIGHT: &str = "\x1b[C";
    pub const LEFT: &str = "\x1b[D";
    pub const PAGE_UP: &str = "\x1b[5~";
    pub const PAGE_DOWN: &str = "\x1b[6~";
    pub const END: &str = "\x1b[F";
    pub const CTRL_HOME: &str = "\x1b[1;5H";
    pub const CTRL_END: &str = "\x1b[1;5F";
    pub const CTRL_C: &str = "\x03";
    pub const CTRL_D: &str = "\x04";
    pub const CTRL_F: &str = "\x06";
    pub const CTRL_G: &str = "\x07";
    pub const CTRL_L: &str = "\x0c";
    pub const CTRL_N: &str = "\x0e";
    pub const CTRL_O: &str = "\x0f";
    pub const CTRL_S: &str = "\x13";
    pub const CTRL_U: &str = "\x15";
    pub const CTRL_Y: &str = "\x19";
    pub const CTRL_Z: &str = "\x1a";
}

/// A synchronized update, which a terminal shows all at once.
const FRAME_BEGINS: &[u8] = b"\x1b[?2026h";
const FRAME_ENDS: &[u8] = b"\x1b[?2026l";

struct Display {
    parser: vt100::Parser,
    received: Vec<u8>,
    /// How much of `received` the parser has had.
    shown: usize,
    /// When the bytes that it had last were read.
    changed: Instant,
    closed: bool,
}

impl Display {
    fn take(&mut self, bytes: &[u8], at: Instant) {
        self.received.extend_from_slice(bytes);
        let new = &self.received[self.shown..];
        let (begins, ends) =
            (memchr::memmem::rfind(new, FRAME_BEGINS), memchr::memmem::rfind(new, FRAME_ENDS));
        let cut_marker =
            (1..FRAME_BEGINS.len()).find(|length| new.ends_with(&FRAME_BEGINS[..*length]));
        let whole = begins.filter(|_| begins > ends).unwrap_or(new.len() - cut_marker.unwrap_or(0));
        self.parser.process(&new[..whole]);
        (self.shown, self.changed) = (self.shown + whole, at);
    }
}

/// Dropping it kills the program.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Mutex<Box<dyn Write + Send>>,
    display: Arc<(Mutex<Display>, Condvar)>,
    started: Instant,
}

fn size(columns: u16, rows: u16) -> (PtySize, NonZeroU16, NonZeroU16) {
    let positive = |number| NonZeroU16::new(number).expect("a size");
    (PtySize { rows, cols: columns, ..PtySize::default() }, positive(rows), positive(columns))
}

impl Terminal {
    /// At 80 by 24.
    pub fn start(command: Cmd) -> Self {
        Self::sized(command, 80, 24)
    }

    pub fn sized(command: Cmd, columns: u16, rows: u16) -> Self {
        let command = command.into_std();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        for (name, value) in command.get_envs() {
            value.into_iter().for_each(|value| builder.env(name, value));
        }
        command.get_current_dir().into_iter().for_each(|directory| builder.cwd(directory));

        let (size, rows, columns) = size(columns, rows);
        let pair = native_pty_system().openpty(size).expect("a pseudo-terminal");
        let mut output = pair.master.try_clone_reader().expect("a reader");
        let started = Instant::now();
        let parser = vt100::Parser::new(rows, columns, 0);
        let display =
            Display { parser, received: Vec::new(), shown: 0, changed: started, closed: false };
        let display = Arc::new((Mutex::new(display), Condvar::new()));
        let shared = Arc::clone(&display);
        thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                let at = Instant::now();
                shared.0.lock().unwrap().take(&chunk[..length], at);
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().closed = true;
            shared.1.notify_all();
        });
        let keyboard = Mutex::new(pair.master.take_writer().expect("a writer"));
        let child = pair.slave.spawn_command(builder).expect("a started program");
        Self { child, master: pair.master, keyboard, display, started }
    }

    fn display(&self) -> MutexGuard<'_, Display> {
        self.display.0.lock().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("a pid")
    }

    pub fn send(&self, keys: &str) -> &Self {
        self.keyboard.lock().unwrap().write_all(keys.as_bytes()).expect("an open terminal");
        self
    }

    /// Types a line, and Enter.
    pub fn enter(&self, line: &str) -> &Self {
        self.send(&format!("{line}{}", key::ENTER))
    }

    /// Presses the button at this position of a question, in which none has the focus at first.
    pub fn choose(&self, position: usize) -> &Self {
        self.enter(&key::RIGHT.repeat(position + 1))
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.send(&format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        let (size, rows, columns) = size(columns, rows);
        self.display().parser.set_size(rows, columns);
        self.master.resize(size).expect("a resized terminal");
        self
    }

    /// Waits until the screen passes `check`, and returns when the bytes that made it so were read.
    #[track_caller]
    pub fn wait_screen(&self, what: &str, check: impl Fn(&Screen) -> bool) -> Instant {
        let waiting = |display: &mut Display| !check(display.parser.screen()) && !display.closed;
        let (display, _) =
            self.display.1.wait_timeout_while(self.display(), DEADLINE, waiting).unwrap();
        let (screen, changed) = (display.parser.screen().clone(), display.changed);
        drop(display);
        assert!(check(&screen), "the screen never showed {what}\n{}", text(&screen));
        changed
    }

    #[track_caller]
    pub fn wait(&self, wanted: &str) -> &Self {
        self.wait_screen(wanted, |screen| text(screen).contains(wanted));
        self
    }

    #[track_caller]
    pub fn wait_gone(&self, unwanted: &str) -> &Self {
        self.wait_screen(&format!("the end of {unwanted}"), |screen| {
            !text(screen).contains(unwanted)
        });
        self
    }

    /// The time from the program's start until the screen has `wanted`.
    #[track_caller]
    pub fn time_to_show(&self, wanted: &str) -> Duration {
        self.wait_screen(wanted, |screen| text(screen).contains(wanted)) - self.started
    }

    /// The time from sending `keys` until the end of the next frame.
    #[track_caller]
    pub fn time_to_frame(&self, keys: &str) -> Duration {
        let before = self.display().shown;
        let sent = Instant::now();
        self.send(keys);
        let waiting = |display: &mut Display| {
            memchr::memmem::find(&display.received[before..], FRAME_ENDS).is_none()
        };
        let (display, outcome) =
            self.display.1.wait_timeout_while(self.display(), DEADLINE, waiting).unwrap();
        assert!(!outcome.timed_out(), "no frame followed {keys:?}");
        display.changed.saturating_duration_since(sent)
    }

    pub fn screen(&self) -> Screen {
        self.display().parser.screen().clone()
    }

    pub fn text(&self) -> String {
        text(self.display().parser.screen())
    }

    /// All that the program has written.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.display().received).into_owned()
    }

    /// True when the terminal is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        #[cfg(unix)]
        {
            let flags = self.master.get_termios().expect("terminal settings").local_flags.bits();
            if flags & (libc::ICANON | libc::ECHO) != libc::ICANON | libc::ECHO {
                return false;
            }
        }
        let screen = self.screen();
        let mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste() || mouse)
    }

    /// Waits for the exit and for the end of the output, and returns the exit code.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let status = wait_for("the program's exit", || self.child.try_wait().ok().flatten());
        // A Windows console stays open until its master is closed.
        wait_for("the end of the output", || {
            (cfg!(windows) || self.display().closed).then_some(())
        });
        status.exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// The rows of a screen, without the spaces at their ends.
pub fn text(screen: &Screen) -> String {
    let rows = screen.rows(0, screen.size().1.get());
    let rows: Vec<_> = rows.map(|row| row.trim_end().replace('\u{a0}', " ")).collect();
    rows.join("\n").trim_end().to_owned()
}
