//! The TUI's state, and who gets each key and each part of the screen.

use std::collections::VecDeque;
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
use super::notices::Notices;
use super::screens::{self, Screen, Step};
use super::tasks::{Call, Session, Task};
use super::terminal::Mouse;
use super::widgets::{self, is_control};
use super::world::{Fetch, World};
use super::{connection, status};
use crate::clients;
use crate::context::RunFlags;
use crate::failure::Result;

const ANIMATION: Duration = Duration::from_millis(100);
/// A question waits for this long a pause in typing, so that no stray letter answers it.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
/// With a draft in the composer, a key this soon after a question appears was meant for the draft.
const REACTION: Duration = Duration::from_millis(400);
const WHEEL_ROWS: isize = 3;

/// What only the loop can do.
pub enum Effect {
    Quit(Result<()>),
    Suspend,
    Redraw,
    Copy(String),
    Mouse(Mouse),
}

/// A screen that the person did not ask for.
struct Interruption {
    /// A question's id, and the request that brought it.
    question: Option<(String, Weak<()>)>,
    screen: Box<dyn Screen>,
}

pub struct App {
    pub world: World,
    pub chat: Chat,
    pub notices: Notices,
    pub effects: Vec<Effect>,
    pub mouse: Mouse,
    /// Over the conversation, the last on top.
    pub screens: Vec<Box<dyn Screen>>,
    waiting: VecDeque<Interruption>,
    /// Over everything.
    interruption: Option<Interruption>,
    interrupted: Instant,
    last_key: Option<Instant>,
    options: Fetch<RunOptions>,
    _connection: Task,
}

impl App {
    pub fn new(options: SessionOptions, flags: RunFlags) -> Self {
        let world = World::default();
        // A login never holds up a run here.
        let login = match options.login() {
            LoginMode::Wait => LoginMode::Background,
            other => other,
        };
        let options = SessionOptions { can_ask: true, login: login.into(), ..options };
        Self {
            _connection: world.tasks.spawn(async |post| connection::maintain(options, post).await),
            world,
            chat: Chat::new(flags),
            notices: Notices::default(),
            effects: Vec::new(),
            mouse: Mouse::Captured,
            screens: Vec::new(),
            waiting: VecDeque::new(),
            interruption: None,
            interrupted: Instant::now(),
            last_key: None,
            options: Fetch::default(),
        }
    }

    pub fn open(&mut self, screen: impl Screen + 'static) {
        self.screens.push(Box::new(screen));
    }

    /// Makes a request that the person asked for. Its outcome is an update, or else a notice.
    pub fn perform<U: FnOnce(&mut Self) + 'static>(
        &mut self,
        request: impl AsyncFnOnce(Call) -> Result<U> + 'static,
    ) {
        let task = self.world.request(async |mut call| match request(call.clone()).await {
            Ok(update) => call.post.send(update).await,
            Err(failure) => call.post.send(move |app| app.notices.problem(failure.problem())).await,
        });
        match task {
            Some(task) => task.detach(),
            None => self.notices.say("Not connected to the daemon yet. Try again in a moment."),
        }
    }

    pub fn connected(&mut self, session: Session, servers: ServerList) {
        if self.world.revision > 0 {
            self.notices.say("Reconnected to the daemon.");
        } else if servers.trust() == TrustState::Pending {
            let screen = Box::new(screens::Trust::default());
            self.waiting.push_back(Interruption { question: None, screen });
        }
        self.world.session = Some(session);
        self.servers_changed(servers);
        self.advance();
    }

    /// True until the daemon has said which models there are, or has failed to.
    pub fn awaits_options(&self) -> bool {
        self.world.options.is_none() && self.options.is_waiting()
    }

    pub fn disconnected(&mut self) {
        self.world.session = None;
        self.notices.say("The daemon went away. Reconnecting…");
    }

    pub fn servers_changed(&mut self, servers: ServerList) {
        let before = &self.world.servers;
        if self.world.revision > 0
            && before.trust != servers.trust
            && servers.trust() == TrustState::Pending
        {
            self.notices.say("This workspace's own settings await your approval: /workspace-trust");
        }
        if let Some(problem) = servers.broken.as_ref().filter(|_| servers.broken != before.broken) {
            self.notices.problem(problem);
        }
        servers.warnings.iter().for_each(|warning| self.notices.warn(warning));
        self.world.servers = servers;
        self.world.revision += 1;
    }

    pub fn activity(&mut self, activity: Activity, request: Weak<()>) {
        match activity.kind {
            Some(activity::Kind::Warning(problem)) => self.notices.warn(&problem),
            Some(activity::Kind::Login(prompt)) => self.notices.login(&prompt),
            Some(activity::Kind::LoginFinished(finished)) => self.notices.login_finished(&finished),
            Some(activity::Kind::Question(question)) => {
                let id = question.id.clone();
                if let Some(screen) = screens::question(self, question) {
                    self.waiting.push_back(Interruption { question: Some((id, request)), screen });
                }
            }
            Some(activity::Kind::QuestionWithdrawn(id)) => {
                self.drop_questions(|asked, _| asked == id)
            }
            // A server's state already shows that it is starting, and a card shows its progress.
            Some(activity::Kind::Starting(_) | activity::Kind::Progress(_)) | None => {}
        }
    }

    fn drop_questions(&mut self, is_over: impl Fn(&str, &Weak<()>) -> bool) {
        let over = |one: &Interruption| {
            one.question.as_ref().is_some_and(|(id, request)| is_over(id, request))
        };
        self.waiting.retain(|one| !over(one));
        self.interruption.take_if(|one| over(one));
    }

    /// When the screen next changes by itself, if it ever does.
    pub fn next_change(&self, drawn: Instant) -> Option<Instant> {
        let held_back = self.interruption.is_none() && !self.waiting.is_empty();
        let animated = held_back || (self.chat.is_running() && self.interruption.is_none());
        animated.then(|| drawn + ANIMATION).into_iter().chain(self.notices.next_expiry()).min()
    }

    fn top(&mut self) -> (Option<&mut Box<dyn Screen>>, &World) {
        let interruption = self.interruption.as_mut().map(|one| &mut one.screen);
        (interruption.or(self.screens.last_mut()), &self.world)
    }

    /// False when the event changes nothing.
    pub fn input(&mut self, event: Event) -> bool {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => {
                let text = text.replace("\r\n", "\n").replace('\r', "\n");
                match self.top().0 {
                    Some(screen) => screen.paste(&text),
                    None => self.chat.composer.paste(&text),
                }
            }
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::ScrollUp => self.wheel(-WHEEL_ROWS),
                MouseEventKind::ScrollDown => self.wheel(WHEEL_ROWS),
                MouseEventKind::Down(MouseButton::Left) if self.top().0.is_none() => {
                    self.chat.transcript.click(mouse.row);
                }
                _ => return false,
            },
            Event::Resize(..) => {}
            _ => return false,
        }
        true
    }

    fn wheel(&mut self, rows: isize) {
        let key = if rows < 0 { KeyCode::Up } else { KeyCode::Down };
        match self.top().0 {
            Some(_) => (0..rows.abs()).for_each(|_| self.key(key.into())),
            None => self.chat.transcript.scroll(rows),
        }
    }

    fn key(&mut self, mut key: KeyEvent) {
        if is_control(key, 'z') {
            return self.effects.push(Effect::Suspend);
        }
        if is_control(key, 'l') {
            return self.effects.push(Effect::Redraw);
        }
        if self.interruption.is_none() {
            let ends_typing = matches!(key.code, KeyCode::Enter | KeyCode::Esc);
            self.last_key = (!ends_typing).then(Instant::now);
        } else if is_control(key, 'c') && self.chat.is_running() {
            return self.cancel_run();
        } else if !self.chat.composer.is_empty() && self.interrupted.elapsed() < REACTION {
            return;
        }
        let (Some(screen), world) = self.top() else { return self.chat_key(key) };
        if is_control(key, 'c') {
            key = KeyCode::Esc.into();
        }
        match screen.key(key, world) {
            Step::Stay => {}
            Step::Close => self.close(),
            Step::Do(update) => update(self),
            Step::Finish(update) => {
                self.close();
                update(self);
            }
        }
    }

    fn close(&mut self) {
        if self.interruption.take().is_none() {
            self.screens.pop();
        }
    }

    /// Takes in answers that have arrived, and starts the requests that the next frame needs.
    fn update(&mut self) {
        let options = self.options.poll(&self.world, self.world.revision, async |call| {
            let request = RunOptionsRequest { session: call.session() };
            Ok(clients::runs(&call.link).get_run_options(request).await?.into_inner())
        });
        if let Some(answer) = options {
            self.world.options = answer.ok().or(self.world.options.take());
            self.advance();
        }
        self.drop_questions(|_, request| request.strong_count() == 0);
        if self.interruption.is_none()
            && self.last_key.is_none_or(|at| at.elapsed() >= TYPING_PAUSE)
        {
            (self.interruption, self.interrupted) = (self.waiting.pop_front(), Instant::now());
        }
        match self.top() {
            (Some(screen), world) => screen.update(world),
            (None, _) => self.chat.update(&self.world),
        }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        self.update();
        let area = frame.area();
        let inset = Margin::new(1, 0);
        let text_width = usize::from(area.inner(inset).width);
        let notices = self.notices.rows(text_width);
        let notice_rows = (notices.len() as u16).min(area.height / 3);
        let panel = self.top().0.map(|screen| screen.panel_height(area.width));
        let foot = match panel {
            None => self.chat.foot_height(area),
            Some(None) => 0,
            Some(Some(rows)) => rows.min(area.height.saturating_sub(notice_rows + 1)),
        };
        let heights = [notice_rows, foot, 1].map(Constraint::Length);
        let [body, notice_area, foot, status] =
            Layout::vertical([Constraint::Fill(1)].into_iter().chain(heights)).areas(area);

        if panel != Some(None) {
            self.chat.draw_body(frame, body.inner(inset), &self.world);
        }
        widgets::put(
            frame,
            notice_area.inner(inset),
            &notices[notices.len() - usize::from(notice_rows)..],
        );
        let place = if panel == Some(None) { body } else { foot };
        match self.top() {
            (Some(screen), world) => screen.draw(frame, place, world),
            (None, _) => self.chat.draw_foot(frame, place),
        }
        if self.interruption.is_some() {
            widgets::emphasize(frame, place);
        }
        widgets::put(
            frame,
            status.inner(inset),
            [&status::line(&self.chat, &self.world, text_width)],
        );
    }
}
