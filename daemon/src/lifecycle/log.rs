//! The daemon's own log: one line an event, rotated by size, with credentials masked.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, panic, thread};

use clarvis_proto::endpoint::{Places, create_private_dir, private_options};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::Start;
use crate::error::{Kind, Result};
use crate::platform;

const MAX_FILE: u64 = 2 << 20;
const MAX_LINE: usize = 8 << 10;
/// Further lines are dropped while this many wait to be written.
const MAX_QUEUED_LINES: usize = 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Where each line goes besides the file.
enum Echo {
    Nowhere,
    Stderr,
    /// It adds its own timestamps, and reads a priority from the start of the line.
    Journal,
}

enum Message {
    Line {
        time: jiff::Timestamp,
        level: Level,
        text: String,
    },
    /// Dropped once the lines before it have been written.
    Flush(#[expect(dead_code, reason = "only its drop matters")] mpsc::Sender<()>),
}

/// Hands lines to a thread of their own, since a disk or a terminal may block.
#[derive(Clone)]
pub struct Log(mpsc::SyncSender<Message>);

impl Log {
    /// Waits, for a short time at most, until the lines so far have been written. Blocks.
    pub fn flush(&self) {
        let (written, waiting) = mpsc::channel();
        let _ = self.0.try_send(Message::Flush(written));
        let _ = waiting.recv_timeout(FLUSH_TIMEOUT);
    }
}

fn write_lines(messages: mpsc::Receiver<Message>, mut file: Rotating, echo: Echo) {
    for message in messages {
        let Message::Line { time, level, text } = message else { continue };
        let line = format!("{time:.3} {level:>5} {text}\n");
        // There is nowhere to report that the log cannot be written.
        let _ = file.write(line.as_bytes());
        let _ = match echo {
            Echo::Nowhere => Ok(()),
            Echo::Stderr => io::stderr().write_all(line.as_bytes()),
            Echo::Journal => {
                io::stderr().write_all(format!("<{}>{text}\n", priority(level)).as_bytes())
            }
        };
    }
}

pub fn init(places: &Places, start: Start) -> Result<Log> {
    let wanted = env::var("CLARVIS_LOG").ok().filter(|level| !level.is_empty());
    let level = wanted.as_deref().unwrap_or("info").parse::<LevelFilter>().map_err(|_| {
        Kind::InvalidArgument
            .error(format!("CLARVIS_LOG is {:?}, which is not a level", wanted.unwrap_or_default()))
            .hint("use error, warn, info or debug")
    })?;
    let echo = match start {
        Start::Detached | Start::Launchd => Echo::Nowhere,
        Start::Foreground if platform::stderr_is_journal() => Echo::Journal,
        Start::Foreground => Echo::Stderr,
    };
    // A log that cannot be written, as on a full disk, is no reason to refuse calls.
    let _ = create_private_dir(&places.logs());
    let file = Rotating { file: None, places: places.clone() };
    // Libraries stay silent at every level: they log URLs, headers and authorization codes.
    let ours = Targets::new().with_target("clarvisd", level);
    let (sender, messages) = mpsc::sync_channel(MAX_QUEUED_LINES);
    thread::Builder::new().name("log".into()).spawn(move || write_lines(messages, file, echo))?;
    let log = Log(sender);
    let subscriber = tracing_subscriber::registry().with(ours).with(log.clone());
    tracing::subscriber::set_global_default(subscriber).map_err(io::Error::other)?;
    // A panic's message may quote the data that caused it, so only its place is kept.
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let fixed_message = panic.payload().downcast_ref::<&str>().unwrap_or(&"");
        tracing::error!("panicked at {place} {fixed_message}");
    }));
    Ok(log)
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?} "),
                name => write!(text, "{name}={value:?} "),
            };
        });
        let (text, level) = (sanitize(&text), *event.metadata().level());
        let _ = self.0.try_send(Message::Line { time: jiff::Timestamp::now(), level, text });
    }
}

fn priority(level: Level) -> u8 {
    match level {
        Level::ERROR => 3,
        Level::WARN => 4,
        Level::INFO => 6,
        _ => 7,
    }
}

struct Rotating {
    file: Option<File>,
    places: Places,
}

impl Rotating {
    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let path = self.places.log_file();
        let size = fs::metadata(&path).map(|file| file.len()).ok();
        let is_full = size.is_some_and(|size| size + line.len() as u64 > MAX_FILE);
        if is_full || size.is_none() {
            self.file = None;
        }
        if is_full && fs::rename(&path, self.places.previous_log_file()).is_err() {
            File::create(&path)?;
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                // This creates no directory, which would bring a deleted home back.
                private_options().append(true).create(true).open(path)?
            }
        };
        self.file.insert(file).write_all(line)
    }
}

/// Makes `text` one bounded line without control characters. Known secrets never get here; this
/// also masks what merely looks like one, since errors quote other programs.
fn sanitize(text: &str) -> String {
    let mut line = String::new();
    let mut after_scheme = false;
    for word in text[..text.floor_char_boundary(MAX_LINE)].split_whitespace() {
        let masked = if after_scheme { "[redacted]".to_owned() } else { mask_url(word) };
        after_scheme = word.ends_with("Bearer") || word.ends_with("Basic");
        if !line.is_empty() {
            line.push(' ');
        }
        for character in masked.chars() {
            if character.is_control() {
                line.extend(character.escape_unicode());
            } else {
                line.push(character);
            }
        }
    }
    line
}

/// Masks the user information, query and fragment of a URL in `word`.
fn mask_url(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let (address, query) = match rest.split_once(['?', '#']) {
        Some((address, _)) => (address, "?[redacted]"),
        None => (rest, ""),
    };
    let authority = address.split('/').next().unwrap_or(address);
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://[redacted]{}{query}", &address[at..]),
        None => format!("{scheme}://{address}{query}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_no_credentials_and_no_control_characters() {
        assert_eq!(
            sanitize("GET https://me:pw@h/a@b?code=c failed\n\"Bearer t0k\" \x1b[2J"),
            "GET https://[redacted]@h/a@b?[redacted] failed \"Bearer [redacted] \\u{1b}[2J"
        );
        assert!(sanitize(&"é".repeat(MAX_LINE)).len() <= MAX_LINE);
    }

    #[test]
    fn the_log_stays_bounded_and_survives_its_deletion() {
        let scratch = tempfile::tempdir().unwrap();
        let places = Places::new(scratch.path(), scratch.path());
        create_private_dir(&places.logs()).unwrap();
        let mut log = Rotating { file: None, places: places.clone() };
        for _ in 0..1000 {
            log.write(&[b'x'; MAX_LINE]).unwrap();
        }
        let files = fs::read_dir(places.logs()).unwrap();
        let sizes: Vec<_> = files.map(|file| file.unwrap().metadata().unwrap().len()).collect();
        assert!(sizes.len() == 2 && sizes.iter().all(|size| *size <= MAX_FILE), "{sizes:?}");

        fs::remove_file(places.log_file()).unwrap();
        log.write(b"after\n").unwrap();
        assert_eq!(fs::read(places.log_file()).unwrap(), b"after\n");
    }
}
