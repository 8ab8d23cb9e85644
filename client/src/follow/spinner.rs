//! Shows on stderr that a slow request is alive. A quick one sets up nothing.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clarvis_proto::v1::Progress;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep_until};

use crate::{escape, output, words};

const SHOW_AFTER: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(80);
/// Without a terminal, progress is a line in a log, so there are few of them.
const LOG_INTERVAL: Duration = Duration::from_secs(2);
const STEPS: u64 = 1000;

pub struct Spinner {
    label: String,
    /// A server that was started for this request.
    starting: Option<String>,
    progress: Option<Progress>,
    on_terminal: bool,
    began: Instant,
    due: Instant,
    logged: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl Spinner {
    pub fn new(label: &str) -> Self {
        let began = Instant::now();
        Self {
            label: escape::line(label).into_owned(),
            starting: None,
            progress: None,
            on_terminal: io::stderr().is_terminal(),
            began,
            due: began + SHOW_AFTER,
            logged: None,
            bar: None,
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.on_terminal && !self.label.is_empty()
    }

    pub fn starting(&mut self, server: &str) {
        self.starting = Some(escape::line(server).into_owned());
    }

    pub fn progress(&mut self, progress: Progress) {
        if !self.on_terminal && self.logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            self.logged = Some(Instant::now());
            output::note(format!("progress: {}", words::progress(&progress)));
        }
        self.progress = Some(progress);
    }

    /// Waits for the next frame and draws it. Cancel-safe.
    pub async fn turn(&mut self) {
        sleep_until(self.due).await;
        self.due = Instant::now() + FRAME;
        let fraction = self.progress.as_ref().and_then(words::fraction);
        let template = match fraction {
            Some(_) => "{spinner:.cyan} {prefix} {bar:20.cyan/dim} {wide_msg}",
            None => "{spinner:.cyan} {prefix} {wide_msg:.dim}",
        };
        let Ok(style) = ProgressStyle::with_template(template) else { return };
        let elapsed = words::duration(self.began.elapsed().as_secs());
        let detail = match (&self.progress, &self.starting) {
            (Some(progress), _) => words::progress(progress),
            (None, Some(server)) => format!("{elapsed}, launched {server}"),
            (None, None) => elapsed,
        };
        let bar = self.bar.get_or_insert_with(|| ProgressBar::new(STEPS));
        bar.set_style(style.progress_chars("━╸─").tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "));
        bar.set_prefix(self.label.clone());
        bar.set_message(detail);
        bar.update(|state| state.set_pos((fraction.unwrap_or(0.0) * STEPS as f64) as u64));
    }

    /// Leaves the screen until things have been slow for a while again.
    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
        self.due = Instant::now() + SHOW_AFTER;
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.clear();
    }
}
