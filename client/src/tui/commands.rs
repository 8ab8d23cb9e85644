//! Slash commands.

use clarvis_proto::v1::{ServerRequest, ServerState};
use ratatui::text::{Line, Span};

use super::app::{App, Effect};
use super::screens::{self, Page};
use super::terminal::Mouse;
use super::widgets::{text, theme};
use crate::{clients, words};

pub struct Command {
    pub name: &'static str,
    pub about: &'static str,
    /// Takes what was typed after the name.
    pub run: fn(&mut App, &str),
}

const fn command(name: &'static str, about: &'static str, run: fn(&mut App, &str)) -> Command {
    Command { name, about, run }
}

pub const COMMANDS: &[Command] = &[
    command("help", "Show keys and commands", |app, _| app.open(help())),
    command("model", "Choose the model, or name one as provider/model", |app, name| match name {
        "" => app.open(screens::models()),
        name => app.use_model(name),
    }),
    command("agent", "Choose the agent, or name one", |app, name| match name {
        "" => app.open(screens::agents()),
        name => app.use_agent(name),
    }),
    command("clear", "Start a new conversation", |app, _| app.clear_conversation()),
    command("resume", "Continue a saved conversation", |app, id| match id {
        "" => app.open(screens::conversations()),
        id => app.load_conversation(id),
    }),
    command("mcp", "Browse servers and their tools, prompts and resources", |app, _| {
        app.open(screens::Servers::default());
    }),
    command("extensions", "Show servers, plugins and hooks", |app, _| app.open(screens::hub())),
    command("workspace-trust", "Review, approve or revoke this workspace's settings", |app, _| {
        app.open(screens::Trust::default());
    }),
    command("reconnect", "Reconnect a server, or all that are not working", reconnect),
    command("copy", "Copy the last answer to the clipboard", copy),
    command("mouse", "Switch the mouse between scrolling and selecting text", mouse),
    command("quit", "Leave", |app, _| app.effects.push(Effect::Quit(Ok(())))),
];

pub fn find(name: &str) -> Option<&'static Command> {
    let name = if name == "exit" { "quit" } else { name };
    COMMANDS.iter().find(|command| command.name == name)
}

const KEYS: &[(&str, &str)] = &[
    ("Enter", "Send; during a run, send when it ends"),
    ("Shift-Enter", "New line; also Alt-Enter, Ctrl-J, or \\ and Enter"),
    ("↑ ↓", "Earlier and later prompts"),
    ("/  @", "Complete a command or an MCP prompt; attach a resource"),
    ("PgUp PgDn", "Scroll; Ctrl-Home and Ctrl-End go to the ends"),
    ("Ctrl-O", "Expand or fold all tool calls; a click does one"),
    ("Esc, Ctrl-C", "Cancel the run"),
    ("Ctrl-Z, Ctrl-D", "Suspend; leave"),
];

fn help() -> Page {
    let row = |label: String, about: &'static str| {
        text::labelled(Span::styled(format!("  {label}"), theme::ACCENT), 18, about)
    };
    let mut lines = vec![text::heading("Commands")];
    lines.extend(COMMANDS.iter().map(|command| row(format!("/{}", command.name), command.about)));
    lines.push(row("/server.prompt".into(), "Send an MCP prompt; key=value fills an argument"));
    lines.extend([Line::default(), text::heading("Keys")]);
    lines.extend(KEYS.iter().map(|(key, about)| row((*key).to_owned(), about)));
    Page::new("Help", lines)
}

pub fn reconnect(app: &mut App, name: &str) {
    let ailing = |state| matches!(state, ServerState::Disconnected | ServerState::Unavailable);
    let servers = app.world.servers.servers.iter().filter(|server| ailing(server.state()));
    let names = match name {
        "" => servers.map(|server| server.name.clone()).collect(),
        name => vec![name.to_owned()],
    };
    app.notices.say(match &names[..] {
        [] => {
            "No server is disconnected or unavailable. /reconnect NAME restarts one anyway.".into()
        }
        names => format!("Reconnecting {}…", names.join(", ")),
    });
    for name in names {
        app.perform(async move |call| {
            let request = ServerRequest { session: call.session(), server: name.clone() };
            let list = call.result(clients::mcp(&call.link).reconnect(request)).await?;
            let server = list.servers.into_iter().find(|server| server.name == name);
            let tools = words::count(
                server.and_then(|server| server.tool_count).unwrap_or(0) as usize,
                "tool",
            );
            Ok(move |app: &mut App| {
                app.world.reconnections += 1;
                app.notices.say(format!("Reconnected {name}, with {tools}."));
            })
        });
    }
}

fn copy(app: &mut App, _: &str) {
    match app.chat.transcript.last_answer() {
        Some(answer) => {
            app.effects.push(Effect::Copy(crate::escape::block(&answer).into_owned()));
            app.notices.say("Asked the terminal to copy the last answer.");
        }
        None => app.notices.say("There is no answer to copy."),
    }
}

fn mouse(app: &mut App, _: &str) {
    let (mouse, message) = match app.mouse {
        Mouse::Captured => (Mouse::Released, "The mouse now selects text."),
        Mouse::Released => (Mouse::Captured, "The mouse now scrolls. Hold Shift to select text."),
    };
    app.mouse = mouse;
    app.effects.push(Effect::Mouse(mouse));
    app.notices.say(message);
}
