//! What each slash command does.

use super::browser::contents::Contents;
use super::browser::search::ToolSearch;
use super::browser::server;
use super::browser::servers::Servers;
use super::chat::Chat;
use super::command::{self, Command};
use super::daemon::DaemonState;
use super::message::{ChatMessage, Effect};
use super::prompts;
use super::screen::Step;
use super::screens::activity::ActivityView;
use super::screens::permissions::Permissions;
use super::screens::trust::Trust;
use super::screens::{changes, choices, extensions, help, login, results};

/// Runs a line that starts with `/`.
pub fn line(line: String, chat: &mut Chat, daemon: &DaemonState) -> Step {
    let (name, argument) = line[1..].split_once(char::is_whitespace).unwrap_or((&line[1..], ""));
    let Some(command) = command::find(name) else {
        prompts::look_up(daemon, line);
        return Step::Stay;
    };
    let conversation = &mut chat.conversation;
    match (command, argument.trim()) {
        (Command::Help, _) => return Step::open(help::page()),
        (Command::Mcp, "") => return Step::open(Servers::default()),
        (Command::Mcp, name) => return Step::open(Contents::new(name)),
        (Command::Tools, words) => return Step::open(ToolSearch::new(words)),
        (Command::Activity, words) => return Step::open(ActivityView::new(words)),
        (Command::Model, "") => return Step::open(choices::models(conversation.model(daemon))),
        (Command::Model, name) => daemon.post(ChatMessage::UseModel(name.into())),
        (Command::Agent, "") => return Step::open(choices::agents(conversation.agent())),
        (Command::Agent, name) => daemon.post(ChatMessage::UseAgent(name.into())),
        (Command::Clear, _) => conversation.clear(),
        (Command::Resume, "") => return Step::open(choices::conversations()),
        (Command::Resume, id) => daemon.post(ChatMessage::Resume(id.into())),
        (Command::Search, words) => chat.search(words),
        (Command::Results, _) => {
            let id = conversation.id().unwrap_or_default();
            return Step::open(results::picker(id, conversation.transcript.results()));
        }
        (Command::Copy, _) => match conversation.transcript.last_answer() {
            Some(answer) => {
                daemon.post(Effect::Copy(answer));
                daemon.say("Asked the terminal to copy the last answer.");
            }
            None => daemon.say("There is no answer to copy."),
        },
        (Command::Permissions, _) => return Step::open(Permissions::default()),
        (Command::Changes, name) => return changes::command(daemon, name),
        (Command::WorkspaceTrust, _) => return Step::open(Trust::default()),
        (Command::Login, name) => return login::log_in(daemon, name),
        (Command::Logout, name) => return login::log_out(daemon, name),
        (Command::Reconnect, name) => server::reconnect(daemon, name),
        (Command::Extensions, _) => {
            let page =
                extensions::page().with_key("c", "MCP browser", |_| Step::open(Servers::default()));
            return Step::open(page);
        }
        (Command::Mouse, _) => daemon.post(Effect::ToggleMouse),
        (Command::Quit, _) => daemon.post(Effect::Quit(Ok(()))),
    }
    Step::Stay
}
