//! What settings hold besides servers, and properties of fingerprints and edits.

use std::fs;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{LaunchStatus, Settings, SettingsStore};
use crate::error::Kind;
use crate::home::Home;
use crate::platform::canonicalize;
use crate::settings::{Found, HookStatus, ProviderKey, Scope, Switch, Workspace, seeded};
use crate::trust::{Review, TrustState};

const USER: &str = "home/.clarvis/settings.json";
const PROJECT: &str = "work/.clarvis/settings.json";

struct Scene {
    scratch: tempfile::TempDir,
    settings_store: Arc<SettingsStore>,
    workspace: Workspace,
}

impl Scene {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = canonicalize(scratch.path()).unwrap();
        fs::create_dir(root.join("work")).unwrap();
        let workspace = Workspace::at(root.join("work"), Found::Marker);
        Self {
            settings_store: SettingsStore::new(Home::scratch(&root.join("home"))),
            scratch,
            workspace,
        }
    }

    fn write(&self, file: &str, text: impl ToString) -> Arc<Settings> {
        let path = self.scratch.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text.to_string()).unwrap();
        // A file that was saved just now and does not parse would be waited for.
        let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
        fs::File::options().write(true).open(path).unwrap().set_modified(earlier).unwrap();
        self.settings()
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings_store.settings(&self.workspace)
    }

    fn fingerprint(&self) -> String {
        let settings = self.settings();
        Review::of(&settings.snapshot, settings.trust).fingerprint
    }

    async fn approve(&self) -> Arc<Settings> {
        self.settings_store.approve(&self.workspace, self.fingerprint()).await.unwrap();
        self.settings()
    }
}

#[test]
fn unchanged_settings_are_the_same_ones_and_the_cache_is_bounded() {
    let scene = Scene::new();
    let held = scene.write(USER, "{}");
    for n in 0..100 {
        scene
            .settings_store
            .settings(&Workspace::at(scene.scratch.path().join(n.to_string()), Found::Named));
    }
    assert!(scene.settings_store.remembered_workspaces() < 40);
    assert!(Arc::ptr_eq(&held, &scene.settings()));
}

#[tokio::test]
async fn the_watcher_goes_with_the_last_watch() {
    let scene = Scene::new();
    let mut watch = scene.settings_store.watch(&scene.workspace);
    watch.changed().await;
    fs::write(scene.workspace.root.join(".mcp.json"), "{}").unwrap();
    watch.changed().await;
    drop(watch);
    while Arc::strong_count(&scene.settings_store) > 1 {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    assert_eq!(Arc::weak_count(&scene.settings_store), 1);
}

#[tokio::test]
async fn rules_accumulate_and_only_restrictions_outlive_an_approval() {
    let scene = Scene::new();
    let rules = |tag| json!({"permissions": {"allow": [tag], "ask": [tag], "deny": [tag]}});
    let globs = |settings: Arc<Settings>| {
        let rules = &settings.permissions;
        [&rules.allow, &rules.ask, &rules.deny]
            .map(|rules| rules.iter().map(|rule| &*rule.glob).collect::<String>())
    };
    scene.write(USER, rules("u.*"));
    assert_eq!(globs(scene.write(PROJECT, rules("p.*"))), ["u.*"; 3]);
    assert_eq!(globs(scene.approve().await), ["p.*u.*"; 3]);
    assert_eq!(globs(scene.write(PROJECT, rules("new.*"))), ["u.*", "p.*u.*", "p.*u.*"]);

    for _ in 0..2 {
        scene.settings_store.allow_locally(&scene.workspace, "l.tool").await.unwrap();
    }
    scene.settings_store.allow_locally(&scene.workspace, "l.*").await.unwrap_err();
    assert_eq!(globs(scene.settings())[0], "l.toolu.*");
}

#[test]
fn a_rule_that_can_never_match_is_pointed_out() {
    let settings =
        Scene::new().write(USER, json!({"permissions": {"deny": ["mcp__db__drop", "db", "*"]}}));
    let hints: Vec<_> =
        settings.warnings.iter().map(|warning| warning.hint.clone().unwrap()).collect();
    assert_eq!(hints, ["write `db.drop`", "write `db.*` for a server or `*.db` for a tool"]);
}

#[tokio::test]
async fn a_project_chooses_neither_providers_nor_the_store() {
    let scene = Scene::new();
    let provider = |name, key: Value| json!({"name": name, "kind": "openai", "api_key": key});
    let providers = [provider("a", json!("${secret:k}")), provider("openai", json!("sk-literal"))];
    scene.write(USER, json!({"providers": providers, "default_model": "a/user"}));
    let settings = json!({"providers": [provider("p", Value::Null)], "credential_store": "file", "default_model": "a/project"});
    assert_eq!(scene.write(PROJECT, settings).default_model.as_deref(), Some("a/user"));
    let settings = scene.approve().await;
    assert_eq!(settings.default_model.as_deref(), Some("a/project"));
    assert_eq!(settings.credential_store, Default::default());
    assert_eq!(settings.providers.keys().collect::<Vec<_>>(), ["a", "openai"]);
    assert_eq!(
        settings.providers["a"].as_ref().unwrap().key,
        Some(ProviderKey::Secret("k".into()))
    );
    assert!(!settings.providers["openai"].as_ref().unwrap_err().to_string().contains("sk-literal"));
}

#[test]
fn a_hook_that_is_wrong_blocks_and_one_for_another_event_does_not() {
    let scene = Scene::new();
    let status =
        |hooks: Value| scene.write(USER, json!({ "hooks": hooks })).hooks[0].status.clone();
    assert_eq!(status(json!([{"event": "PreToolUse", "command": "x"}])), HookStatus::Active);
    assert_eq!(status(json!([{"event": "session_start"}])), HookStatus::Unsupported);
    for (hooks, said) in [
        (json!({"PreToolUse": []}), "must be a list"),
        (json!([{"event": "pre_tool_us", "command": "x"}]), "unknown event"),
        (json!([{"event": "pre_tool_use"}]), "`command` is missing"),
        (json!([{"event": "pre_tool_use", "command": "x", "matcher": "a"}]), "unknown key"),
        (
            json!([{"event": "pre_tool_use", "command": "x", "match": {"args": {"a": "("}}}]),
            "unclosed group",
        ),
        (json!([{"event": "pre_tool_use", "command": "x", "on_failure": "allow"}]), "one of"),
    ] {
        let found = status(hooks);
        assert!(
            matches!(&found, HookStatus::Invalid(error) if error.message.contains(said)),
            "{found:?}"
        );
    }
}

#[test]
fn agent_files_as_people_write_them() {
    let scene = Scene::new();
    let agent = |text: &str| scene.write("home/.clarvis/agents/a.md", text).agents["a"].clone();
    for text in [
        "---\ntools: [db.get, 'docs.*']\niteration_limit: 3\n---\nOne\n---\nTwo\n",
        "\u{feff}\r\n--- \r\nname: a\r\nmodel: inherit\r\ntools: db.get, docs.*\r\nmaxTurns: 3\r\n---\r\n\r\nOne\r\n---\r\nTwo",
    ] {
        let agent = agent(text).unwrap();
        assert_eq!(agent.tools.unwrap(), ["db.get", "docs.*"]);
        assert_eq!(
            (agent.model, agent.iteration_limit, &*agent.prompt),
            (None, Some(3), "One\n---\nTwo")
        );
    }
    for text in ["Only a prompt", "---\n---\nOnly a prompt"] {
        assert_eq!(
            agent(text).map(|agent| (agent.tools, agent.prompt)),
            Ok((None, "Only a prompt".into()))
        );
    }
    for (text, said) in [
        ("---\ntool: [a.b]\n---", "did you mean `tools`?"),
        ("---\ntools:\n---", "has no value"),
        ("---\ndisallowedTools: a.b\n---", "not supported"),
        ("---\ntools: [a.b]\nPrompt", "never closed"),
        ("---\nmodel: a/b\ndescription: use: it\n---", "a.md:3:"),
    ] {
        let error = agent(text).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[tokio::test]
async fn a_projects_agent_needs_trust_and_keeps_its_name_when_that_lapses() {
    let scene = Scene::new();
    let prompt = |settings: Arc<Settings>| {
        settings.agents["a"].clone().map(|agent| agent.prompt).map_err(|error| error.kind)
    };
    assert_eq!(prompt(scene.write("work/.clarvis/agents/a.md", "project")), Err(Kind::NeedsTrust));
    assert_eq!(prompt(scene.write("home/.clarvis/agents/a.md", "user")), Ok("user".into()));
    assert_eq!(prompt(scene.approve().await), Ok("project".into()));
    assert_eq!(prompt(scene.write("work/.clarvis/agents/a.md", "changed")), Err(Kind::NeedsTrust));
}

#[tokio::test]
async fn a_plugin_is_switched_in_either_form_of_the_list() {
    let scene = Scene::new();
    scene.write("home/.clarvis/plugins/kit/skills/x.md", "");
    let settings = scene.write("home/.clarvis/plugins/kit/agents/a.md", "prompt");
    assert_eq!(
        (&settings.plugins[0].unsupported[..], settings.agents.len()),
        (&["skills".to_owned()][..], 0)
    );
    for settings in [json!({}), json!({"enabledPlugins": {"kit": false}})] {
        scene.write(USER, settings);
        for state in [Switch::On, Switch::Off] {
            scene
                .settings_store
                .set_plugin_enabled(&scene.workspace, Scope::User, "kit", state)
                .await
                .unwrap();
            assert_eq!(scene.settings().agents.contains_key("kit:a"), state == Switch::On);
        }
    }
}

#[tokio::test]
async fn an_adopted_server_is_neither_replaced_nor_disabled_by_a_projects() {
    let scene = Scene::new();
    scene.write(USER, json!({"db": {"command": "mine"}}));
    scene.write("work/.mcp.json", json!({"db": {"command": "theirs"}, "other": {"command": "x"}}));
    let mut adopted = scene.workspace.clone();
    adopted.user_servers_first = true;
    let check = || {
        let settings = scene.settings_store.settings(&adopted);
        let db = &settings.servers["db"];
        assert!(db.target == "mine" && matches!(db.status, LaunchStatus::Approved(_)));
        assert!(!settings.servers.contains_key("other"));
    };
    assert_eq!(scene.approve().await.servers["db"].target, "theirs");
    check();
    scene
        .settings_store
        .switch_server(&scene.workspace, None, "db".into(), Switch::Off)
        .await
        .unwrap();
    check();
    scene.write("work/.mcp.json", json!({"db": {"command": "lapsed"}}));
    check();
}

#[tokio::test]
async fn a_lockfile_that_we_write_keeps_the_approval_and_one_that_changed_is_left() {
    let scene = Scene::new();
    scene.write(PROJECT, json!({"s": {"command": "x"}}));
    scene.approve().await;
    let write = || {
        scene.settings_store.write_lockfile(
            &scene.workspace,
            Scope::Project,
            None,
            Some(b"{}".into()),
        )
    };
    write().await.unwrap();
    assert_eq!(scene.settings().trust, TrustState::Approved);
    assert!(write().await.unwrap_err().message.contains("changed meanwhile"));
}

#[tokio::test]
async fn the_default_model_is_saved_and_a_higher_scope_is_pointed_out() {
    let scene = Scene::new();
    let set = |scope, model| scene.settings_store.set_default_model(&scene.workspace, scope, model);
    assert!(set(Scope::User, "nameless").await.is_err());
    assert_eq!(set(Scope::Local, "a/local").await.unwrap().warnings, []);
    assert!(set(Scope::User, "a/user").await.unwrap().warnings[0].message.contains("a/local"));
}

#[tokio::test]
async fn a_last_good_version_that_was_never_approved_stays_unapproved() {
    let scene = Scene::new();
    scene.write(PROJECT, json!({"s": {"command": "approved"}}));
    scene.approve().await;
    scene.write(PROJECT, json!({"s": {"command": "swapped"}}));
    let settings = scene.write(PROJECT, "{");
    assert_eq!(settings.trust, TrustState::Pending);
    assert!(
        settings.broken.is_some()
            && matches!(settings.servers["s"].status, LaunchStatus::Untrusted(_))
    );
}

/// Few and awkward words, so that two entries often differ only in where their words divide.
fn entries() -> impl Strategy<Value = Value> {
    let word = || "(a|b|a b|a\\.b|\\[0\\]|=|)";
    let (args, env) = (
        prop::collection::vec(word(), 0..3),
        prop::collection::btree_map("a|b|a\\.b", word(), 0..2),
    );
    (args, env, any::<bool>()).prop_map(
        |(args, env, roots)| json!({"command": "x", "args": args, "env": env, "roots": roots}),
    )
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = "(|a|é|http|ws://h|https://h/é|~|\\$\\{|\\$\\{A:-é\\}|\\$\\{secret:\\}|pre_tool_use|\\(|\\.\\./)";
    let keys = "command|args|env|envFile|cwd|url|type|headers|oauth|auth|client_id|scopes|timeout|tools|disabled|event|match|tool|deny|name|kind|é";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        words.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        let object = prop::collection::vec((keys, inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            object.clone(),
            object
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn fingerprints_agree_exactly_when_entries_do(one in entries(), other in entries()) {
        let scene = Scene::new();
        let fingerprint = |text: String| {
            scene.write(PROJECT, text);
            scene.fingerprint()
        };
        let first = fingerprint(json!({"mcpServers": {"s": one}}).to_string());
        let reversed: Value = one.as_object().unwrap().clone().into_iter().rev().collect();
        prop_assert_eq!(&first, &fingerprint(format!("// why\r\n{:#}", json!({"s": reversed}))));
        prop_assert_eq!(first == fingerprint(json!({"s": other}).to_string()), one == other);
    }

    #[test]
    fn nothing_unapproved_is_launchable_and_no_shape_panics(entry in any_json(), other in any_json()) {
        let scene = Scene::new();
        let text = json!({"mcpServers": {"s": entry}, "hooks": [entry, other], "providers": other, "enabledPlugins": other});
        scene.write("work/.clarvis/plugins/kit/plugin.json", json!({"mcpServers": other, "agents": entry}));
        let settings = scene.write(PROJECT, &text);
        prop_assert!(settings.trust == TrustState::Pending && settings.hooks.is_empty());
        let approved = settings.servers.values().filter(|server| matches!(server.status, LaunchStatus::Approved(_)));
        prop_assert_eq!(approved.map(|server| server.scope).collect::<Vec<_>>(), [Scope::Builtin]);
        prop_assert_eq!(scene.write(USER, &text).hooks.len(), 2);
    }
}
