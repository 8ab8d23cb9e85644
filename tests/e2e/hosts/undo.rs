//! `clarvis mcp adopt --undo`.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn later_edits_are_kept() {
    let sandbox = Sandbox::new();
    let original = json!({"command": "x", "args": ["y"], "env": {"TOKEN": TOKEN}, "timeout": 5000});
    let entries =
        json!({"same": original, "tuned": original, "changed": original, "removed": original});
    let path = configure(&sandbox, "claude", entries);
    report(&sandbox, &["adopt", "claude"]);

    // The host saves the whole file again, in its own layout.
    let mut config = read_json(&path);
    config["theme"] = json!("dark");
    let servers = &mut config["mcpServers"];
    servers["same"]["env"] = json!({});
    servers["tuned"]["timeout"] = json!(9000);
    servers["changed"]["args"] = json!(["mcp", "serve", "other"]);
    servers["added"] = json!({"command": "new"});
    servers.as_object_mut().unwrap().remove("removed");
    sandbox.write(&path, config.to_string());

    let preview = report(&sandbox, &["adopt", "claude", "--undo", "--dry-run"]);
    assert_eq!(read_json(&path), config);
    let undone = report(&sandbox, &["adopt", "claude", "--undo"]);
    assert_eq!(outcomes(&undone), "same=restored tuned=restored changed=skipped removed=skipped");
    assert_eq!(outcomes(&preview), outcomes(&undone));
    config["mcpServers"]["same"] = original.clone();
    config["mcpServers"]["tuned"] = original;
    config["mcpServers"]["tuned"]["timeout"] = json!(9000);
    assert_eq!(read_json(&path), config);
    assert_eq!(imported(&sandbox, "same")["command"], "x");

    assert_eq!(outcomes(&report(&sandbox, &["adopt", "claude", "--undo"])), "changed=skipped");
}

#[test]
fn one_undo_takes_back_several_adoptions_across_a_restart() {
    let sandbox = Sandbox::new();
    let path = configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    report(&sandbox, &["adopt", "cursor"]);
    configure(
        &sandbox,
        "cursor",
        json!({"a": entry(&sandbox, "cursor", "a"), "b": {"command": "y"}}),
    );
    assert_eq!(outcomes(&report(&sandbox, &["adopt", "cursor"])), "a=bridged b=adopted");
    sandbox.stop_daemon();
    report(&sandbox, &["adopt", "cursor", "--undo"]);
    assert_eq!(
        read_json(&path)["mcpServers"],
        json!({"a": {"command": "x"}, "b": {"command": "y"}})
    );
}

#[test]
fn the_first_backup_outlives_many_later_ones() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    let first = report(&sandbox, &["adopt", "cursor"])["backup"].take();
    sandbox.write(std::path::Path::new(first.as_str().unwrap()).with_file_name(".DS_Store"), "");
    for _ in 0..4 {
        report(&sandbox, &["adopt", "cursor", "--undo"]);
        report(&sandbox, &["adopt", "cursor"]);
    }
    let backups = files_in(std::path::Path::new(first.as_str().unwrap()).parent().unwrap());
    assert_eq!(backups.len(), 6);
    assert!(backups.iter().any(|backup| json!(backup) == first));
}

#[test]
fn a_record_of_another_version_is_never_overwritten() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    report(&sandbox, &["adopt", "cursor"]);
    let kept = files_in(&sandbox.home().join("state/hosts"));
    let record = kept.iter().find(|path| path.ends_with("undo.json")).unwrap();
    let mut newer = read_json(record);
    assert_eq!(std::mem::replace(&mut newer["version"], json!(3)), 2);
    sandbox.write(record, newer.to_string());

    let path = configure(&sandbox, "cursor", json!({"b": {"command": "y"}}));
    sandbox.run(&["mcp", "adopt", "cursor"]).exits(1).stderr_has("newer Clarvis");
    sandbox.run(&["mcp", "adopt", "cursor", "--undo"]).exits(1).stderr_has("newer Clarvis");
    assert_eq!(read_json(record), newer);
    assert_eq!(read_json(&path)["mcpServers"]["b"], json!({"command": "y"}));
}

#[test]
fn a_second_adoption_that_fails_leaves_the_first_to_undo() {
    let sandbox = Sandbox::new();
    let path = configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    let original = read(&path);
    report(&sandbox, &["adopt", "cursor"]);
    sandbox.add_server("a", json!({"command": "x", "env_vars": ["LATER"]}));

    let writable = path.metadata().unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    std::fs::set_permissions(&path, read_only).unwrap();
    sandbox.run(&["mcp", "adopt", "cursor", "--no-verify"]).exits(1).stderr_has("read-only");
    std::fs::set_permissions(&path, writable).unwrap();
    assert_eq!(outcomes(&report(&sandbox, &["adopt", "cursor", "--undo"])), "a=restored");
    assert_eq!(read(&path), original);
}

#[test]
fn a_secret_that_was_rotated_since_is_pointed_out() {
    let sandbox = Sandbox::new();
    let keyed = json!({"command": "x", "env": {"TOKEN": TOKEN}});
    configure(&sandbox, "cursor", json!({"rotated": keyed, "same": keyed}));
    report(&sandbox, &["adopt", "cursor"]);
    sandbox.clarvis(&["secret", "set", "rotated.TOKEN"]).stdin("the-new-one").run().success();
    let output = sandbox.run(&["mcp", "adopt", "cursor", "--undo"]).success();
    let output = output.stderr_has("`rotated`: the host gets its old `env` back");
    output.lacks("`same`").lacks(TOKEN).lacks("the-new-one");
}
