//! From the shapes that publishers write to commands.

use serde_json::{Value, json};

use super::{Listing, Plan, PlanRequest};
use crate::error::Result;
use crate::settings::{Entry, Format, pasted_entry};

fn plan(mut document: Value, values: &[(&str, &str)]) -> Result<Plan> {
    document["name"] = "com.example/mcp".into();
    let values =
        values.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    Plan::of(
        &Listing::parse(document.to_string().as_bytes())?,
        &PlanRequest { values, ..Default::default() },
    )
}

fn package(kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["registryType"], rest["identifier"]) = (kind.into(), name.into());
    rest["version"] = rest.get("version").cloned().unwrap_or("1.2.3".into());
    json!({"packages": [rest]})
}

fn positional(words: &str) -> Value {
    words.split(' ').map(|word| json!({"type": "positional", "value": word})).collect()
}

#[test]
fn each_kind_of_package_is_pinned_however_its_command_is_spelled() {
    for (kind, name, runtime, command) in [
        ("npm", "@a/b", "-y", "npx -y @a/b@1.2.3"),
        ("npm", "b", "--yes b@latest serve", "npx -y b@1.2.3 serve"),
        ("npm", "b", "another-package", "npx -y b@1.2.3 another-package"),
        ("pypi", "b", "--from b[cli]==0.1 b-server", "uvx --from b[cli]@1.2.3 b-server"),
        ("pypi", "b", "--python 3.12", "uvx --python 3.12 b@1.2.3"),
        (
            "oci",
            "docker.io/a/b:2",
            "run --rm -i a/b stdio",
            "docker run -i --rm docker.io/a/b:2 stdio",
        ),
        ("oci", "localhost:5000/b", "-i", "docker run -i --rm localhost:5000/b:1.2.3"),
        ("nuget", "A.B", "A.B start", "dnx --yes A.B@1.2.3 -- start"),
    ] {
        let plan = plan(package(kind, name, json!({"runtimeArguments": positional(runtime)})), &[])
            .unwrap();
        assert_eq!(
            (&*plan.summary, &*plan.entry_name, plan.cautions.len()),
            (command, "example", 0)
        );
    }
    for version in ["latest", "^1.0.0", "1.x", "git+https://example.com/b"] {
        let plan = plan(package("npm", "b", json!({"version": version})), &[]).unwrap();
        assert!(plan.summary == "npx -y b" && plan.cautions[0].contains("no exact version"));
    }
}

#[test]
fn a_package_that_listens_on_a_port_is_connected_to_as_a_last_resort() {
    let transport = json!({"type": "streamable-http", "url": "http://localhost:{port}/mcp"});
    let port = json!({"type": "named", "name": "--port", "default": "3055"});
    let key = json!({"name": "API_KEY", "isRequired": true});
    let more =
        json!({"transport": transport, "packageArguments": [port], "environmentVariables": [key]});
    let mut document = package("npm", "b", more);
    assert_eq!(plan(document.clone(), &[]).unwrap().entry["url"], "http://localhost:3055/mcp");
    let listening = plan(document.clone(), &[("port", "4321")]).unwrap();
    assert_eq!(listening.entry, json!({"type": "http", "url": "http://localhost:4321/mcp"}));
    let (_, command) = listening.cautions[0].split_once("yourself with: ").unwrap();
    let words = shlex::split(command).unwrap();
    assert_eq!(words[..3], ["API_KEY=<API_KEY>", "npx", "-y"]);
    assert_eq!(words[4..], ["--port", "4321"]);

    document["remotes"] = json!([{"type": "sse", "url": "https://example.com/sse"}]);
    assert_eq!(plan(document, &[]).unwrap().entry["url"], "https://example.com/sse");
}

#[test]
fn a_name_that_a_runner_would_not_take_for_a_package_is_refused() {
    for name in
        ["--call=sh", "../b", "owner/repository", "https://example.com/b.tgz", "b@npm:c", ""]
    {
        let error = plan(package("npm", name, json!({})), &[]).err().unwrap();
        assert!(error.message.contains("is not the name of a package"), "{name}: {error}");
    }
}

#[test]
fn a_publisher_cannot_refer_to_the_callers_variables_or_secrets() {
    let split = json!({"type": "positional", "value": "{a}{b}", "variables": {"a": {"value": "$"}, "b": {"default": "{HOME}"}}});
    let mut arguments = positional("${HOME} $${HOME} ${secret:other} ${userHome}");
    arguments
        .as_array_mut()
        .unwrap()
        .extend([split, json!({"type": "named", "name": "--${HOME}", "default": "${HOME}"})]);
    let variables =
        json!([{"name": "A", "value": "${HOME}"}, {"name": "B", "default": "${secret:other}"}]);
    let local = package(
        "npm",
        "b",
        json!({"packageArguments": arguments, "environmentVariables": variables}),
    );
    let headers = json!([{"name": "X", "value": "${secret:other} ${A:-b}"}]);
    let remote = json!({"remotes": [{"type": "sse", "url": "https://example.com/${env:HOME}", "headers": headers}]});
    for document in [local, remote] {
        let node = pasted_entry(plan(document, &[]).unwrap().entry.to_string().as_bytes()).unwrap();
        let entry = Entry::parse(&node, Format::Clarvis, &mut Vec::new()).unwrap();
        for (key, text) in entry.texts() {
            assert_eq!(entry.template(&text).references(), [], "{key}");
        }
    }
}

#[test]
fn a_containers_secrets_stay_off_its_command_line() {
    let inline = json!([{"type": "named", "name": "-e", "value": "KEY={key}", "variables": {"key": {"isSecret": true}}}]);
    let variables =
        json!([{"name": "PASS", "isSecret": true, "isRequired": true}, {"name": "UNSET"}]);
    let document = package(
        "oci",
        "a/b",
        json!({"runtimeArguments": inline, "environmentVariables": variables}),
    );
    let plan = plan(document, &[("key", ""), ("PASS", "")]).unwrap();
    assert_eq!(plan.summary, "docker run -i --rm -e KEY -e PASS a/b:1.2.3");
    assert_eq!(
        plan.entry["env"],
        json!({"PASS": "${secret:example.PASS}", "KEY": "${secret:example.key}"})
    );
}

#[test]
fn given_values_are_checked_and_optional_inputs_are_left_out() {
    let arguments = json!([
        {"type": "named", "name": "--mode", "choices": ["a", "b"], "default": "a"},
        {"type": "named", "name": "verbose", "format": "boolean"},
        {"type": "named", "name": "--port", "format": "number"},
        {"type": "positional", "valueHint": "folder", "isRequired": true},
    ]);
    let document = package("pypi", "b", json!({"packageArguments": arguments}));
    let summary = |values| {
        plan(document.clone(), values)
            .map(|plan| plan.summary)
            .unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(summary(&[]), "uvx b@1.2.3 --mode a <folder>");
    assert_eq!(
        summary(&[("verbose", "true"), ("port", "80"), ("folder", ".")]),
        "uvx b@1.2.3 --mode a --verbose --port 80 ."
    );
    assert!(summary(&[("mode", "c")]).contains("one of a, b"));
    assert!(summary(&[("port", "x")]).contains("a number"));
    assert!(summary(&[("foldr", ".")]).contains("did you mean `folder`"));
}
