//! Whether two entries are the same server.

use serde_json::{Map, Value};

use super::secrets::ImportSecrets;
use crate::error::Result;
use crate::settings::{Entry, StdioEntry, Transport};

/// The keys in which two entries differ, with the values of their secrets taken into account. How
/// they are spelled and tuned does not count.
pub async fn differences(
    secrets: &ImportSecrets<'_>,
    ours: &Entry,
    theirs: &Entry,
) -> Result<Vec<String>> {
    let (ours, theirs) = (secrets.reveal(ours).await?, secrets.reveal(theirs).await?);
    let (ours, theirs) = (essence(&ours), essence(&theirs));
    let keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
    Ok(keys.filter(|key| ours.get(*key) != theirs.get(*key)).cloned().collect())
}

fn essence(entry: &Entry) -> Map<String, Value> {
    let mut transport = entry.transport.clone();
    match &mut transport {
        Transport::Stdio(stdio) => {
            let StdioEntry { command, args, cwd, env, mut env_vars, env_file, .. } =
                std::mem::take(stdio);
            env_vars.sort();
            *stdio =
                StdioEntry { command, args, cwd, env, env_vars, env_file, ..StdioEntry::default() };
        }
        Transport::Remote(remote) => remote.oauth.all_workspaces = false,
    }
    let mut essence = Entry {
        enabled: entry.enabled,
        enabled_tools: entry.enabled_tools.clone().filter(|tools| tools != &["*"]),
        disabled_tools: entry.disabled_tools.clone(),
        ..Entry::new(transport)
    };
    essence.visit(|_, _, text| {
        *text = match entry.expand_variables {
            true => {
                text.replace("${env:", "${").replace("${input:", "${secret:").replace(":-}", "}")
            }
            false => text.replace("${", "$${"),
        };
    });
    match essence.to_json() {
        Value::Object(members) => members,
        _ => unreachable!("an entry is an object"),
    }
}
