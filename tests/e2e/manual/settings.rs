//! Every example of settings loads as it is written. Nothing is started or contacted.

use clarvis_tests::Sandbox;
use regex::Regex;

use crate::pages::{self, assert_none};

/// What an example may need from its reader's machine.
const READERS_PART: &str = r"is not set|was not found|not on PATH|does not exist|not installed";

#[test]
fn every_example_loads() {
    let top_level = Regex::new(concat!(
        r#"^\s*(//.*\s*)*\{\s*(//.*\s*)*"(\$schema|mcpServers|managedMcpServers|permissions|hooks"#,
        r#"|disabledMcpServers|enabledPlugins|providers|default_model|credential_store)""#,
    ))
    .unwrap();
    let entry =
        Regex::new(r#"^\s*\{\s*"(command": |url": |type": "(stdio|http|sse|ws)")"#).unwrap();
    let readers_part = Regex::new(READERS_PART).unwrap();
    let mut sandbox = Sandbox::new();
    let managed = sandbox.path("managed-settings.json");
    sandbox.set_env("CLARVIS_MANAGED_SETTINGS", &managed);
    sandbox.run(&["daemon", "start"]).success();

    let (mut faults, mut loaded) = (Vec::new(), 0);
    for page in pages::all() {
        for block in page.blocks.iter().filter(|block| block.language.starts_with("json")) {
            let text = &block.text;
            let text = match top_level.is_match(text) {
                // The bridge's entry belongs in another host's settings.
                _ if text.contains("\"serve\"") => continue,
                true => text.clone(),
                false if entry.is_match(text) => {
                    format!("{{\"mcpServers\": {{\"example\": {text}}}}}")
                }
                false => continue,
            };
            let is_managed = text.contains("managedMcpServers");
            let (user, system) = if is_managed { ("{}", &*text) } else { (&*text, "{}") };
            sandbox.write(sandbox.home().join("settings.json"), user);
            sandbox.write(&managed, system);
            loaded += 1;
            for finding in sandbox.run(&["doctor", "--json"]).json()["findings"].as_array().unwrap()
            {
                let message = finding["message"].as_str().unwrap();
                if finding["severity"] != "ok" && !readers_part.is_match(message) {
                    faults.push(format!("{}: {message}\n{text}", page.name));
                }
            }
        }
    }
    assert!(loaded >= 5, "only {loaded} examples were recognised");
    assert_none(faults);
}
