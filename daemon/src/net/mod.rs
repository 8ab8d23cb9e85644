//! HTTP as the daemon's own requests need it: to servers, issuers and model providers.

mod address;
mod body;
mod clients;
mod failure;
mod retry;
mod roots;
mod settings;

pub use self::address::{is_loopback, is_secure, may_refer};
pub use self::body::{BodyError, excerpt, read_body, read_rest_of_body};
pub use self::clients::Clients;
pub use self::failure::{connect_hint, reason};
pub use self::retry::{backoff, retry_after};
pub use self::settings::{NetworkSettings, VARIABLES};
