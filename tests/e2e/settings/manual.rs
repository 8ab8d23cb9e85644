//! The examples in `docs/settings.md` are valid.

use clarvis_tests::Sandbox;

const MANUAL: &str = include_str!("../../../docs/settings.md");

fn blocks(language: &str) -> Vec<&'static str> {
    let blocks: Vec<_> =
        MANUAL.split("```").filter_map(|block| block.strip_prefix(language)).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[cfg(unix)]
#[test]
fn its_settings_load_without_a_complaint() {
    let mut sandbox = Sandbox::new();
    sandbox.write_script("bin/uvx", "");
    sandbox.set_env("PATH", sandbox.path("work/bin"));
    for settings in blocks("jsonc") {
        sandbox.write(sandbox.home().join("settings.json"), settings);
        let list = sandbox
            .clarvis(&["mcp", "list", "--json"])
            .env("DATABASE_URL", "x")
            .env("DOCS_TOKEN", "x")
            .run();
        list.success().stdout_has("declared").lacks("unavailable").lacks("warning");
    }
}

#[test]
fn its_commands_run() {
    let sandbox = Sandbox::new();
    for line in blocks("sh\n").concat().lines() {
        let words = shlex::split(line).unwrap();
        sandbox.clarvis(&[]).args(&words[1..]).run().success().lacks("warning");
    }
}
