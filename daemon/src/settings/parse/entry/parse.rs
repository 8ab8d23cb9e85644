//! From an entry as some host spells it to an [`Entry`].

use std::collections::HashSet;
use std::time::Duration;

use super::keys::{Format, KEYS, Spots, variable_name};
use super::{Entry, RemoteEntry, Seconds, StdioEntry, Transport, TransportKind};
use crate::error::{Error, Result};
use crate::settings::parse::credentials::mask;
use crate::settings::parse::document::{Member, Node, Value};
use crate::settings::parse::fields::{Fields, fold};
use crate::settings::parse::template::{Template, escape_shell_syntax};

const STDIO_KEYS: [&str; 13] = [
    "command",
    "args",
    "cwd",
    "env",
    "env_vars",
    "envFile",
    "shared",
    "idle_timeout_sec",
    "all_workspaces",
    "inherit_env",
    "direct",
    "keep_detached",
    "watch",
];
const REMOTE_KEYS: [&str; 7] = [
    "url",
    "headers",
    "headersHelper",
    "bearer_token_env_var",
    "env_http_headers",
    "oauth",
    "auth",
];

/// A year. Adding much more to an instant can overflow.
const MAX_SECONDS: f64 = 31_536_000.0;

impl Entry {
    /// Reads and checks one entry. Unknown keys go to `warnings`.
    pub fn parse(node: &Node, format: Format, warnings: &mut Vec<Error>) -> Result<Entry> {
        let fields = KEYS.read(node, warnings)?;
        refuse_unsupported(&fields)?;
        let kind = kind(node, &fields, format)?;
        refuse_other_transport(&fields, kind, format)?;
        let transport = match kind {
            TransportKind::Stdio => Transport::Stdio(stdio(node, &fields)?),
            _ => Transport::Remote(RemoteEntry::parse(node, &fields, kind, format, warnings)?),
        };
        let flag =
            |key, default| Ok::<_, Error>(fields.read(key, Member::flag)?.unwrap_or(default));
        let mut entry = Entry {
            transport,
            enabled: flag("enabled", true)? & !flag("disabled", false)?,
            required: flag("required", false)?,
            resources: flag("resources", true)?,
            roots: flag("roots", !matches!(format, Format::Clarvis | Format::Codex))?,
            enabled_tools: fields.read("enabled_tools", tool_filter)?.flatten(),
            disabled_tools: fields.read("disabled_tools", Member::words)?.unwrap_or_default(),
            startup_timeout_sec: fields
                .read("startup_timeout_sec", seconds)?
                .or(fields.read("startup_timeout_ms", milliseconds)?),
            tool_timeout_sec: fields
                .read("tool_timeout_sec", seconds)?
                .or(timeout(&fields, warnings)),
            review_changes: flag("review_changes", false)?,
            record_content: flag("record_content", false)?,
            secret_commands: fields
                .read("secret_commands", |member| member.map(|_| Ok(())))?
                .unwrap_or_default(),
            expand_variables: flag("expandVariables", format != Format::Codex)?,
        };
        if matches!(format, Format::Cursor | Format::VsCode) && entry.expand_variables {
            entry.leave_own_variables();
        }
        if format != Format::Clarvis
            && entry.expand_variables
            && let Transport::Stdio(stdio) = &mut entry.transport
        {
            stdio.args.iter_mut().for_each(|argument| *argument = escape_shell_syntax(argument));
        }
        entry.check(&Spots::of(node))?;
        Ok(entry)
    }

    /// Editors pass a bare `${NAME}` on, and programs such as `mcp-remote` fill it in from the
    /// entry's `env`. The caller has no such variable.
    fn leave_own_variables(&mut self) {
        let Transport::Stdio(StdioEntry { args, env, .. }) = &mut self.transport else { return };
        for argument in args {
            let mut pieces = argument.split("${");
            let mut escaped = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let is_own = piece.split_once('}').is_some_and(|(name, _)| env.contains_key(name));
                escaped += if is_own && !escaped.ends_with('$') { "$${" } else { "${" };
                escaped += piece;
            }
            *argument = escaped;
        }
    }

    fn check(&self, spots: &Spots) -> Result<()> {
        let enabled: HashSet<&String> = self.enabled_tools.iter().flatten().collect();
        if let Some(tool) = self.disabled_tools.iter().find(|tool| enabled.contains(tool)) {
            let message = format!("`{tool}` is in both `enabled_tools` and `disabled_tools`");
            return Err(spots
                .get("disabled_tools")
                .error(message)
                .hint("keep it in one of the two"));
        }
        for (key, text) in self.texts().into_iter().filter(|_| self.expand_variables) {
            if let Err(malformed) = Template::parse(&text) {
                return Err(spots.get(&key).error(format!("`{key}` has {malformed}")).hint(
                    "write ${NAME}, ${NAME:-default} or ${secret:NAME}, or $${ for a literal ${",
                ));
            }
        }
        match &self.transport {
            Transport::Stdio(_) => Ok(()),
            Transport::Remote(remote) => remote.check(spots, |text| self.is_literal(text)),
        }
    }
}

/// `enabled` and `required` of an entry that is invalid in some other way.
pub fn peek_flags(node: &Node) -> (bool, bool) {
    let is = |key, expected| matches!(node.get(key), Some(Node { value: Value::Bool(flag), .. }) if *flag == expected);
    (!is("enabled", false) && !is("disabled", true), is("required", true))
}

/// Going on without a sandbox would do something that the entry's author ruled out.
fn refuse_unsupported(fields: &Fields<'_>) -> Result<()> {
    match fields.get("sandboxEnabled") {
        Some(sandbox) if sandbox.flag()? => {
            let error =
                sandbox.at.error("`sandboxEnabled` asks for a sandbox, and Clarvis has none");
            Err(error.hint("remove the key to run the server without one"))
        }
        _ => Ok(()),
    }
}

fn kind(node: &Node, fields: &Fields<'_>, format: Format) -> Result<TransportKind> {
    let (named, other) = (fields.read("type", named_kind)?, fields.read("transport", named_kind)?);
    if let Some(transport) = fields.get("transport").filter(|_| named.is_some() && named != other) {
        return Err(transport.repeats("type"));
    }
    match (named.or(other), fields.get("command"), fields.get("url")) {
        (Some(kind), _, _) => Ok(kind),
        (None, Some(_), _) => Ok(TransportKind::Stdio),
        (None, None, None) => Err(node.at.error("the entry has neither `command` nor `url`").hint(
            r#"write {"command": "PROGRAM", "args": [...]} or {"type": "http", "url": "URL"}"#,
        )),
        (None, None, Some(url)) => {
            // `serverUrl` and `httpUrl` come from hosts that have no `type`.
            let untyped =
                !matches!(format, Format::Clarvis | Format::Claude) || fold(&url.name) != "url";
            let is_socket = url.node.as_str().is_some_and(|url| url.starts_with("ws"));
            let kind = if is_socket { TransportKind::Ws } else { TransportKind::Http };
            let hint = format!(r#"add "type": "{}" to the entry"#, kind.as_str());
            untyped.then_some(kind).ok_or_else(|| url.at.error("`url` needs a `type`").hint(hint))
        }
    }
}

fn named_kind(member: &Member) -> Result<TransportKind> {
    use TransportKind::{Http, Sse, Stdio, Ws};
    match fold(&member.text()?).as_str() {
        "streamablehttp" | "httpstream" | "streamable" | "remote" => Ok(Http),
        "websocket" => Ok(Ws),
        "local" => Ok(Stdio),
        _ => member.choice(&[("stdio", Stdio), ("http", Http), ("sse", Sse), ("ws", Ws)]),
    }
}

fn refuse_other_transport(fields: &Fields<'_>, kind: TransportKind, format: Format) -> Result<()> {
    let is_wrong = |key: &str| match kind {
        TransportKind::Stdio => REMOTE_KEYS.contains(&key),
        TransportKind::Ws => STDIO_KEYS.contains(&key) || ["oauth", "auth"].contains(&key),
        TransportKind::Http | TransportKind::Sse => STDIO_KEYS.contains(&key),
    };
    // Other hosts' own forms write `"env": {}` and `"headers": {}` into every entry.
    let is_filler = |node: &Node| match &node.value {
        Value::List(items) => items.is_empty() && format != Format::Clarvis,
        Value::Object(members) => members.is_empty() && format != Format::Clarvis,
        _ => false,
    };
    let Some((key, member)) = fields.iter().find(|(key, m)| is_wrong(key) && !is_filler(&m.node))
    else {
        return Ok(());
    };
    let hint = match key {
        "url" => r#"remove `url`, or set "type": "http" and remove `command`"#,
        "env" | "env_vars" | "envFile" | "oauth" | "auth" if kind != TransportKind::Stdio => {
            "remove it, and send a credential in `headers`"
        }
        _ => "remove it, or change `type`",
    };
    let message =
        format!("`{}` does not apply to a server of type `{}`", member.name, kind.as_str());
    Err(member.at.error(message).hint(hint))
}

fn stdio(node: &Node, fields: &Fields<'_>) -> Result<StdioEntry> {
    let command = fields.require("command", node)?;
    let mut words = command.one_or_more()?.into_iter();
    let program = words.next().filter(|program| !program.trim().is_empty());
    let variable =
        |member: &Member| match member.name.is_empty() || member.name.contains(['=', '\0']) {
            true => Err(member
                .at
                .error("a name in `env` is empty or holds `=`")
                .hint(r#"write "NAME": "value""#)),
            false => Ok(()),
        };
    let names = |member: &Member| -> Result<Vec<String>> {
        member.items()?.iter().map(|item| variable_name(item, "env_vars")).collect()
    };
    Ok(StdioEntry {
        command: program.ok_or_else(|| command.node.at.error("`command` is empty"))?,
        args: words.chain(fields.read("args", arguments)?.unwrap_or_default()).collect(),
        cwd: fields.read("cwd", Member::text)?,
        env: fields.read("env", |env| env.map(variable))?.unwrap_or_default(),
        env_vars: fields.read("env_vars", names)?.unwrap_or_default(),
        env_file: fields.read("envFile", Member::text)?,
        shared: fields.read("shared", Member::flag)?.unwrap_or_default(),
        all_workspaces: fields.read("all_workspaces", Member::flag)?.unwrap_or_default(),
        inherit_env: fields.read("inherit_env", Member::flag)?.unwrap_or_default(),
        direct: fields.read("direct", Member::flag)?,
        keep_detached: fields.read("keep_detached", Member::flag)?.unwrap_or_default(),
        watch: fields.read("watch", Member::words)?.unwrap_or_default(),
        idle_timeout_sec: fields.read("idle_timeout_sec", |member| {
            Ok(Seconds(Duration::from_secs_f64(member.number(0.0..=MAX_SECONDS)?)))
        })?,
    })
}

/// Some entries describe their tools in a `tools` list of objects, which is no filter.
fn tool_filter(member: &Member) -> Result<Option<Vec<String>>> {
    let is_object = |item: &Node| matches!(item.value, Value::Object(_));
    let items = member.items()?;
    match fold(&member.name) == "tools" && !items.is_empty() && items.iter().all(is_object) {
        true => Ok(None),
        false => member.words().map(Some),
    }
}

fn arguments(member: &Member) -> Result<Vec<String>> {
    member.words().map_err(|error| {
        match member.node.as_str().and_then(|line| shlex::split(&mask("", line))) {
            Some(words) => error.hint(format!(r#"write "args": {}"#, serde_json::json!(words))),
            None => error,
        }
    })
}

fn seconds(member: &Member) -> Result<Seconds> {
    Ok(Seconds(Duration::from_secs_f64(member.number(0.001..=MAX_SECONDS)?)))
}

fn milliseconds(member: &Member) -> Result<Seconds> {
    Ok(Seconds(Duration::from_millis(member.number(1..=MAX_SECONDS as u64 * 1000)?)))
}

/// Claude Code counts `timeout` in milliseconds and ignores a value under 1000, which some other
/// hosts would take for seconds.
fn timeout(fields: &Fields<'_>, warnings: &mut Vec<Error>) -> Option<Seconds> {
    let member = fields.get("timeout")?;
    let timeout = milliseconds(member).ok().filter(|timeout| timeout.0.as_secs() > 0);
    if timeout.is_none() {
        let warning =
            member.at.error("`timeout` is ignored unless it is 1000 milliseconds or more");
        warnings.push(warning.hint("write `tool_timeout_sec`, in seconds"));
    }
    timeout
}
