//! Which tools an agent sees and what they cost: search, profiles, long results and `mcp cost`.

mod cost;
mod host;
mod long_results;
mod profiles;
mod search;

use clarvis_tests::Sandbox;
use clarvis_tests::model::{Api, Model};
use serde_json::Value;

fn set(sandbox: &Sandbox, key: &str, value: Value) {
    sandbox.edit_user_settings(|settings| settings[key] = value);
}

fn use_model(sandbox: &Sandbox, model: &Model) {
    for (key, value) in model.settings(Api::Chat).as_object().unwrap() {
        set(sandbox, key, value.clone());
    }
}

/// This member of each object in a list.
fn strings(list: &Value, member: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[member].as_str().unwrap().into()).collect()
}

/// The identities that `clarvis mcp tools` lists with these arguments.
fn listed(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    strings(&sandbox.run(&[&["mcp", "tools", "--json"], arguments].concat()).json(), "id")
}
