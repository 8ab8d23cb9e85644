//! The conversation: its transcript, its composer, and the run between them.

mod card;
mod completion;
mod composer;
mod entry;
mod keys;
mod mention;
mod run;
mod transcript;
mod welcome;

use std::collections::VecDeque;

use clarvis_proto::v1::Usage;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use self::completion::Completion;
use self::composer::Composer;
pub use self::mention::spell as mention;
pub use self::run::Draft;
use self::run::Run;
use self::transcript::Transcript;
use super::tasks::Task;
use super::widgets::{self, text, theme};
use super::world::World;
use crate::context::RunFlags;
use crate::words::{self, filled};

const MOST_QUEUED_SHOWN: usize = 3;

#[derive(Default)]
pub struct Chat {
    pub transcript: Transcript,
    pub composer: Composer,
    completion: Completion,
    /// The person's choices. Unset, the daemon decides.
    chosen_model: Option<String>,
    chosen_agent: Option<String>,
    allow: Vec<String>,
    saved: Saved,
    /// A conversation to load once there is a session. Empty means the latest.
    wanted: Option<String>,
    loading: Option<Task>,
    run: Option<Run>,
    /// What was sent during a run, or while the daemon was away.
    queue: VecDeque<Draft>,
    /// The last key was a Ctrl-C that had nothing to cancel.
    leaving: bool,
}

/// What the daemon knows of this conversation. All empty before its first run.
#[derive(Default)]
struct Saved {
    id: String,
    model: String,
    agent: String,
    usage: Usage,
}

impl Chat {
    pub fn new(flags: RunFlags) -> Self {
        Self {
            chosen_model: flags.model,
            chosen_agent: flags.agent,
            allow: flags.allow,
            wanted: flags.resume.or_else(|| flags.continue_latest.then(String::new)),
            ..Self::default()
        }
    }

    pub fn conversation(&self) -> Option<&str> {
        filled(&self.saved.id)
    }

    /// The model that the next run would use.
    pub fn model<'a>(&'a self, world: &'a World) -> Option<&'a str> {
        let options = world.options.as_ref();
        let mut agents = options.into_iter().flat_map(|options| &options.agents);
        let agent = agents.find(|agent| Some(&agent.name) == self.chosen_agent.as_ref());
        (self.chosen_model.as_deref())
            .or_else(|| filled(&agent?.model))
            .or_else(|| filled(&self.saved.model))
            .or_else(|| filled(&options?.default_model))
    }

    pub fn agent(&self) -> Option<&str> {
        filled(self.chosen_agent.as_ref().unwrap_or(&self.saved.agent))
    }

    pub fn usage(&self) -> Usage {
        self.saved.usage
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub fn update(&mut self, world: &World) {
        self.completion.update(&self.composer, world);
    }

    pub fn draw_body(&mut self, frame: &mut Frame<'_>, area: Rect, world: &World) {
        if !self.transcript.is_empty() {
            self.transcript.draw(frame, area);
        } else if self.wanted.is_none() && self.loading.is_none() {
            // What does not fit gives way a whole section at a time.
            let rows = text::wrap_all(&welcome::lines(self, world), area.width.into());
            let ends =
                (0..=rows.len()).filter(|at| rows.get(*at).is_none_or(|row| row.width() == 0));
            let end = ends.take_while(|at| *at < area.height.into()).last().unwrap_or(0);
            widgets::put(frame, area, &rows[..end]);
        }
    }

    /// What is under way, and what waits for it.
    fn activity(&self, width: u16) -> Vec<Line<'static>> {
        let working = self.run.iter().map(|run| {
            let elapsed = run.began.elapsed();
            let mut line = Line::from(vec![
                Span::styled(format!("{} ", theme::spinner(elapsed)), theme::ACCENT),
                Span::raw(format!("Working, {}  ", words::duration(elapsed.as_secs()))),
            ]);
            line.extend(widgets::hints(&[("Esc", "cancel")]).spans);
            line
        });
        let queued = self.queue.iter().take(MOST_QUEUED_SHOWN);
        let queued = queued.map(|draft| {
            Line::styled(format!("  next: {}", words::summary(&draft.shown)), theme::DIM)
        });
        working.chain(queued).map(|line| text::fit(&line, width.into())).collect()
    }

    fn foot_parts(&self, screen: Rect) -> [u16; 3] {
        let activity = self.activity(0).len() as u16;
        [activity, self.completion.height().min(screen.height / 3), self.composer.height(screen)]
    }

    pub fn foot_height(&self, screen: Rect) -> u16 {
        self.foot_parts(screen).iter().sum()
    }

    pub fn draw_foot(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let heights = self.foot_parts(frame.area()).map(Constraint::Length);
        let [activity, completion, composer] = Layout::vertical(heights).areas(area);
        let activity = activity.inner(Margin::new(1, 0));
        widgets::put(frame, activity, &self.activity(activity.width));
        self.completion.draw(frame, completion.inner(Margin::new(2, 0)));
        let hints: &[_] = if self.leaving {
            &[("Ctrl-C", "again to leave")]
        } else if self.completion.has_choice() {
            &[("↑↓", "choose"), ("Tab", "complete"), ("Enter", "use"), ("Esc", "close")]
        } else if self.transcript.is_scrolled() {
            &[("Ctrl-End", "back to the latest")]
        } else {
            &[]
        };
        self.composer.draw(frame, composer, hints);
    }
}
