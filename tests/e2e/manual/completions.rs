//! Shell completion and man pages.

use clarvis_tests::Sandbox;
use serde_json::json;

/// What a shell is offered for the last word of `line`, without descriptions or flags.
fn offered(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let asked = sandbox.clarvis(&["--", "clarvis"]).args(line.split(' '));
    let output = asked.env("CLARVIS_COMPLETE", "fish").run().success();
    assert_eq!(output.stderr, "");
    let names = output.stdout.lines().filter_map(|line| line.split('\t').next());
    names.filter(|name| !name.starts_with('-')).map(str::to_owned).collect()
}

#[test]
fn names_come_from_the_cache_and_start_nothing() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("docs", &["--tool", "search", "--tool", "fetch"], json!({}));
    sandbox.run(&["daemon", "start"]).success();
    for command in ["get", "tools", "logs", "reconnect", "login", "disable", "remove", "serve"] {
        assert_eq!(offered(&sandbox, &format!("mcp {command} d")), ["docs"], "{command}");
    }
    assert!(offered(&sandbox, "mcp call ").is_empty());
    assert!(journal.starts().is_empty());

    for list in ["tools", "prompts", "resources"] {
        sandbox.run(&["mcp", list]).success();
    }
    sandbox.run(&["daemon", "restart"]).success();
    let starts = journal.starts();
    assert_eq!(offered(&sandbox, "mcp call docs.s"), ["docs.search"]);
    assert_eq!(offered(&sandbox, "mcp prompt docs.g"), ["docs.greet"]);
    assert_eq!(offered(&sandbox, "mcp prompt docs.greet "), ["name=", "style="]);
    assert_eq!(offered(&sandbox, "mcp read docs fixture://n"), ["fixture://note"]);
    assert_eq!(offered(&sandbox, "--session s mcp call docs.f"), ["docs.fetch"]);
    assert_eq!(journal.starts(), starts);
    assert_eq!(sandbox.run(&["session", "list", "--json"]).stdout.find("\"s\""), None);
}

#[test]
fn the_workspace_on_the_line_counts() {
    let sandbox = Sandbox::new();
    let other = sandbox.new_workspace("other");
    sandbox.clarvis(&["mcp", "add", "db", "--", "db-server"]).cwd(other).run().success();
    assert_eq!(offered(&sandbox, "mcp get "), ["sample"]);
    assert_eq!(offered(&sandbox, "--workspace ../other mcp get "), ["db"]);
    assert_eq!(offered(&sandbox, "mcp get --workspace ../other d"), ["db"]);
}

#[test]
fn a_servers_words_stay_text() {
    let sandbox = Sandbox::new();
    let loud = json!({"name": "loud", "description": "a\u{1b}[2J\tb\nc", "inputSchema": {}});
    let switches = ["--tool", "a;b", "--tool", "$(b)", "--tool-json", &loud.to_string()];
    sandbox.add_fixture("odd", &switches, json!({"resources": false}));
    sandbox.run(&["mcp", "tools"]).success();
    assert_eq!(offered(&sandbox, "mcp call odd."), ["odd.loud"]);
    let asked = sandbox.clarvis(&["--", "clarvis", "mcp", "call", "odd."]);
    asked.env("CLARVIS_COMPLETE", "fish").run().stdout_has("odd.loud\ta").lacks("\u{1b}");
}

#[test]
fn commands_complete_when_the_daemon_cannot_start() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home(), "a file where the home should be");
    assert_eq!(offered(&sandbox, "doc"), ["doctor"]);
    assert!(offered(&sandbox, "mcp call ").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_a_tool_and_its_arguments() {
    let sandbox = Sandbox::new();
    sandbox.run(&["mcp", "tools"]).success();
    let script = r#"
        PATH=${0%/*}:$PATH
        source <(clarvis completions bash)
        COMP_WORDS=(clarvis "$@") COMP_CWORD=$#
        _clap_complete_clarvis clarvis "${@: -1}"
        echo "${COMPREPLY[@]}""#;
    let complete = |line: &str| {
        let bash = sandbox.command("bash").args(["-c", script]).arg(sandbox.program("clarvis"));
        bash.args(line.split(' ')).run().text()
    };
    assert_eq!(complete("mcp call sample.e"), "sample.explain_exit_code");
    assert_eq!(complete("mcp call sample.explain_exit_code c"), "code=");
}

#[test]
fn each_shell_has_a_script() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        sandbox.run(&["completions", shell]).success().stdout_has("CLARVIS_COMPLETE");
    }
    sandbox.run(&["completions", "csh"]).exits(2).stderr_has("bash");
}

#[test]
fn each_command_has_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.run(&["completions", "--man-pages", "man/man1"]).success();
    let page = |name| std::fs::read_to_string(sandbox.workspace().join("man/man1").join(name));
    assert!(page("clarvis.1").unwrap().contains(r"clarvis\-doctor(1)"));
    assert!(page("clarvis-mcp-call.1").unwrap().contains("SERVER.TOOL"));
}
