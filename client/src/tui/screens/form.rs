//! A form as a screen, whose server may suggest values.

use clarvis_proto::v1::complete_request::Target;
use clarvis_proto::v1::{CompleteRequest, TextArgument};
use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::clients;
use crate::form::Reply;
use crate::json::JsonRef;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::form::Form;

type OnReply = Box<dyn Fn(&DaemonState, Reply) -> Step>;

pub struct FormScreen {
    form: Form,
    on_reply: OnReply,
    /// The server that completes the arguments, and what they are arguments of.
    completer: Option<(String, Target)>,
    /// The field and the text that were completed, and the values.
    suggestions: Fetch<((String, String), Vec<String>)>,
}

impl FormScreen {
    pub fn new(form: Form, on_reply: impl Fn(&DaemonState, Reply) -> Step + 'static) -> Self {
        Self { form, on_reply: Box::new(on_reply), completer: None, suggestions: Fetch::default() }
    }

    pub fn completing(self, server: &str, target: Target) -> Self {
        Self { completer: Some((server.to_owned(), target)), ..self }
    }
}

impl Screen for FormScreen {
    fn update(&mut self, daemon: &DaemonState) {
        let (Some((server, target)), Some(typed)) =
            (self.completer.clone(), self.form.focused_text())
        else {
            self.suggestions = Fetch::default();
            return;
        };
        let (asked, arguments) = (typed.clone(), self.form.other_texts());
        let answer = self.suggestions.poll(daemon, &typed, async move |client| {
            let argument = Some(TextArgument { name: asked.0.clone(), value: asked.1.clone() });
            let request = CompleteRequest {
                session: client.session(),
                server,
                target: Some(target),
                argument,
                arguments,
            };
            let result = client.result(clients::mcp(&client.link).complete(request)).await?;
            let values = JsonRef::from_daemon(&result.json)?
                .get("completion")
                .and_then(|it| it.get("values"));
            let values = values.into_iter().flat_map(JsonRef::elements).filter_map(JsonRef::text);
            Ok((asked, values.map(String::from).collect()))
        });
        // Most servers complete nothing, which is no reason for a notice.
        if let Some(Ok((asked, values))) = answer
            && asked == typed
        {
            self.form.suggest(values);
        }
    }

    fn panel_height(&mut self, width: u16) -> Option<u16> {
        Some(self.form.height(width))
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        self.form.draw(frame, area);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        self.form.key(key).map_or(Step::Stay, |reply| (self.on_reply)(daemon, reply))
    }

    fn paste(&mut self, text: &str) {
        self.form.paste(text);
    }
}
