//! `docs/commands.md` is made from the command tree. `UPDATE_DOCS=1` writes it anew.

use std::fmt::Write;
use std::fs;

use clap::Command;
use clarvis_tests::installed::source;

const INTRODUCTION: &str = "\
# Commands

This is every command of `clarvis`. Add `--help` to one for its arguments and options. With no
command, `clarvis` opens [the TUI](tui.md), and `clarvis -p PROMPT` [asks a model](runs.md).

| Command | What it does |
|---|---|
";

fn help(text: Option<&clap::builder::StyledStr>) -> String {
    text.expect("every command and option has help").to_string().replace('|', r"\|")
}

fn add_commands(page: &mut String, path: &str, parent: &Command) {
    let shown = |command: &&Command| !command.is_hide_set() && command.get_name() != "help";
    for command in parent.get_subcommands().filter(shown) {
        let path = format!("{path} {}", command.get_name());
        if !command.is_subcommand_required_set() {
            writeln!(page, "| `{path}` | {} |", help(command.get_about())).unwrap();
        }
        add_commands(page, &path, command);
    }
}

#[test]
fn the_list_of_commands_is_current() {
    let mut tree = clarvis::cli::command();
    tree.build();
    let mut page = INTRODUCTION.to_owned();
    add_commands(&mut page, "clarvis", &tree);
    page += "\nThese options go before or after any command:\n\n| Option | Meaning |\n|---|---|\n";
    for option in tree.get_arguments().filter(|option| option.is_global_set()) {
        let value = option.get_value_names().filter(|_| option.get_action().takes_values());
        let value = value.map(|names| format!(" {}", names[0])).unwrap_or_default();
        let variable = option.get_env().map(|name| format!(", `${}`", name.display()));
        let (name, variable) = (option.get_long().unwrap(), variable.unwrap_or_default());
        writeln!(page, "| `--{name}{value}`{variable} | {} |", help(option.get_help())).unwrap();
    }

    let file = source("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == page, "run this test with UPDATE_DOCS=1");
}
