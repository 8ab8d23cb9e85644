//! What carries a bridge's messages: the gRPC stream behind stdio, or HTTP.

pub mod http;
pub mod stream;

/// How many warnings and logins may wait for the command. Further ones are dropped.
const MAX_NOTICES: usize = 256;
