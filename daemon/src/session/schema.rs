//! Checks arguments against a tool's input schema, before the server sees them.

use jsonschema::Validator;
use jsonschema::error::{ValidationError, ValidationErrorKind};
use serde_json::Value;

use crate::error::{Kind, Result, closest};
use crate::json::Json;
use crate::mcp::catalog::Entry;

const MAX_EXPANDED: usize = 100_000;
const MAX_DEPTH: usize = 256;
const SHOWN_FAULTS: usize = 5;
const SHOWN_VALUE: usize = 60;

pub fn input_schema(tool: &Entry) -> Value {
    tool.json.get("inputSchema").and_then(|schema| schema.parse().ok()).unwrap_or(Value::Bool(true))
}

/// Walks a schema with its references expanded. False when that takes more than `budget` steps, or
/// leads where we cannot follow: a few references can stand for billions of checks.
fn is_modest<'a>(
    root: &'a Value,
    node: &'a Value,
    path: &mut Vec<&'a Value>,
    budget: &mut usize,
) -> bool {
    if path.iter().any(|outer| std::ptr::eq(*outer, node)) {
        return true;
    }
    if *budget == 0 || path.len() > MAX_DEPTH {
        return false;
    }
    *budget -= 1;
    let target =
        node.get("$ref").and_then(Value::as_str).map(|to| root.pointer(to.strip_prefix('#')?));
    if target == Some(None) || node.get("$dynamicRef").is_some() {
        return false;
    }
    let members = node.as_object().into_iter().flat_map(|members| members.values());
    let mut inner = members.chain(node.as_array().into_iter().flatten()).chain(target.flatten());
    path.push(node);
    let modest = inner.all(|inner| is_modest(root, inner, path, budget));
    path.pop();
    modest
}

/// A schema that does not compile is the server's to enforce. Formats are annotations, which
/// servers read more generously than a validator does.
fn compile(tool: &Entry) -> Option<Validator> {
    let (schema, mut budget) = (input_schema(tool), MAX_EXPANDED);
    is_modest(&schema, &schema, &mut Vec::new(), &mut budget).then_some(())?;
    jsonschema::options().should_validate_formats(false).build(&schema).ok()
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

/// Compiling takes a while, so call it off the runtime's thread until [`is_ready`].
pub fn check(id: &str, tool: &Entry, arguments: &Json) -> Result<()> {
    let Some(validator) = tool.validator.get_or_init(|| compile(tool)) else { return Ok(()) };
    // What does not fit a `Value`, such as `1e999`, is the server's to judge.
    let Ok(mut value) = arguments.parse::<Value>() else { return Ok(()) };
    if validator.is_valid(&value) {
        return Ok(());
    }
    // Models write null for an optional argument that they do not use, and most servers take that.
    let schema = input_schema(tool);
    if let Some(members) = value.as_object_mut() {
        members.retain(|name, member| !member.is_null() || is_required(&schema, name));
    }
    if validator.is_valid(&value) {
        return Ok(());
    }
    let given: Vec<_> =
        value.as_object().into_iter().flat_map(|all| all.keys().map(String::as_str)).collect();
    let faults: Vec<_> = validator
        .iter_errors(&value)
        .take(SHOWN_FAULTS)
        .map(|fault| describe(&fault, &given))
        .collect();
    let error =
        Kind::InvalidArgument.error(format!("invalid arguments for `{id}`: {}", faults.join("; ")));
    Err(match signature(&schema) {
        Some(signature) => error.hint(format!("it takes {signature}")),
        None => error,
    })
}

/// True when [`check`] will be quick.
pub fn is_ready(tool: &Entry, arguments: &Json) -> bool {
    let may_branch =
        || [r#""$ref""#, r#""pattern"#].iter().any(|word| tool.json.as_str().contains(word));
    tool.validator.get().is_some() && arguments.as_bytes().len() < 64 << 10 && !may_branch()
}
