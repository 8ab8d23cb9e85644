//! `/permissions`: the rules that allow, ask about or deny calls.

use clarvis_proto::v1::settings_client::SettingsClient;
use clarvis_proto::v1::{
    ListPermissionsRequest, PermissionAction, PermissionRequest, PermissionRule,
};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::confirm::Confirm;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::message::{Effect, Message};
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::widgets::dialog::Dialog;
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, text, theme};
use crate::words;

const DETAIL_ROWS: u16 = 3;

struct Row {
    id: String,
    rule: PermissionRule,
}

fn action(rule: &PermissionRule) -> Span<'static> {
    match rule.action() {
        PermissionAction::Allow => Span::styled("allow", theme::GOOD),
        PermissionAction::Ask => Span::styled("ask", theme::CAUTION),
        PermissionAction::Deny => Span::styled("deny", theme::BAD),
        PermissionAction::Unspecified => Span::raw("unknown"),
    }
}

impl Item for Row {
    const HEADINGS: &[&str] = &["RULE", "TOOLS", "SCOPE", ""];

    fn id(&self) -> &str {
        &self.id
    }

    fn cells(&self) -> Vec<Span<'_>> {
        let rule = &self.rule;
        let note = if rule.in_effect { "" } else { "not in effect" };
        vec![
            action(rule),
            rule.glob.as_str().into(),
            words::scope(rule.scope()).into(),
            Span::styled(note, theme::DIM),
        ]
    }
}

#[derive(Default)]
pub struct Permissions {
    fetch: Fetch<Vec<PermissionRule>>,
    list: List<Row>,
}

fn location(rule: &PermissionRule) -> Line<'static> {
    Line::styled(rule.source.as_ref().map(words::location).unwrap_or_default(), theme::ACCENT)
}

impl Screen for Permissions {
    fn update(&mut self, daemon: &DaemonState) {
        let answer = self.fetch.poll(daemon, daemon.revision, async |client| {
            let request = ListPermissionsRequest { session: client.session() };
            Ok(SettingsClient::new(client.link).list_permissions(request).await?.into_inner().rules)
        });
        let row = |rule: PermissionRule| Row {
            id: format!("{} {} {}", rule.scope, rule.action, rule.glob),
            rule,
        };
        match answer {
            Some(Ok(rules)) => self.list.set(rules.into_iter().map(row).collect()),
            Some(Err(failure)) => daemon.report(&failure),
            None => {}
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let hints = [("d", "remove"), ("e", "edit its file"), ("/", "filter"), ("Esc", "back")];
        let inner = widgets::boxed(frame, area, "Permissions", self.list.hints().unwrap_or(&hints));
        let empty = "There are no rules, so each of a model's calls is asked about.";
        let empty = if self.fetch.is_waiting() { LOADING } else { empty };
        let detail: Vec<_> =
            self.list.selected().map(|row| location(&row.rule)).into_iter().collect();
        self.list.draw_with_detail(frame, inner, empty, DETAIL_ROWS, &detail);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        if self.list.key(key) {
            return Step::Stay;
        }
        match (key.code, self.list.selected().map(|row| &row.rule)) {
            (KeyCode::Esc | KeyCode::Char('q'), _) => return Step::Close,
            (KeyCode::Char('d') | KeyCode::Delete, Some(rule)) => {
                return Step::open(confirm_removal(rule.clone()));
            }
            (KeyCode::Char('e'), Some(PermissionRule { source: Some(source), .. })) => {
                daemon.post(Effect::Edit(source.clone()));
            }
            _ => {}
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.list.paste(text);
    }
}

fn confirm_removal(rule: PermissionRule) -> impl Screen {
    let name = format!("{} {}", action(&rule), rule.glob);
    let body = vec![text::heading(&name), location(&rule)];
    let dialog =
        Dialog::new("Remove this rule?", body, vec![(true, "Remove"), (false, "Keep")], "keep");
    Confirm::new(dialog, move |daemon, answer| {
        if answer != Some(true) {
            return;
        }
        let (name, PermissionRule { action, glob, scope, .. }) = (name.clone(), rule.clone());
        daemon.perform(async move |mut client| {
            let request = PermissionRequest { session: client.session(), scope, action, glob };
            let edit =
                SettingsClient::new(client.link).remove_permission(request).await?.into_inner();
            for warning in edit.warnings {
                client.outbox.send(Message::Problem(warning)).await;
            }
            Ok(Message::Say(format!("Removed the rule: {name}")))
        });
    })
}
