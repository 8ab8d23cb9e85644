//! Slash commands, MCP prompts and attachments.

use clarvis_tests::model::Reply;
use clarvis_tests::terminal::{Terminal, key};
use serde_json::json;

use crate::conversation::counting;
use crate::{Scene, ask};

#[test]
fn the_first_screen_helps_to_choose_a_model_and_loses_no_prompt() {
    let scene = Scene::new([Reply::text("hello there")]);
    scene.forget("default_model");
    scene.forget("mcpServers");
    let terminal = scene.open(&[]);
    scene.snapshot("welcome", terminal.wait("mcp add"));
    terminal.enter("hi").wait("scripted/model").wait("ollama/model");
    scene.snapshot("models", terminal.wait("1/9").wait("Choose a model first"));
    terminal.enter("scripted").wait("The next run uses scripted/model").wait("│ › hi");
    ask(&terminal, "", "hello there");
}

#[test]
fn commands_complete_without_starting_a_server() {
    let scene = Scene::new([]);
    let terminal = scene.open(&[]);
    scene.snapshot("completion", terminal.send("/").wait("Show keys"));
    scene.snapshot(
        "help",
        terminal.send("he").send(key::TAB).wait("› /help").enter("").wait("Shift-Enter"),
    );
    terminal.send(key::ESC).wait("0/1 connected");
    assert_eq!(scene.sandbox.daemon_status().unwrap()["processes"], json!([]));
    terminal.enter("/modle x").wait("did you mean /model?").wait("│ › /modle x");
}

#[test]
fn a_model_and_an_agent_can_be_chosen() {
    let scene = Scene::with(counting());
    let agent = "---\ndescription: Reviews changes\n---\nYou review.\n";
    scene.sandbox.write(scene.sandbox.home().join("agents/reviewer.md"), agent);
    let terminal = scene.open(&[]);
    terminal.enter("/model nonsense").wait("write provider/model").enter("/model scripted/other");
    scene.snapshot(
        "agents",
        terminal.wait("uses scripted/other").send(key::ESC).enter("/agent").wait("Reviews changes"),
    );
    terminal.send(key::ENTER).wait("scripted/other · agent reviewer");
    ask(&terminal, "one", "answer 1.");
    terminal.enter("/agent").wait("(none)").enter("(none)").wait_gone("agent reviewer");
    ask(&terminal, "two", "answer 2.");
    let requests = scene.model.requests();
    assert_eq!(requests[0].model, "other");
    assert_eq!([0, 1].map(|n| requests[n].system.contains("You review.")), [true, false]);
}

#[test]
fn conversations_are_cleared_resumed_and_continued() {
    let scene = Scene::with(counting());
    let mut terminal = scene.open(&[]);
    ask(&terminal, "about apples", "answer 1.");
    terminal.enter("/clear").wait_gone("apples");
    ask(&terminal, "about pears", "answer 1.");
    scene.snapshot("resume", terminal.enter("/resume").wait("about apples"));
    terminal.enter("apples").wait_gone("pears");
    ask(&terminal, "more", "answer 2.");
    terminal.enter("/copy").wait("copy the last answer").enter("/quit");
    assert_eq!(terminal.finish(), 0);
    assert!(terminal.received().contains("\x1b]52;c;YW5zd2VyIDIu\x07"));

    let farewell = terminal.text();
    let id = farewell.strip_prefix("To continue: clarvis --resume ").expect(&farewell);
    for (flags, answer) in [(&["--resume", id][..], "answer 3."), (&["--continue"], "answer 4.")] {
        let terminal = Terminal::start(scene.sandbox.clarvis(flags));
        terminal.wait("about apples");
        ask(&terminal, "again", answer);
    }
    Terminal::start(scene.sandbox.clarvis(&["--resume", "nothing"])).wait("`nothing`");
}

#[test]
fn a_prompt_is_a_command() {
    let scene = Scene::with(counting());
    let terminal = scene.open(&[]);
    ask(&terminal, "/fx.greet name=\"Ada L\"", "answer 1.");
    terminal.send("/gree").wait("Greets someone").send(key::ENTER).wait("Whom to greet");
    scene.snapshot("prompt_form", terminal.send("Grace").wait("│ Grace"));
    ask(terminal.enter("").enter(""), "", "answer 2.");
    ask(&terminal, "/etc/hosts is odd", "answer 3.");
    let prompts = ["Say hello to Ada L.", "Say hello to Grace.", "/etc/hosts is odd"];
    assert_eq!(scene.model.requests()[2].prompts(), prompts);
}

#[test]
fn a_resource_is_attached_with_at() {
    let scene = Scene::with(counting());
    let terminal = scene.open(&[]);
    scene.snapshot("resources_menu", terminal.send("Compare @").wait("fx: note"));
    terminal.enter("note").send("with @items").send(key::TAB);
    ask(&terminal, "7, please", "answer 1.");
    terminal.wait("+ fixture://items/7 from fx");
    let sent = scene.model.requests()[0].prompts().concat();
    assert!(sent.contains("A short note.") && sent.contains("item 7"), "{sent}");
}

#[test]
fn a_mention_of_no_server_is_pointed_out() {
    let scene = Scene::with(counting());
    scene
        .open(&[])
        .enter("Read @fz:fixture://note now")
        .wait("no server `fz`")
        .wait("did you mean @fx?");
}

#[test]
fn the_model_in_use_is_marked_and_can_be_saved_as_the_default() {
    let scene = Scene::new([]);
    let terminal = scene.open(&[]);
    terminal.enter("/model").wait("scripted/model").wait("● in use");
    terminal.send("scripted/other").send(key::CTRL_S).wait("Saved scripted/other as the default");
    scene.open(&[]).wait("scripted/other");
}

#[test]
fn the_first_screen_offers_setup_when_another_host_has_servers() {
    let scene = Scene::without_model();
    assert!(!scene.open(&[]).text().contains("clarvis setup"));
    let entries = json!({"mcpServers": {"docs": {"command": "fixture"}}});
    scene.sandbox.write(scene.sandbox.user_home().join(".cursor/mcp.json"), entries.to_string());
    scene.snapshot(
        "welcome_setup",
        scene.open(&[]).wait("Found 1 MCP server in Cursor").wait("clarvis setup"),
    );
}

#[test]
fn a_profile_narrows_the_browser_and_the_model() {
    let scene = Scene::with(counting());
    scene.sandbox.edit_user_settings(|settings| {
        settings["profiles"] = json!({"review": {"tools": ["fx.echo"]}})
    });
    let terminal = scene.open(&["--profile", "review"]);
    ask(terminal.wait("profile review"), "one", "answer 1.");
    let request = &scene.model.requests()[0];
    assert!(request.tool("echo").is_some() && request.tool("add").is_none());
    terminal.enter("/mcp fx").wait("[Tools 1]");
    let mut unknown = Terminal::start(scene.sandbox.clarvis(&["--profile", "nothing"]));
    assert_ne!(unknown.finish(), 0);
    assert!(unknown.text().contains("nothing"), "{}", unknown.text());
}

#[test]
fn a_second_tui_catches_up_before_it_sends() {
    let scene = Scene::with(counting());
    let first = scene.open(&[]);
    ask(&first, "one", "answer 1.");
    let second = Terminal::start(scene.sandbox.clarvis(&["--continue"]));
    ask(second.wait("answer 1."), "from elsewhere", "answer 2.");
    ask(&first, "three", "answer 3.");
    let text = first.text();
    assert!(text.find("from elsewhere").expect(&text) < text.find("three").unwrap());
    assert_eq!(scene.model.requests()[2].prompts(), ["one", "from elsewhere", "three"]);
}
