//! What the command line and the TUI both say when a call needs approval.

use clarvis_proto::v1::ApprovalRequest;

use crate::json::JsonRef;

pub const DESTRUCTIVE: &str = "Its server says that this tool can delete or overwrite data.";

/// True when an MCP `Tool` sets this annotation, such as `readOnlyHint`.
pub fn has_annotation(tool: &[u8], name: &str) -> bool {
    let flag = JsonRef::parse(tool).ok().and_then(|tool| tool.get("annotations")?.get(name));
    flag.is_some_and(|flag| flag.as_str() == "true")
}

pub fn is_destructive(tool: &[u8]) -> bool {
    has_annotation(tool, "destructiveHint")
}

/// What "always" would do.
pub fn before_saving(ApprovalRequest { tool, rule_file, .. }: &ApprovalRequest) -> String {
    format!(
        "In this workspace, {tool} will run with any arguments and without asking.\n\
         The rule goes into {rule_file}"
    )
}

/// What "always" did, and how to undo it.
pub fn after_saving(ApprovalRequest { tool, rule_file, .. }: &ApprovalRequest) -> String {
    let quoted = shlex::try_quote(tool).unwrap_or(tool.into());
    format!(
        "Always allowing {tool}, with a rule in {rule_file}\n\
         To undo it: clarvis permissions remove allow {quoted}"
    )
}
