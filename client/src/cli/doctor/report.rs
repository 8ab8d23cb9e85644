//! The findings, and how they are printed.

use std::fmt::Write;
use std::path::{MAIN_SEPARATOR, Path};

use clarvis_proto::v1::{Finding, Problem, Severity};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::output::{self, BAD, BOLD, CAUTION, GOOD, paint};
use crate::words;

pub struct Report {
    findings: Vec<Finding>,
    /// The user's home, which has their name in it, and a separator.
    home: Option<String>,
}

impl Report {
    pub fn new(user_home: &Path) -> Self {
        let home = user_home.parent().map(|_| format!("{}{MAIN_SEPARATOR}", user_home.display()));
        Self { findings: Vec::new(), home }
    }

    pub fn fine(&mut self, topic: &str, message: String) {
        self.add(topic, Severity::Ok, Problem { message, ..Problem::default() });
    }

    pub fn warning(&mut self, topic: &str, failure: Failure) {
        self.add(topic, Severity::Warning, failure.problem().clone());
    }

    pub fn error(&mut self, topic: &str, failure: Failure) {
        let mut problem = failure.problem().clone();
        if problem.hint.is_empty() {
            problem.hint = "see `clarvis daemon logs`".to_owned();
        }
        self.add(topic, Severity::Error, problem);
    }

    fn add(&mut self, topic: &str, severity: Severity, problem: Problem) {
        let (topic, severity, problem) = (topic.to_owned(), severity.into(), Some(problem));
        self.findings.push(Finding { topic, severity, problem });
    }

    pub fn extend(&mut self, findings: Vec<Finding>) {
        self.findings.extend(findings);
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity() == severity).count()
    }

    pub fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }

    /// Writes `~` for the user's home at the start of a path, unless a quote would keep a shell
    /// from expanding it.
    fn shortened(&self, text: &str) -> String {
        let Some(home) = &self.home else { return text.to_owned() };
        let (mut short, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices(home) {
            let before = text[..start].chars().next_back();
            if before.is_none_or(|c| c.is_whitespace() || "`(:;".contains(c)) {
                let _ = write!(short, "{}~{MAIN_SEPARATOR}", &text[done..start]);
                done = start + home.len();
            }
        }
        short + &text[done..]
    }

    pub fn print(&self) -> Result<()> {
        let mut out = String::new();
        for findings in self.findings.chunk_by(|one, next| one.topic == next.topic) {
            let _ = writeln!(out, "{}", paint(BOLD, &findings[0].topic));
            for finding in findings {
                let style = match finding.severity() {
                    Severity::Ok => GOOD,
                    Severity::Error => BAD,
                    Severity::Warning | Severity::Unspecified => CAUTION,
                };
                let problem = finding.problem.clone().unwrap_or_default();
                let text = output::diagnostic(style, label(finding), &problem);
                let _ = writeln!(out, "  {}", text.replace('\n', "\n  "));
            }
        }
        let summary = match (self.count(Severity::Error), self.count(Severity::Warning)) {
            (0, 0) => "No problems found. No server was started: `clarvis mcp list --check` tries \
                       them."
                .to_owned(),
            (errors, warnings) => {
                format!("{}, {}.", words::count(errors, "error"), words::count(warnings, "warning"))
            }
        };
        output::line(format!("{}\n{summary}", self.shortened(&out)))
    }

    pub fn print_json(&self) -> Result<()> {
        let findings = self.findings.iter().map(|finding| {
            let problem = finding.problem.clone().unwrap_or_default();
            let text = |text: &str| (!text.is_empty()).then(|| self.shortened(text));
            json!({
                "topic": finding.topic,
                "severity": label(finding),
                "message": text(&problem.message),
                "source": problem.location.as_ref().and_then(|at| text(&words::source(at))),
                "server": text(&problem.server),
                "fix": text(&problem.hint),
            })
        });
        output::json(&json!({
            "errors": self.count(Severity::Error),
            "warnings": self.count(Severity::Warning),
            "findings": findings.collect::<Value>(),
        }))
    }
}

fn label(finding: &Finding) -> &'static str {
    match finding.severity() {
        Severity::Ok => "ok",
        Severity::Error => "error",
        Severity::Warning | Severity::Unspecified => "warning",
    }
}
