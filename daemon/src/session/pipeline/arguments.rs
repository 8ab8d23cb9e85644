//! Finding a tool's definition, and making its arguments ready to send.

use std::collections::HashSet;
use std::sync::Arc;

use super::context::{Initiator, ToolCall};
use super::{ServerRequest, policy, typing, validation};
use crate::error::{Cause, Error, Kind, Result, shell_word};
use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::catalog::{CatalogEntry, ListKind};
use crate::session::identity::look_up;
use crate::work::{SMALL_INPUT, blocking, blocking_if_large};

/// Deeper arguments are refused when a hook or a person must read them.
const MAX_DEPTH: usize = 64;

/// The tool's name and its arguments. A second member that a server could take for one of the two
/// is refused: some parsers let the first of a repeated name count, and Go's ignores case.
pub fn take_name_and_arguments(request: &mut ServerRequest) -> Result<(String, Json)> {
    let invalid = |message: String| Kind::InvalidArgument.error(message);
    let (name, arguments) = (request.params.take("name"), request.params.take("arguments"));
    let name = name.as_ref().and_then(Json::text).map(String::from);
    let name = name.ok_or_else(|| invalid("`name` is missing, or not a string".into()))?;
    let is_alias = |other: &str| is_same_name(other, "name") || is_same_name(other, "arguments");
    if let Some((alias, _)) = request.params.iter().find(|(other, _)| is_alias(other)) {
        return Err(invalid(format!("the parameter `{alias}` must be written in lower case")));
    }
    match arguments.filter(|arguments| arguments.as_str() != "null") {
        None => Ok((name, Json::EMPTY_OBJECT)),
        Some(arguments) if arguments.is_object() => Ok((name, arguments)),
        Some(_) => Err(invalid(format!(
            "the arguments for `{}.{name}` are not a JSON object",
            request.server
        ))),
    }
}

/// Whether a server that ignores case, as Go's JSON decoder does, would take one name for the other.
pub fn is_same_name(one: &str, other: &str) -> bool {
    let fold = |name| str::chars(name).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    fold(one).eq(fold(other))
}

/// Runs `read`, on another thread if the arguments are large.
pub async fn inspect<T: Send + 'static>(
    arguments: &Json,
    read: impl FnOnce(&Json) -> T + Send + 'static,
) -> Result<T> {
    let arguments = arguments.clone();
    blocking_if_large(arguments.as_bytes().len(), move || Ok(read(&arguments))).await
}

pub fn ambiguous(call: &ToolCall<'_>, name: &str) -> Error {
    let name = &name[..name.floor_char_boundary(100)];
    Kind::InvalidArgument
        .error(format!("the arguments for `{}` have `{name}` more than once", call.identity))
        .hint("give each name once: programs disagree on which of the values counts")
}

enum Ambiguity {
    Repeated(String),
    TooDeep,
}

fn find_ambiguity(value: &Json, depth: usize) -> Option<Ambiguity> {
    if depth > MAX_DEPTH {
        return Some(Ambiguity::TooDeep);
    }
    let within = |inner: &Json| find_ambiguity(inner, depth + 1);
    let Some(members) = value.members() else { return value.elements()?.iter().find_map(within) };
    let repeated = members.repeated_name().map(|name| Ambiguity::Repeated(name.to_owned()));
    repeated.or_else(|| members.iter().find_map(|(_, inner)| within(inner)))
}

/// Refuses arguments that a hook or a person could read in one way, and the server in another.
pub async fn require_unambiguous(call: &ToolCall<'_>, arguments: &Json) -> Result<()> {
    match inspect(arguments, |arguments| find_ambiguity(arguments, 0)).await? {
        None => Ok(()),
        Some(Ambiguity::Repeated(name)) => Err(ambiguous(call, &name)),
        Some(Ambiguity::TooDeep) => Err(Kind::LimitExceeded.error(format!(
            "the arguments for `{}` are nested past the limit of {MAX_DEPTH} levels, so they cannot be checked",
            call.identity
        ))),
    }
}

/// The tool's definition, and the arguments with their types and required defaults, checked.
pub async fn prepare(
    call: &ToolCall<'_>,
    given: Json,
    text_arguments: &[(String, String)],
) -> Result<(Arc<CatalogEntry>, Json)> {
    let repeated = |given: &Json| Some(given.members()?.repeated_name()?.to_owned());
    if let Some(name) = inspect(&given, repeated).await? {
        return Err(ambiguous(call, &name));
    }
    let frontend = &call.context.frontend;
    let find = || look_up(call.lease, ListKind::Tools, call.name, frontend);
    // The bridge is transparent, so a host gets the server's own verdict on a name or an argument.
    if matches!(call.context.initiator, Initiator::Host) {
        return match find().await {
            Err(error) if is_unlisted(&error) && !policy::has_guards(call) => {
                Ok((Arc::new(CatalogEntry::new(call.name.to_owned(), Json::EMPTY_OBJECT)), given))
            }
            found => Ok((found?, given)),
        };
    }
    let tool = find().await?;
    Box::pin(async {
        if let Ok(arguments) = fill_and_validate(call, &tool, &given, text_arguments).await {
            return Ok((tool, arguments));
        }
        // The schema may have changed since it was listed.
        call.lease.refreshed(ListKind::Tools, frontend).await?;
        let tool = find().await?;
        let arguments = fill_and_validate(call, &tool, &given, text_arguments).await?;
        Ok((tool, arguments))
    })
    .await
}

/// Whether the server is there, and does not list the tool or will not give its list.
fn is_unlisted(error: &Error) -> bool {
    error.kind == Kind::NotFound || matches!(error.cause(), Some(Cause::Rpc(_)))
}

async fn fill_and_validate(
    call: &ToolCall<'_>,
    tool: &Arc<CatalogEntry>,
    given: &Json,
    text_arguments: &[(String, String)],
) -> Result<Json> {
    let size =
        given.as_bytes().len() + text_arguments.iter().map(|(_, text)| text.len()).sum::<usize>();
    let is_quick = size <= SMALL_INPUT && validation::is_quick(tool);
    let (identity, tool, given, text_arguments) =
        (call.identity.clone(), tool.clone(), given.clone(), text_arguments.to_vec());
    let is_typed = matches!(call.context.initiator, Initiator::Person);
    let work = move || {
        let schema = validation::input_schema(&tool);
        let declared = typing::declared_names(&schema);
        let arguments = if text_arguments.is_empty() {
            given
        } else {
            let names = Vec::from_iter(text_arguments.iter().map(|(name, _)| name.as_str()));
            if let Some((name, meant)) = typing::misspelt(&declared, &names) {
                let hint = format!("did you mean `{meant}`? `{name}:=JSON` sends it as it is");
                let message = format!("`{identity}` has no argument `{name}`");
                return Err(Kind::InvalidArgument.error(message).hint(hint));
            }
            typing::merge(&schema, &given, &text_arguments)
        };
        let arguments = typing::with_required_defaults(&schema, arguments);
        validation::check(&identity, &tool, &schema, &arguments)?;
        let warning = is_typed.then(|| undeclared(&identity, &declared, &arguments)).flatten();
        Ok((arguments, warning))
    };
    let (arguments, warning) = if is_quick { work() } else { blocking(work).await }?;
    if let Some(warning) = warning {
        call.context.frontend.report(Notice::Warning(warning));
    }
    Ok(arguments)
}

/// A warning about the first of `arguments` that is not among the `declared` ones.
fn undeclared(identity: &str, declared: &[&str], arguments: &Json) -> Option<Error> {
    let declared: HashSet<_> = declared.iter().copied().collect();
    let given = (!declared.is_empty()).then(|| arguments.members())??;
    let name = given.iter().map(|(name, _)| name).find(|name| !declared.contains(&**name))?;
    let message = format!("`{identity}` does not declare `{name:.100}`, and may ignore it");
    let hint = format!("`clarvis mcp tools {}` shows its arguments", shell_word(identity));
    Some(Kind::InvalidArgument.error(message).hint(hint))
}

/// Checks arguments that a hook has rewritten.
pub async fn validate(
    call: &ToolCall<'_>,
    tool: &Arc<CatalogEntry>,
    arguments: &Json,
) -> Result<()> {
    let (identity, tool, arguments) = (call.identity.clone(), tool.clone(), arguments.clone());
    blocking(move || {
        validation::check(&identity, &tool, &validation::input_schema(&tool), &arguments)
    })
    .await
}

/// Refuses a `prompts/get` that lacks a required argument.
pub fn check_prompt(server: &str, prompt: &CatalogEntry, params: &Members) -> Result<()> {
    let given = params.get("arguments").and_then(Json::members).unwrap_or_default();
    for argument in prompt.json.get("arguments").and_then(|all| all.elements()).unwrap_or_default()
    {
        let argument = argument.members().unwrap_or_default();
        if let Some(name) = argument.text("name")
            && argument.get("required").is_some_and(|required| required.as_str() == "true")
            && given.get(&name).is_none()
        {
            let message =
                format!("invalid arguments for `{server}.{}`: `{name}` is required", prompt.name);
            return Err(Kind::InvalidArgument.error(message).hint(format!("add {name}=VALUE")));
        }
    }
    Ok(())
}
