//! The list of slash commands.

#[derive(Clone, Copy)]
pub enum Command {
    Help,
    Mcp,
    Tools,
    Activity,
    Model,
    Agent,
    Clear,
    Resume,
    Search,
    Results,
    Copy,
    Permissions,
    Changes,
    WorkspaceTrust,
    Login,
    Logout,
    Reconnect,
    Extensions,
    Mouse,
    Quit,
}

/// Each command, with its name and what it does.
pub const COMMANDS: &[(Command, &str, &str)] = &[
    (Command::Help, "help", "Show keys and commands"),
    (Command::Mcp, "mcp", "Browse servers, or one; call tools and read resources"),
    (Command::Tools, "tools", "Search the tools of every server"),
    (Command::Activity, "activity", "Watch every host's calls, and each server's load"),
    (Command::Model, "model", "Choose the model, or name one as provider/model"),
    (Command::Agent, "agent", "Choose the agent, or name one"),
    (Command::Clear, "clear", "Start a new conversation"),
    (Command::Resume, "resume", "Continue a saved conversation"),
    (Command::Search, "search", "Search this conversation"),
    (Command::Results, "results", "Read all of a tool's result"),
    (Command::Copy, "copy", "Copy the last answer to the clipboard"),
    (Command::Permissions, "permissions", "List and remove allow, ask and deny rules"),
    (Command::Changes, "changes", "Review and accept tools that a server changed"),
    (
        Command::WorkspaceTrust,
        "workspace-trust",
        "Review, approve or revoke this workspace's settings",
    ),
    (Command::Login, "login", "Log in to a remote server"),
    (Command::Logout, "logout", "Forget a server's login"),
    (Command::Reconnect, "reconnect", "Reconnect a server, or all that are not working"),
    (Command::Extensions, "extensions", "Show servers, plugins and hooks"),
    (Command::Mouse, "mouse", "Switch the mouse between scrolling and selecting text"),
    (Command::Quit, "quit", "Leave"),
];

pub fn find(name: &str) -> Option<Command> {
    let name = if name == "exit" { "quit" } else { name };
    COMMANDS.iter().find(|(_, known, _)| *known == name).map(|(command, ..)| *command)
}

/// The known name that `word` is probably a misspelling of.
pub fn closest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let closest = known.map(|name| (strsim::osa_distance(word, name), name)).min();
    closest.filter(|(distance, _)| *distance <= 2).map(|(_, name)| name)
}
