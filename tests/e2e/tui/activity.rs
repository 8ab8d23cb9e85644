//! The live view of every frontend's calls.

use clarvis_tests::terminal::key;
use serde_json::json;

use crate::Scene;

#[test]
fn other_frontends_calls_show_with_filters_details_and_each_servers_load() {
    let scene = Scene::without_model();
    let sandbox = &scene.sandbox;
    sandbox.add_server("fx", json!({"command": "fixture", "shared": true}));
    sandbox.add_server("other", json!({"command": "fixture", "record_content": true}));
    sandbox.call("fx.add", &["a=1", "b=2"]).success();
    let terminal = scene.open(&[]);
    terminal.enter("/activity").wait("fx.add");
    sandbox.call("other.echo", &["text=kept words"]).success();
    sandbox.call("fx.fail", &[]).exits(1);
    terminal.wait("other.echo").wait("fx.fail");
    // Two calls in ten minutes, one failure, two latencies, the memory and the context cost.
    let load = regex::Regex::new(r"fx +0\.2 +1 +\S+ m?s +\S+ m?s +[\d.]+ MiB +\d").unwrap();
    terminal.wait_screen("the load of fx", |screen| {
        load.is_match(&clarvis_tests::terminal::text(screen))
    });
    scene.picture("activity", &terminal);
    terminal.send("s").wait("fx started").send("s").wait_gone("fx started");

    terminal
        .send("f")
        .wait("failed only")
        .wait_gone("fx.add")
        .wait("fx.fail")
        .send("f")
        .wait("fx.add");
    terminal.send(key::TAB).wait("its calls");
    terminal
        .send("g")
        .enter("")
        .wait("server fx")
        .wait_gone("other.echo")
        .send(key::ESC)
        .wait("other.echo");
    terminal
        .enter("/other.echo")
        .wait_gone("fx.add")
        .enter("")
        .wait("Activity › other.echo")
        .wait("kept words");
    scene.picture("activity_details", &terminal);
}

#[test]
fn long_names_leave_room_for_the_figures() {
    let scene = Scene::without_model();
    let name = "a-server-with-a-name-that-goes-on-and-on";
    scene.sandbox.add_server(name, json!({"command": "fixture"}));
    scene.sandbox.call(&format!("{name}.add"), &["a=1", "b=2"]).success();
    scene.open(&[]).enter("/activity").wait("✓ ok").wait("CONTEXT").wait("TOOK");
}
