//! The screens that open over the conversation, other than the MCP browser.

pub mod activity;
pub mod approval;
pub mod changes;
pub mod choices;
mod confirm;
pub mod elicitation;
pub mod extensions;
pub mod form;
pub mod help;
mod load;
pub mod login;
pub mod page;
pub mod permissions;
pub mod picker;
pub mod results;
pub mod trust;
