//! The gate between what settings files say and what the daemon acts on.
//!
//! A server can only be started from a [`Launch`], and only this module can make one.

mod gate;
mod launch;
mod view;

pub use gate::{Gate, Watch};
pub use launch::{Cleared, Launch, OAuthSettings, Remote, Stdio, Target};
pub use view::{Declared, Standing, TrustState, View};

pub use crate::config::Grant;
