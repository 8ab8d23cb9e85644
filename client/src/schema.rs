//! Describes a tool's JSON Schema for people.

use serde_json::Value;

use crate::json::schema;

/// These end the walk through a schema that refers to itself, or that is huge.
const MAX_DEPTH: usize = 4;
const MAX_PARAMETERS: usize = 200;
const MAX_OUTLINED_MEMBERS: usize = 20;

const LIMITS: &[(&str, &str)] = &[
    ("format", "format"),
    ("minimum", "at least"),
    ("exclusiveMinimum", "above"),
    ("maximum", "at most"),
    ("exclusiveMaximum", "below"),
    ("minLength", "shortest"),
    ("maxLength", "longest"),
    ("minItems", "fewest"),
    ("maxItems", "most"),
    ("pattern", "matches"),
    ("default", "default"),
];

/// One property of an object schema. Its texts are the server's, and are not yet escaped.
pub struct Parameter {
    /// 0 for an argument, 1 for a member of an argument, and so on.
    pub depth: usize,
    pub name: String,
    /// Such as `string`, `array of integer` or `"a" | "b"`.
    pub kind: String,
    pub required: bool,
    /// Such as `at most 10` and `default 3`.
    pub limits: Vec<String>,
    pub description: String,
    /// A value to show in an example.
    pub example: Value,
}

/// Each property, followed by those of the objects that it holds.
pub fn parameters(root: &Value) -> Vec<Parameter> {
    let mut found = Vec::new();
    add_properties(root, root, &mut Vec::new(), &mut found);
    found
}

/// `enclosing` holds the objects that are being described around this one.
fn add_properties<'a>(
    root: &'a Value,
    schema: &'a Value,
    enclosing: &mut Vec<&'a Value>,
    found: &mut Vec<Parameter>,
) {
    let own = schema::alternatives(root, [schema]);
    let items = schema::alternatives(root, own.iter().filter_map(|one| one.get("items")));
    for object in own.into_iter().chain(items) {
        if enclosing.len() >= MAX_DEPTH
            || enclosing.iter().any(|outer| std::ptr::eq(*outer, object))
        {
            continue;
        }
        let required = object["required"].as_array().map_or(&[][..], Vec::as_slice);
        for (name, property) in object["properties"].as_object().into_iter().flatten() {
            if found.len() >= MAX_PARAMETERS {
                return;
            }
            let forms = schema::alternatives(root, [property]);
            let keyword = |key: &str| forms.iter().find_map(|form| form.get(key));
            let limit =
                |(key, label): &(&str, &str)| Some(format!("{label} {}", plain(keyword(key)?)));
            let mut members = MAX_OUTLINED_MEMBERS;
            found.push(Parameter {
                depth: enclosing.len(),
                name: name.clone(),
                kind: kind(root, &forms, true),
                required: required.iter().any(|one| one == name),
                limits: LIMITS.iter().filter_map(limit).collect(),
                description: keyword("description").map(plain).unwrap_or_default(),
                example: example(root, name, property, &mut members),
            });
            enclosing.push(object);
            add_properties(root, property, enclosing, found);
            enclosing.pop();
        }
    }
}

/// What the schema of the property `name` suggests, or else a placeholder in the right shape.
/// `members` is how many more members and items may be written out.
fn example(root: &Value, name: &str, schema: &Value, members: &mut usize) -> Value {
    let forms = schema::alternatives(root, [schema]);
    let keyword = |key: &str| forms.iter().find_map(|form| form.get(key));
    let first_of = |key| keyword(key)?.get(0);
    let suggested = first_of("examples").or(keyword("default").filter(|v| !v.is_null()));
    if let Some(value) = suggested.or(keyword("const")).or(first_of("enum")) {
        return value.clone();
    }
    let mut inner = |name: &str, schema: &Value| {
        *members = members.checked_sub(1)?;
        Some(example(root, name, schema, members))
    };
    let kind = kind(root, &forms, true);
    let is = |start| kind.starts_with(start);
    if is("array") {
        Value::from_iter(keyword("items").and_then(|item| inner(name, item)))
    } else if is("object") {
        let required = keyword("required").and_then(Value::as_array).into_iter().flatten();
        Value::from_iter(
            required
                .filter_map(Value::as_str)
                .filter_map(|name| Some((name, inner(name, keyword("properties")?.get(name)?)?))),
        )
    } else if is("integer") || is("number") {
        keyword("minimum").filter(|least| least.as_f64() > Some(1.0)).cloned().unwrap_or(1.into())
    } else if is("boolean") {
        true.into()
    } else {
        name.to_uppercase().into()
    }
}

/// The outline of a value for `schema`, such as `[{"name": string, "tags"?: [string]}]`.
pub fn outline(root: &Value, schema: &Value) -> String {
    let mut members = MAX_OUTLINED_MEMBERS;
    outline_within(root, schema, MAX_DEPTH, &mut members)
}

/// `depth` and `members` are how many more levels and members may be written out.
fn outline_within(root: &Value, schema: &Value, depth: usize, members: &mut usize) -> String {
    let forms = schema::alternatives(root, [schema]);
    let keyword = |key: &str| forms.iter().find_map(|form| Some((form, form.get(key)?)));
    match (keyword("properties"), keyword("items")) {
        (Some((object, Value::Object(properties))), _) if depth > 0 => {
            let required = object["required"].as_array().map_or(&[][..], Vec::as_slice);
            let mut parts = Vec::new();
            for (name, property) in properties {
                if *members == 0 {
                    parts.push("…".to_owned());
                    break;
                }
                *members -= 1;
                let mark = if required.iter().any(|one| one == name) { "" } else { "?" };
                let value = outline_within(root, property, depth - 1, members);
                parts.push(format!("{}{mark}: {value}", Value::from(name.as_str())));
            }
            format!("{{{}}}", parts.join(", "))
        }
        (_, Some((_, items))) if depth > 0 => {
            format!("[{}]", outline_within(root, items, depth - 1, members))
        }
        _ => kind(root, &forms, false),
    }
}

/// A string without its quotes, and anything else as JSON.
fn plain(value: &Value) -> String {
    value.as_str().filter(|text| !text.is_empty()).map_or_else(|| value.to_string(), str::to_owned)
}

fn kind(root: &Value, forms: &[&Value], names_items: bool) -> String {
    let mut kinds = Vec::new();
    for form in forms {
        let values = form["enum"].as_array().into_iter().flatten().chain(form.get("const"));
        let mut own: Vec<_> = values.map(Value::to_string).collect();
        if own.is_empty() {
            let types = form["type"].as_array().into_iter().flatten().chain([&form["type"]]);
            own.extend(types.filter_map(Value::as_str).map(|name| match form.get("items") {
                Some(items) if name == "array" && names_items => {
                    format!("array of {}", kind(root, &schema::alternatives(root, [items]), false))
                }
                _ => name.to_owned(),
            }));
        }
        kinds.extend(own);
    }
    kinds.dedup();
    if kinds.is_empty() { "any".to_owned() } else { kinds.join(" | ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_outline_marks_optional_members_and_ends_in_a_recursive_schema() {
        let members = json!({"name": {"type": "string"}, "parts": {"$ref": "#"}});
        let part = json!({"type": "object", "properties": members, "required": ["name"]});
        let root = json!({"type": "array", "items": part});
        let expected = r#"[{"name": string, "parts"?: [{"name": string, "parts"?: array}]}]"#;
        assert_eq!(super::outline(&root, &root), expected);
    }
}
