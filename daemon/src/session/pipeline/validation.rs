//! Checks arguments against a tool's input schema, before the server sees them.

use jsonschema::error::{ValidationError, ValidationErrorKind};
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use super::schema_cost;
use crate::error::{Kind, Result, closest};
use crate::json::Json;
use crate::mcp::catalog::CatalogEntry;
use crate::work::SMALL_INPUT;

/// A parsed value takes many times the memory of its text.
const MAX_CHECKED: usize = 4 << 20;
/// Each step of a failed check can keep a copy of the arguments. This bounds their product.
const MAX_EXPLANATION_BYTES: usize = 16 << 20;
const SHOWN_FAULTS: usize = 5;
const SHOWN_VALUE: usize = 60;

pub fn input_schema(tool: &CatalogEntry) -> Value {
    tool.json.get("inputSchema").and_then(|schema| schema.parse().ok()).unwrap_or(Value::Bool(true))
}

/// A schema that does not compile is the server's to enforce. Formats are annotations, which
/// servers read more generously than a validator does.
fn compile(schema: &Value) -> Option<Validator> {
    let patterns = PatternOptions::fancy_regex().backtrack_limit(schema_cost::MAX_BACKTRACKS);
    schema_cost::is_safe_to_compile(schema).then_some(())?;
    let options = jsonschema::options().with_pattern_options(patterns);
    options.should_validate_formats(false).build(schema).ok()
}

fn describe(fault: &ValidationError<'_>, given: &[&str]) -> String {
    let path = fault.instance_path().to_string();
    let path = path.trim_start_matches('/').replace('/', ".");
    if let ValidationErrorKind::Required { property: Value::String(name) } = fault.kind() {
        let field = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        return match closest(name, given.iter().copied()).filter(|_| path.is_empty()) {
            Some(slip) => format!("`{field}` is required (is `{slip}` a slip for it?)"),
            None => format!("`{field}` is required"),
        };
    }
    let short = fault.instance().to_string().len() <= SHOWN_VALUE;
    let text = if short { fault.to_string() } else { fault.masked_with("the value").to_string() };
    if path.is_empty() { text } else { format!("`{path}`: {text}") }
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name))
}

/// The tool's arguments in one line, such as `code (integer, required), verbose (boolean)`.
fn signature(schema: &Value) -> Option<String> {
    let required = |name: &str| is_required(schema, name);
    let fields = schema["properties"].as_object()?.iter().map(|(name, field)| {
        let notes: Vec<_> = field["type"]
            .as_str()
            .into_iter()
            .chain(required(name).then_some("required"))
            .collect();
        if notes.is_empty() { name.clone() } else { format!("{name} ({})", notes.join(", ")) }
    });
    Some(fields.collect::<Vec<_>>().join(", ")).filter(|line| !line.is_empty())
}

/// Compiling takes a while, so call it off the runtime's thread unless [`is_quick`]. What cannot be
/// checked within bounds is the server's to judge.
pub fn check(id: &str, tool: &CatalogEntry, schema: &Value, arguments: &Json) -> Result<()> {
    let Some(validator) = tool.validator.get_or_init(|| compile(schema)) else { return Ok(()) };
    let size = arguments.as_bytes().len();
    // A number such as `1e999` does not fit a `Value`.
    let value = (size <= MAX_CHECKED).then(|| arguments.parse::<Value>().ok());
    let Some(mut value) = value.flatten() else { return Ok(()) };
    let Some(steps) = schema_cost::steps(schema, &value) else { return Ok(()) };
    if validator.is_valid(&value) {
        return Ok(());
    }
    // Models write null for an optional argument that they do not use, and most servers take that.
    if let Some(members) = value.as_object_mut() {
        members.retain(|name, member| !member.is_null() || is_required(schema, name));
    }
    if validator.is_valid(&value) {
        return Ok(());
    }
    let given: Vec<_> =
        value.as_object().into_iter().flat_map(|all| all.keys().map(String::as_str)).collect();
    let is_unknown = |fault: &ValidationError<'_>| {
        matches!(fault.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. })
    };
    let may_copy =
        [r#""anyOf""#, r#""oneOf""#].iter().any(|word| tool.json.as_str().contains(word));
    let faults: Vec<_> = if may_copy && steps.saturating_mul(size) > MAX_EXPLANATION_BYTES {
        vec!["they do not match its schema".to_owned()]
    } else {
        let faults = validator.iter_errors(&value).filter(|fault| !is_unknown(fault));
        faults.take(SHOWN_FAULTS).map(|fault| describe(&fault, &given)).collect()
    };
    if faults.is_empty() {
        return Ok(());
    }
    let error =
        Kind::InvalidArgument.error(format!("invalid arguments for `{id}`: {}", faults.join("; ")));
    Err(match signature(schema) {
        Some(signature) => error.hint(format!("it takes {signature}")),
        None => error,
    })
}

/// True when [`check`] will be quick on small arguments.
pub fn is_quick(tool: &CatalogEntry) -> bool {
    let text = tool.json.as_str();
    let may_branch = || [r#""$ref""#, r#""pattern"#].iter().any(|word| text.contains(word));
    tool.validator.get().is_some() && text.len() <= SMALL_INPUT && !may_branch()
}
