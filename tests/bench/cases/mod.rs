//! What is measured. Each case has a sandbox, and so a daemon, of its own.

mod activity;
mod bridge;
mod cli;
mod endpoint;
mod fleet;
mod http;
mod management;
mod memory;
mod print;
mod runners;
mod scale;
mod search;
mod stores;
mod tui;

use clarvis_tests::model::{Api, Model};
use clarvis_tests::{Sandbox, binary, installed};
use serde_json::json;

use crate::echo;
use crate::host::Host;
use crate::measure::MIB;
use crate::report::Report;

type Case = fn(&mut Report);

pub fn all() -> Vec<(&'static str, Case)> {
    [runners::CASES, CASES, endpoint::CASES, search::CASES].concat()
}

const CASES: &[(&str, Case)] = &[
    ("cli", cli::warm),
    ("large", cli::large),
    ("cold", cli::cold),
    ("bridge", bridge::beside_mux),
    ("fairness", bridge::fairness),
    ("recording", activity::recording),
    ("activity", activity::queries),
    ("memory", memory::daemon),
    ("http", http::overhead),
    ("start", fleet::start),
    ("fleet", fleet::memory),
    ("print", print::first_result),
    ("turns", print::turns),
    ("tui", tui::screens),
    ("scale", scale::commands),
    ("stores", stores::commands),
    ("management", management::commands),
    ("files", scale::files),
];

const LARGE: usize = 8 * MIB;
const ECHO_CALL: &str = "mcp call echo.echo text=hello";

/// A sandbox whose one server, `echo`, is shared.
pub fn sandbox() -> Sandbox {
    let sandbox = installed::sandbox();
    sandbox.add_server("echo", echo::entry(json!({"shared": true})));
    sandbox
}

/// Waits out the seconds after a save in which the daemon reads its settings for every request,
/// since a timestamp cannot yet show a further edit.
pub fn let_settings_age() {
    std::thread::sleep(std::time::Duration::from_secs(3));
}

/// The limit for everything else: a host on the server's own pipes.
fn direct(sandbox: &Sandbox) -> Host {
    Host::connect(sandbox.command(echo::program()).arg(echo::SWITCH))
}

fn bridge_to(sandbox: &Sandbox, server: &str) -> Host {
    Host::connect(sandbox.clarvis(&["mcp", "serve", server]))
}

fn use_model(sandbox: &Sandbox, model: &Model, api: Api) {
    sandbox.edit_user_settings(|settings| {
        let added = model.settings(api).as_object().unwrap().clone();
        settings.as_object_mut().unwrap().extend(added);
    });
}

/// Adds the shared server `many`, whose tools are `tool_0` and so on, and last `echo`.
fn add_many_tools(sandbox: &Sandbox, count: usize) {
    let count = count - 1;
    let line = format!(
        "--protocol 2025-11-25 --only-tools --description-bytes 300 --tools {count} --tool echo"
    );
    let args: Vec<_> = line.split(' ').collect();
    sandbox.add_server("many", json!({"command": binary("fixture"), "args": args, "shared": true}));
}
