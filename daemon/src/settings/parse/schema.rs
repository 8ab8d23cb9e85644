//! The JSON Schema in `docs/settings.schema.json`, generated from the types that entries parse to.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::entry::Entry;
use super::hook::HookEntry;
use super::{provider, source};

pub type Strings = BTreeMap<String, String>;

pub struct OneOrMore;

impl JsonSchema for OneOrMore {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "OneOrMore".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

fn generate() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let servers =
        json!({"type": "object", "additionalProperties": generator.subschema_for::<Entry>()});
    let hooks = json!({"type": "array", "items": generator.subschema_for::<HookEntry>()});
    let text = json!({"type": "string"});
    let names = json!({"type": "array", "items": text});
    let provider = json!({
        "type": "object",
        "required": ["name", "kind"],
        "properties": {
            "name": text,
            "kind": {"enum": provider::KINDS.map(|(name, _)| name)},
            "base_url": text,
            "api_key_env": about("The name of the variable that holds the key.", &text),
            "api_key": about("`${secret:NAME}` or `${NAME}`, and never the key itself.", &text),
            "max_context_tokens": about(
                "The largest context to ask an Ollama server for.",
                &json!({"type": "integer", "minimum": 256}),
            ),
        },
    });
    let rules =
        json!({"type": "object", "properties": {"allow": names, "ask": names, "deny": names}});
    let plugins = json!({"type": ["array", "object"], "items": text, "additionalProperties": {"type": "boolean"}});
    let number =
        |least: u32, most: u32| json!({"type": "integer", "minimum": least, "maximum": most});
    let profile = json!({
        "type": "object",
        "properties": {
            "tools": about("Globs over `<server>.<tool>`. Every tool by default.", &names),
            "exclude": about("Globs of tools to leave out.", &names),
            "max_result_tokens": about("A longer result comes in parts.", &number(100, 10_000_000)),
        },
    });
    let activity = json!({
        "type": ["object", "boolean"],
        "properties": {
            "enabled": {"type": "boolean"},
            "max_days": about("30 by default.", &number(1, 100_000)),
            "max_mib": about("256 by default.", &number(1, 100_000)),
        },
    });
    let search = json!({"type": "object", "properties": {"embedding_model": about("`provider/model`.", &text)}});
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Clarvis settings",
        "type": "object",
        "allowComments": true,
        "allowTrailingCommas": true,
        "properties": {
            "mcpServers": about("MCP servers, by name.", &servers),
            "managedMcpServers": about("The servers of the managed settings file.", &servers),
            "disabledMcpServers": about("Servers to turn off. User and local scope only.", &names),
            "permissions": about("Globs over `<server>.<tool>`. Deny beats ask, and ask beats allow.", &rules),
            "hooks": about("Commands that run before and after tool calls.", &hooks),
            "enabledPlugins": about("The installed plugins that are active.", &plugins),
            "providers": about("Model providers. User scope only.", &json!({"type": "array", "items": provider})),
            "default_model": about("`provider/model`.", &text),
            "credential_store": about(
                "Where the key to logins and secrets is kept. User scope only.",
                &json!({"enum": source::STORES.map(|(name, _)| name)}),
            ),
            "profiles": about("Named sets of tools, for `--profile`.", &json!({"type": "object", "additionalProperties": profile})),
            "activity": about("The record of requests. User scope only.", &activity),
            "search": about("How tools are searched. User scope only.", &search),
            "registry": about("The address of the MCP registry to search. Managed and user scope only.", &text),
        },
        "definitions": generator.take_definitions(true),
    })
}

fn about(description: &str, schema: &Value) -> Value {
    let mut schema = schema.clone();
    schema["description"] = description.into();
    schema
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.schema.json");
    let schema = generate();
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, format!("{schema:#}\n")).unwrap();
    }
    let published: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(published == schema, "run `UPDATE_SCHEMA=1 cargo test --workspace --lib schema`");
}

#[test]
fn the_schema_has_every_top_level_key() {
    let schema = generate();
    let own = source::KEYS.known.iter().filter(|key| !["servers", "inputs"].contains(key));
    assert!(own.eq(schema["properties"].as_object().unwrap().keys()));
}
