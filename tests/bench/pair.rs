//! The same work at the usual size and at ten times it.

use std::time::Duration;

use clarvis_tests::Sandbox;

use crate::cases::{let_settings_age, sandbox};
use crate::host::Host;
use crate::measure::{command, has, median, race, timed};
use crate::report::{Goal, Report};

/// For work that is proportional to the size, and for work that has nothing to do with it.
pub const LINEAR: Goal = Goal::Within(10.0);
pub const FLAT: Goal = Goal::Within(2.0);

/// Two sandboxes that differ only in how many of something they have.
pub struct Pair {
    sandboxes: [Sandbox; 2],
    usual: usize,
    noun: &'static str,
}

impl Pair {
    pub fn new(usual: usize, noun: &'static str, fill: impl FnMut(&Sandbox, usize)) -> Self {
        Self::of(sandbox, usual, noun, fill)
    }

    /// [`Pair::new`], with sandboxes of the caller's making.
    pub fn of(
        sandbox: impl Fn() -> Sandbox,
        usual: usize,
        noun: &'static str,
        mut fill: impl FnMut(&Sandbox, usize),
    ) -> Self {
        let sandboxes = [10 * usual, usual].map(|size| {
            let sandbox = sandbox();
            fill(&sandbox, size);
            sandbox
        });
        let_settings_age();
        Self { sandboxes, usual, noun }
    }

    /// Changes both sandboxes, without timing that.
    pub fn prepare(&self, change: impl Fn(&Sandbox)) {
        self.sandboxes.iter().for_each(change);
        let_settings_age();
    }

    pub fn time(
        &self,
        report: &mut Report,
        work: &str,
        goal: Goal,
        turn: impl Fn(&Sandbox) -> Duration,
    ) {
        self.time_sized(report, work, goal, |sandbox, _| turn(sandbox));
    }

    /// [`Pair::time`], for a turn that needs to know its sandbox's size.
    pub fn time_sized(
        &self,
        report: &mut Report,
        work: &str,
        goal: Goal,
        turn: impl Fn(&Sandbox, usize) -> Duration,
    ) {
        let [large, small] = &self.sandboxes;
        let [large, small] =
            race(5, [&mut || turn(large, 10 * self.usual), &mut || turn(small, self.usual)]);
        let work = format!("{work}, {} {}", 10 * self.usual, self.noun);
        report.compare(&work, large, &format!("{} {}", self.usual, self.noun), small, goal);
    }

    /// Times a command, whose output must have `expected`.
    pub fn run(&self, report: &mut Report, line: &str, expected: &str, goal: Goal) {
        let words: Vec<_> = line.split(' ').collect();
        let work = format!(
            "`{}`",
            words.iter().filter(|word| !word.contains('=')).copied().collect::<Vec<_>>().join(" ")
        );
        self.time(report, &work, goal, |sandbox| {
            median(3, || command(sandbox.clarvis(&words), has(expected)))
        });
    }

    /// Times commands that undo each other, one after the other.
    pub fn cycle(&self, report: &mut Report, work: &str, lines: &[&str], goal: Goal) {
        self.time(report, work, goal, |sandbox| lines.iter().map(|line| step(sandbox, line)).sum());
    }

    pub fn list_through_bridge(&self, report: &mut Report) {
        self.time(report, "Bridge, launch to tool list", LINEAR, |sandbox| {
            let bridge = sandbox.clarvis(&["mcp", "serve"]);
            timed(|| assert!(Host::connect(bridge).count_tools() >= self.usual))
        });
    }
}

/// Times a command, which must succeed.
pub fn step(sandbox: &Sandbox, line: &str) -> Duration {
    command(sandbox.clarvis(&line.split(' ').collect::<Vec<_>>()), |_| ())
}
