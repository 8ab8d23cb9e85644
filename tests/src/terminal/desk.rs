//! What a person at a terminal has around them.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Sandbox, binary};

/// A sandbox with `fixture` on its PATH, so that no screen shows where the build is.
pub fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let directory = binary("fixture").parent().map(PathBuf::from);
    let path = directory.into_iter().chain(std::env::split_paths(&sandbox.env()["PATH"]));
    sandbox.set_env("PATH", std::env::join_paths(path).expect("a PATH"));
    sandbox
}

/// Makes `$BROWSER` a script that notes its arguments. The result reads them back.
#[cfg(unix)]
pub fn browser(sandbox: &mut Sandbox) -> impl Fn() -> Vec<String> + use<> {
    let script = "#!/bin/sh\nprintf '%s\\n' \"$@\" >>\"$0.tabs\"\n";
    sandbox.set_env("BROWSER", sandbox.write_script(sandbox.path("a browser"), script));
    let tabs = sandbox.path("a browser.tabs");
    move || std::fs::read_to_string(&tabs).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// A form with every kind of field in the specification.
pub fn every_field() -> Value {
    let titled = json!([{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]);
    json!({
        "type": "object",
        "required": ["email", "seats", "size"],
        "properties": {
            "email": {"type": "string", "format": "email", "title": "Email", "description": "For the receipt"},
            "seats": {"type": "integer", "minimum": 1, "maximum": 9, "default": 2},
            "budget": {"type": "number"},
            "day": {"type": "string", "format": "date"},
            "window": {"type": "boolean", "default": true},
            "size": {"type": "string", "oneOf": titled},
            "meal": {"type": "string", "enum": ["v", "f"], "enumNames": ["Vegan", "Fish"]},
            "extras": {"type": "array", "maxItems": 2, "items": {"type": "string", "enum": ["bag", "wifi", "lounge"]}},
        },
    })
}

/// What the tests fill [`every_field`] in with.
pub fn every_answer() -> Value {
    json!({"action": "accept", "content": {
        "email": "a@example.com", "seats": 2, "budget": 12.5, "window": false, "size": "l", "meal": "f",
        "extras": ["bag", "lounge"],
    }})
}
