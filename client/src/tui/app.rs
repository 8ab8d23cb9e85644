//! The TUI's state, and who gets each message, each key and each part of the screen.

use std::rc::Weak;
use std::time::{Duration, Instant};

use clarvis_proto::v1::{
    Activity, LoginMode, RunOptions, RunOptionsRequest, ServerList, SessionOptions, TrustState,
    activity,
};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin};

use super::chat::Chat;
use super::daemon::DaemonState;
use super::fetch::Fetch;
use super::message::{Effect, Message};
use super::notices::Notices;
use super::questions::Questions;
use super::screen::{Screen, Step};
use super::screens::page::Page;
use super::screens::trust::Trust;
use super::tasks::Task;
use super::widgets::{self, is_control};
use super::{connection, execute, prompts, status};
use crate::clients;
use crate::context::RunFlags;

const ANIMATION_INTERVAL: Duration = Duration::from_millis(100);
const WHEEL_ROWS: isize = 3;

pub struct App {
    pub daemon: DaemonState,
    /// Waiting for the loop.
    pub effects: Vec<Effect>,
    chat: Chat,
    notices: Notices,
    /// Over the conversation, the last on top.
    screens: Vec<Box<dyn Screen>>,
    /// Over the screens.
    questions: Questions,
    run_options: Fetch<RunOptions>,
    _connection: Task,
}

impl App {
    pub fn new(options: SessionOptions, flags: RunFlags) -> Self {
        let daemon = DaemonState::new(options.profile.clone());
        // A login never holds up a run here.
        let login = match options.login() {
            LoginMode::Wait => LoginMode::Background,
            other => other,
        };
        let options = SessionOptions { can_ask: true, login: login.into(), ..options };
        Self {
            _connection: daemon
                .tasks
                .spawn(async |outbox| connection::maintain(options, outbox).await),
            daemon,
            effects: Vec::new(),
            chat: Chat::new(flags),
            notices: Notices::default(),
            screens: Vec::new(),
            questions: Questions::default(),
            run_options: Fetch::default(),
        }
    }

    pub fn conversation_id(&self) -> Option<&str> {
        self.chat.conversation.id()
    }

    /// Handles `message`, and those that it leads to.
    pub fn handle(&mut self, message: Message) {
        self.daemon.post(message);
        self.handle_posted();
    }

    fn handle_posted(&mut self) {
        while let Some(message) = self.daemon.take_posted() {
            self.dispatch(message);
        }
    }

    fn dispatch(&mut self, message: Message) {
        match message {
            Message::Redraw => {}
            Message::Say(text) => self.notices.say(text),
            Message::Problem(problem) => self.notices.problem(&problem),
            Message::DismissNotices => self.notices.dismiss(),
            Message::Activity(activity, request) => self.activity(activity, request),
            Message::Connected(session, servers) => {
                if self.daemon.revision > 0 {
                    self.notices.say("Reconnected to the daemon.");
                } else if servers.trust() == TrustState::Pending {
                    self.questions.add_screen(Box::new(Trust::default()));
                }
                self.daemon.session = Some(session);
                self.servers_changed(servers);
            }
            Message::Disconnected => {
                self.daemon.session = None;
                self.notices.say("The daemon went away. Reconnecting…");
            }
            Message::Servers(servers) => self.servers_changed(servers),
            Message::ServerReconnected => self.daemon.reconnections += 1,
            Message::PromptsListed { line, prompts } => {
                self.step(prompts::resolve(&self.daemon, line, &prompts));
            }
            Message::PromptFilled(draft, purpose) => {
                let has_model = self.chat.conversation.model(&self.daemon).is_some();
                self.step(prompts::filled(&self.daemon, draft, purpose, has_model));
            }
            Message::CloseScreens => self.screens.clear(),
            Message::Chat(message) => {
                let step = self.chat.conversation.handle(message, &self.daemon);
                if self.screens.is_empty() {
                    self.step(step);
                }
            }
            Message::Effect(effect) => self.effects.push(effect),
        }
    }

    fn servers_changed(&mut self, servers: ServerList) {
        self.notices.servers_changed(&self.daemon, &servers);
        self.daemon.servers = servers;
        self.daemon.revision += 1;
    }

    fn activity(&mut self, activity: Activity, request: Weak<()>) {
        match activity.kind {
            Some(activity::Kind::Warning(problem)) => self.notices.warn(&problem),
            Some(activity::Kind::Login(prompt)) => self.notices.login(&prompt),
            Some(activity::Kind::LoginFinished(finished)) => self.notices.login_finished(&finished),
            Some(activity::Kind::Question(question)) => {
                self.questions.add(question, request, &self.daemon);
            }
            Some(activity::Kind::QuestionWithdrawn(id)) => self.questions.withdraw(&id),
            // A server's state already shows that it is starting, and a card shows its progress.
            Some(activity::Kind::Starting(_) | activity::Kind::Progress(_)) | None => {}
        }
    }

    fn step(&mut self, step: Step) {
        if matches!(step, Step::Close | Step::Replace(_)) {
            self.screens.pop();
        }
        if let Step::Open(screen) | Step::Replace(screen) = step {
            self.screens.push(screen);
        }
    }

    /// When the screen next changes by itself, if it ever does.
    pub fn next_change(&self, drawn: Instant) -> Option<Instant> {
        let animated = self.chat.conversation.is_running() && !self.questions.is_shown();
        let next_frame = animated.then(|| drawn + ANIMATION_INTERVAL);
        [next_frame, self.questions.next_due(), self.notices.next_expiry()]
            .into_iter()
            .flatten()
            .min()
    }

    /// The screen that has the keys, unless the conversation has them.
    fn top(&mut self) -> (Option<&mut Box<dyn Screen>>, &DaemonState) {
        (self.questions.shown().or(self.screens.last_mut()), &self.daemon)
    }

    /// False when the event changes nothing.
    pub fn input(&mut self, event: Event) -> bool {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => {
                let text = text.replace("\r\n", "\n").replace('\r', "\n");
                self.questions.note_typing(true);
                match self.top().0 {
                    Some(screen) => screen.paste(&text),
                    None => self.chat.paste(&text),
                }
            }
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::ScrollUp => self.wheel(-WHEEL_ROWS),
                MouseEventKind::ScrollDown => self.wheel(WHEEL_ROWS),
                MouseEventKind::Down(MouseButton::Left) if self.top().0.is_none() => {
                    self.chat.conversation.transcript.click(mouse.row);
                }
                _ => return false,
            },
            Event::Resize(..) => {}
            _ => return false,
        }
        self.handle_posted();
        true
    }

    fn wheel(&mut self, rows: isize) {
        let key = if rows < 0 { KeyCode::Up } else { KeyCode::Down };
        match self.top().0 {
            Some(_) => (0..rows.abs()).for_each(|_| self.key(key.into())),
            None => self.chat.conversation.transcript.scroll(rows),
        }
    }

    fn key(&mut self, key: KeyEvent) {
        if is_control(key, 'z') {
            return self.effects.push(Effect::Suspend);
        }
        if is_control(key, 'l') {
            return self.effects.push(Effect::Repaint);
        }
        let screen_key = if is_control(key, 'c') { KeyCode::Esc.into() } else { key };
        let conversation = &mut self.chat.conversation;
        if self.questions.is_shown() {
            if is_control(key, 'c') && conversation.is_running() {
                conversation.cancel_run();
            } else if conversation.composer.is_empty() || !self.questions.just_appeared() {
                self.questions.key(screen_key, &self.daemon);
            }
            return;
        }
        self.questions.note_typing(!matches!(key.code, KeyCode::Enter | KeyCode::Esc));
        let step = match self.screens.last_mut() {
            _ if is_control(key, 'n') => {
                self.notices.dismiss();
                Step::open(Page::new("Recent problems", self.notices.details()))
            }
            Some(screen) => screen.key(screen_key, &self.daemon),
            None => match self.chat.key(key, &self.daemon) {
                Some(command) => execute::line(command, &mut self.chat, &self.daemon),
                None => Step::Stay,
            },
        };
        self.step(step);
    }

    /// Takes in answers that have arrived, and starts the requests that the next frame needs.
    pub fn update(&mut self) {
        let daemon = &mut self.daemon;
        let options = self.run_options.poll(daemon, daemon.revision, async |client| {
            let request = RunOptionsRequest { session: client.session() };
            Ok(clients::runs(&client.link).get_run_options(request).await?.into_inner())
        });
        if let Some(Ok(options)) = options {
            daemon.run_options = Some(options);
        }
        // A run that fails for want of a model can say so only once the models are known.
        if daemon.run_options.is_some() || !self.run_options.is_waiting() {
            self.chat.conversation.start_next(daemon);
        }
        self.questions.update();
        self.chat.conversation.transcript.mark_awaiting(self.questions.approvals());
        loop {
            match self.top() {
                (Some(screen), daemon) => screen.update(daemon),
                (None, _) => self.chat.update(&self.daemon),
            }
            if self.screens.pop_if(|screen| screen.is_finished()).is_none() {
                break;
            }
        }
        self.handle_posted();
        self.notices.expire();
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let area = frame.area();
        let inset = Margin::new(1, 0);
        let text_width = usize::from(area.inner(inset).width);
        let notices = self.notices.rows(text_width);
        let notice_rows = (notices.len() as u16).min(area.height / 4);
        let panel = self.top().0.map(|screen| screen.panel_height(area.width));
        let foot = match panel {
            None => self.chat.foot_height(area),
            Some(None) => 0,
            Some(Some(rows)) => rows.min(area.height.saturating_sub(notice_rows + 1)),
        };
        let heights = [notice_rows, foot, 1].map(Constraint::Length);
        let [body, notice_area, foot, status] =
            Layout::vertical([Constraint::Fill(1)].into_iter().chain(heights)).areas(area);

        let is_full_screen = panel == Some(None);
        if !is_full_screen {
            // A panel that was opened from a whole screen is shown below that screen.
            let behind = self
                .screens
                .iter_mut()
                .rev()
                .find_map(|screen| screen.panel_height(area.width).is_none().then_some(screen));
            match behind {
                Some(screen) => screen.draw(frame, body, &self.daemon),
                None => self.chat.draw_body(frame, body.inner(inset), &self.daemon),
            }
        }
        let newest = &notices[notices.len() - usize::from(notice_rows)..];
        widgets::put(frame, notice_area.inner(inset), newest);
        let place = if is_full_screen { body } else { foot };
        match self.top() {
            (Some(screen), daemon) => screen.draw(frame, place, daemon),
            (None, _) => self.chat.draw_foot(frame, place),
        }
        self.questions.decorate(frame, place);
        let line = status::line(&self.chat.conversation, &self.daemon, text_width);
        widgets::put(frame, status.inner(inset), [&line]);
    }
}
