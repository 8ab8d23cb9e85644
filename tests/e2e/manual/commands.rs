//! Every `clarvis` command that the manual or a message names exists, and the examples run.

use std::fs;

use clarvis_tests::installed::source;
use clarvis_tests::{Output, Sandbox};
use regex::Regex;

use crate::pages::{self, Block, Page, assert_none};

/// A command in a shell block.
struct Example {
    /// Without `clarvis`.
    words: Vec<String>,
    /// What a `console` block shows after it.
    output: Vec<String>,
}

/// The arguments of each `clarvis` that a line of shell runs.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let start = Regex::new(r"(^|[|&;(] *)(\w+=\S+ +)*(target/debug/)?clarvis( |$)").unwrap();
    let word = Regex::new(r#"^ *((?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\|&;()<>])+)"#).unwrap();
    let arguments = |mut rest: &str| {
        let mut words = Vec::new();
        while let Some(found) = word.captures(rest).filter(|found| !found[1].starts_with('#')) {
            rest = &rest[found[0].len()..];
            // A number before `>` is a file descriptor.
            if !rest.starts_with('>') {
                words.extend(shlex::split(&found[1]).unwrap());
            }
        }
        words
    };
    start.find_iter(line).map(|found| arguments(&line[found.end()..])).collect()
}

fn examples(block: &Block) -> Vec<Example> {
    let (mut examples, mut shown) = (Vec::<Example>::new(), None);
    for line in block.text.replace("\\\n", " ").lines() {
        let typed = match &*block.language {
            "sh" | "bash" => Some(line.trim()),
            "console" => line.strip_prefix("$ "),
            _ => None,
        };
        if let Some(typed) = typed {
            let is_alone = typed.starts_with("clarvis ") && !typed.contains(['|', '>']);
            shown = is_alone.then_some(examples.len());
            let found = invocations(typed).into_iter();
            examples.extend(found.map(|words| Example { words, output: Vec::new() }));
        } else if let Some(index) = shown {
            examples[index].output.push(line.to_owned());
        }
    }
    examples
}

#[test]
fn every_example_is_a_valid_command() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in pages::all() {
        for Example { words, .. } in page.blocks.iter().flat_map(examples) {
            count += 1;
            let line = ["clarvis".to_owned()].into_iter().chain(words.clone());
            if let Err(error) = clarvis::cli::command().try_get_matches_from(line)
                && error.use_stderr()
            {
                faults.push(format!("{}: clarvis {}\n{error}", page.name, words.join(" ")));
            }
        }
    }
    assert!(count >= 30, "only {count} examples were recognised");
    assert_none(faults);
}

/// Prose leaves arguments out or names them in capitals, so only commands and flags are checked.
fn unknown_word<'a>(tree: &clap::Command, mention: &'a str) -> Option<&'a str> {
    let (mut command, mut may_be_command) = (tree, true);
    let words = mention.split(' ').skip(1).map(|word| word.trim_matches(['[', ']', '(', ')', '.']));
    for word in words.take_while(|word| !["--", "|", ""].contains(word)) {
        if word.starts_with('-') && word.len() > 1 {
            let is_known = |flag: &str| {
                command.get_arguments().any(|argument| {
                    argument.get_long().is_some_and(|long| flag == format!("--{long}"))
                        || argument.get_short().is_some_and(|short| flag == format!("-{short}"))
                })
            };
            if !word.split('=').next()?.split('|').all(is_known) {
                return Some(word);
            }
            may_be_command = false;
        } else if may_be_command
            && command.has_subcommands()
            && word.starts_with(char::is_lowercase)
        {
            let parent = command;
            for choice in word.split('|') {
                let Some(inner) = parent.find_subcommand(choice) else { return Some(word) };
                command = inner;
            }
        } else {
            may_be_command = false;
        }
    }
    None
}

#[test]
fn every_command_that_is_mentioned_exists() {
    let mut mentions = Vec::new();
    for Page { name, spans, blocks, .. } in pages::all() {
        let lines = blocks.iter().filter(|block| block.language == "text");
        let lines = lines.flat_map(|block| block.text.lines().map(str::to_owned));
        mentions.extend(spans.into_iter().chain(lines).map(|mention| (name.clone(), mention)));
    }
    let quoted = Regex::new(r"`(clarvis [^`\\\n]*)`").unwrap();
    for directory in ["client/src", "daemon/src"] {
        for file in pages::files_below(&source(directory), "rs") {
            let (name, text) = (file.display().to_string(), fs::read_to_string(&file).unwrap());
            mentions.extend(quoted.captures_iter(&text).map(|at| (name.clone(), at[1].to_owned())));
        }
    }
    mentions.retain(|(_, mention)| mention.starts_with("clarvis "));
    assert!(mentions.len() >= 100, "only {} mentions were recognised", mentions.len());

    let mut tree = clarvis::cli::command();
    tree.build();
    assert_eq!(unknown_word(&tree, "clarvis mcp lsit"), Some("lsit"));
    assert_eq!(unknown_word(&tree, "clarvis mcp list [--chek]"), Some("--chek"));
    let faults = mentions.iter().filter_map(|(place, mention)| {
        Some(format!("{place}: `{mention}` has an unknown `{}`", unknown_word(&tree, mention)?))
    });
    assert_none(faults.collect());
}

/// Whether it stays in the sandbox and ends by itself. An example's server is somebody else's
/// program or site, so only `sample` is ever connected to.
fn can_run(words: &[&str], sandbox: &Sandbox) -> bool {
    // `--from` asks a registry, and a profile is one that the reader has defined.
    let refused = ["-f", "--follow", "--workspace", "--from", "--profile"];
    if words.iter().any(|word| refused.contains(word)) {
        return false;
    }
    let only_sample = || {
        let servers = sandbox.run(&["mcp", "list", "--json"]).json();
        servers.as_array().unwrap().iter().all(|server| server["scope"] == "builtin")
    };
    let is_sample = |word: &str| word.split('.').next() == Some("sample");
    let mut words = words.to_vec();
    words.retain(|word| *word != "--json");
    if let Some(at) = words.iter().position(|word| *word == "--session") {
        words.drain(at..at + 2);
    }
    match words[..] {
        ["mcp", "list", ..] => !words.contains(&"--check") || only_sample(),
        ["mcp", "tools" | "prompts" | "resources"] | ["mcp", "tools", "--search", ..] => {
            only_sample()
        }
        ["mcp", "tools" | "prompts" | "resources" | "reconnect", name, ..]
        | ["mcp", "call" | "prompt" | "read", name, ..] => is_sample(name),
        ["mcp", "add" | "add-json" | "get" | "remove" | "enable" | "disable", ..]
        | ["mcp", "logs" | "snippet", ..]
        | ["daemon", "status" | "start" | "stop" | "restart" | "logs", ..]
        | ["trust" | "secret" | "session" | "conversations" | "doctor", ..]
        | ["plugin", "list", ..]
        | ["--version" | "--help"]
        | ["completions", _] => true,
        _ => false,
    }
}

fn fault(example: &Example, output: &Output) -> Option<String> {
    // A page may go on from a server or a conversation that its reader already has.
    let readers_own = Regex::new(r"^error: .*\bno (server|session|secret|conversation) ");
    if readers_own.unwrap().is_match(&output.stderr) {
        return None;
    }
    let spaced = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let printed = spaced(&format!("{} {}", output.stdout, output.stderr));
    let is_about_sample = example.words.iter().chain(&example.output).any(|w| w.contains("sample"));
    let shown = example.output.iter().filter(|line| is_about_sample && *line != "...");
    if let Some(line) = shown.map(|line| spaced(line)).find(|line| !printed.contains(line)) {
        return Some(format!("it does not print `{line}`\n{output}"));
    }
    let expected: &[i32] = match example.words[0].as_str() {
        // These report on examples whose programs and keys are not here.
        "doctor" => &[0, 1],
        "daemon" => &[0, 3],
        // Approval needs a terminal or the fingerprint.
        "trust" => &[0, 2, 4],
        _ => &[0],
    };
    let shows_error = example.output.iter().any(|line| line.starts_with("error:"));
    let is_expected = shows_error || output.code.is_some_and(|code| expected.contains(&code));
    (!is_expected).then(|| output.to_string())
}

/// Each page has a sandbox of its own, in which its examples run in order.
#[test]
fn the_examples_run() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in pages::all() {
        let sandbox = Sandbox::new();
        for example in page.blocks.iter().flat_map(examples) {
            let words = Vec::from_iter(example.words.iter().map(String::as_str));
            if can_run(&words, &sandbox) {
                count += 1;
                let input = if words[0] == "secret" { "a value" } else { r#"{"code": 137}"# };
                let output = sandbox.clarvis(&words).stdin(input).run();
                faults.extend(fault(&example, &output).map(|it| format!("{}: {it}", page.name)));
            }
        }
    }
    assert!(count >= 20, "only {count} examples ran");
    assert_none(faults);
}
