//! `clarvis permissions`.

use clap::{Subcommand, ValueEnum};
use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::settings_client::SettingsClient;
use clarvis_proto::v1::{
    ListPermissionsRequest, PermissionAction, PermissionRequest, PermissionRule, SettingsEdit,
};
use serde_json::{Value, json};

use super::settings::Scope;
use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, BAD, BOLD, CAUTION, DIM, GOOD, paint};
use crate::table::{Cell, Table};
use crate::words;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List, add and remove the rules about which tools may be called
    Permissions {
        #[command(subcommand)]
        operation: Option<Operation>,
    },
}

#[derive(Subcommand)]
pub enum Operation {
    /// List the rules, each with its file (the default)
    List,
    /// Add a rule, in local scope unless told otherwise
    Add(Rule),
    /// Remove a rule
    Remove(Rule),
}

#[derive(clap::Args)]
pub struct Rule {
    /// Which scope's file to edit
    #[arg(short, long)]
    scope: Option<Scope>,
    /// What the rule does
    action: Action,
    /// The tools, as SERVER.TOOL, in which * stands for any run of characters
    glob: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// A model may call them without asking
    Allow,
    /// A model must ask first
    Ask,
    /// Nobody may call them
    Deny,
}

impl Rule {
    fn request(&self, context: &Context) -> Result<PermissionRequest> {
        let action = match self.action {
            Action::Allow => PermissionAction::Allow,
            Action::Ask => PermissionAction::Ask,
            Action::Deny => PermissionAction::Deny,
        };
        let (session, scope) = (context.one_shot()?, Scope::wire(self.scope));
        Ok(PermissionRequest { session, scope, action: action.into(), glob: self.glob.clone() })
    }
}

pub async fn run(context: &Context, Command::Permissions { operation }: Command) -> Result<()> {
    let mut client =
        SettingsClient::new(connect().await?).max_decoding_message_size(MAX_GRPC_MESSAGE);
    match operation.unwrap_or(Operation::List) {
        Operation::List => {
            let request = ListPermissionsRequest { session: context.one_shot()? };
            list(context, &client.list_permissions(request).await?.into_inner().rules)
        }
        Operation::Add(rule) => {
            let request = rule.request(context)?;
            let edit = client.add_permission(request.clone()).await?.into_inner();
            report(context, &request, "added", &edit)
        }
        Operation::Remove(rule) => {
            let request = rule.request(context)?;
            let edit = client.remove_permission(request.clone()).await?.into_inner();
            report(context, &request, "removed", &edit)
        }
    }
}

fn word(action: PermissionAction) -> &'static str {
    match action {
        PermissionAction::Allow => "allow",
        PermissionAction::Ask => "ask",
        PermissionAction::Deny => "deny",
        PermissionAction::Unspecified => "unknown",
    }
}

fn list(context: &Context, rules: &[PermissionRule]) -> Result<()> {
    if context.json {
        let row = |rule: &PermissionRule| {
            json!({
                "action": word(rule.action()),
                "glob": rule.glob,
                "scope": words::scope(rule.scope()),
                "file": rule.source.as_ref().map(|source| &source.file),
                "line": rule.source.as_ref().map(|source| source.line).filter(|line| *line > 0),
                "in_effect": rule.in_effect,
            })
        };
        return output::json(&rules.iter().map(row).collect::<Value>());
    }
    if rules.is_empty() {
        output::note(
            "There are no rules. Add one with `clarvis permissions add allow 'SERVER.*'`.",
        );
        return Ok(());
    }
    let mut table = Table::new(&["ACTION", "TOOLS", "SCOPE", "FILE"]);
    for rule in rules {
        let style = match rule.action() {
            _ if !rule.in_effect => DIM,
            PermissionAction::Allow => GOOD,
            PermissionAction::Deny => BAD,
            _ => CAUTION,
        };
        let waits = if rule.in_effect { "" } else { " (not approved)" };
        table.row([
            Cell::styled(style, word(rule.action())),
            Cell::from(&rule.glob),
            Cell::from(format!("{}{waits}", words::scope(rule.scope()))),
            Cell::from(rule.source.as_ref().map(words::location).unwrap_or_default()),
        ]);
    }
    table.print()
}

fn report(
    context: &Context,
    rule: &PermissionRequest,
    outcome: &str,
    edit: &SettingsEdit,
) -> Result<()> {
    let (action, scope) = (word(rule.action()), words::scope(edit.scope()));
    let shown = paint(BOLD, &format!("{action} {}", rule.glob));
    if context.json {
        let (file, changed) = (&edit.file, edit.changed);
        output::json(
            &json!({"action": action, "glob": rule.glob, "scope": scope, "file": file, "changed": changed}),
        )?;
    } else if edit.changed {
        output::line(format!(
            "Rule {shown} {outcome} ({scope} scope, {}).",
            words::path(&edit.file)
        ))?;
    } else {
        output::line(format!("Rule {shown} was {outcome} already."))?;
    }
    edit.warnings.iter().for_each(output::warning);
    Ok(())
}
