//! A package that listens on a port. The person starts it, and its entry is its URL.

use serde_json::Value;

use super::document::{Package, Remote};
use super::inputs::Inputs;
use super::package;
use super::plan::PlanRequest;
use crate::error::shell_word;

/// `endpoint`, where a `{name}` may also stand for one of the package's variables or arguments.
pub fn with_variables(endpoint: &Remote, package: &Package) -> Remote {
    let mut endpoint = endpoint.clone();
    let lists =
        [&package.environment_variables, &package.package_arguments, &package.runtime_arguments];
    for input in lists.into_iter().flatten() {
        let name = input.name.as_deref().map(|name| name.trim_start_matches('-'));
        // An input whose value is a pattern has variables of its own.
        let own = [input.value_hint.as_deref(), name].into_iter().flatten();
        let own = own.filter(|_| input.variables.is_empty()).map(|name| (name, input));
        let nested = input.variables.iter().map(|(name, variable)| (name.as_str(), variable));
        for (name, variable) in own.chain(nested) {
            endpoint.variables.entry(name.to_owned()).or_insert_with(|| variable.clone());
        }
    }
    endpoint
}

/// Says how to start the package, and what deserves a second look in that command.
pub fn add_cautions(package: &Package, request: &PlanRequest, cautions: &mut Vec<String>) {
    // A shell cannot read a secret that Clarvis stores, so it shows as a value to fill in.
    let mut values = request.values.clone();
    values.retain(|_, value| !value.is_empty());
    let mut own = Vec::new();
    let what = match package::entry(package, &mut Inputs::new("", &values), &mut own) {
        Ok(entry) => format!("it yourself with: {}", shell_line(&entry)),
        Err(_) => {
            format!("its {} package `{}` yourself", package.registry_type, package.identifier)
        }
    };
    cautions.push(format!("listens on a port, so Clarvis only connects to it; start {what}"));
    cautions.extend(own);
}

fn shell_line(entry: &Value) -> String {
    let quoted = |word: &Value| shell_word(word.as_str().unwrap_or_default()).into_owned();
    let variables = entry["env"].as_object().into_iter().flatten();
    let variables = variables.map(|(name, value)| format!("{name}={}", quoted(value)));
    let words =
        [&entry["command"]].into_iter().chain(entry["args"].as_array().into_iter().flatten());
    Vec::from_iter(variables.chain(words.map(quoted))).join(" ")
}
